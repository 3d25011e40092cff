import { withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { isProxyMode, useDatabase } from '../support/database.js';
import { libraries } from './libraries/index.js';

const mysql = useDatabase();

/** The library's round trips, or commands, for one run of `work` on a warm connection. */
async function cost(proxy, work) {
  const samples = [];
  // An idle session is tidied and checked now and then. The cheapest run is one that met none of that.
  for (let run = 0; run < 5; run++) {
    const [roundTrips, commands] = [proxy.roundTrips, proxy.commands.length];
    await work();
    samples.push({ roundTrips: proxy.roundTrips - roundTrips, commands: proxy.commands.length - commands });
  }
  return samples.sort((a, b) => a.roundTrips - b.roundTrips || a.commands - b.commands)[0];
}

const USUAL = {
  plain: { roundTrips: 1, commands: 1 },
  transaction: { roundTrips: 4, commands: 4 },
  mixed: 6,
  nested: 6,
};
/** Prisma's pool prepares each statement anew. Only MariaDB takes that in the same round trip. */
const prepare = process.env.TXBOUND_ENGINE === 'mariadb' ? 0 : 1;
/** Where a library's own pool costs something else. Sequelize releases no savepoint. */
const UNUSUAL = {
  Sequelize: { nested: 5 },
  Prisma: {
    plain: { roundTrips: 1 + prepare, commands: 2 },
    transaction: { roundTrips: 4 + 2 * prepare, commands: 8 },
    mixed: 6 + 4 * prepare,
    nested: 6 + 2 * prepare,
  },
};

describe.each(libraries)('$label', ({ name, bind, native }) => {
  const ownCost = { ...USUAL, ...UNUSUAL[name] };
  async function both() {
    const [ownProxy, proxy] = [await mysql.proxy(), await mysql.proxy()];
    const [own, bound] = [await native(ownProxy.url), await bind(mysql.open({ url: proxy.url, poolSize: 1 }))];
    ownProxy.delayMs = proxy.delayMs = 5;
    return {
      onOwnPool: (work) => cost(ownProxy, () => work(own)),
      onTxbound: (work) => cost(proxy, () => work(bound)),
    };
  }
  const readAndWrite = (q) => q.ids().then(() => q.bump(1));
  const begin = isProxyMode ? 1 : 0;

  test('a plain statement is one command', async () => {
    const { onOwnPool, onTxbound } = await both();
    expect(await onOwnPool((q) => q.ids())).toEqual(ownCost.plain);
    expect(await onTxbound((q) => q.ids())).toEqual({ roundTrips: 1, commands: 1 });
  });

  test('a transaction costs no more round trips than on its own pool', async () => {
    const { onOwnPool, onTxbound } = await both();
    const ownTransaction = (q) => q.transaction(readAndWrite);
    expect(await onOwnPool(ownTransaction)).toEqual(ownCost.transaction);
    expect(await onTxbound(ownTransaction)).toEqual({ roundTrips: 3 + begin, commands: 4 });
    // Prisma's write is a transaction of its own.
    const savepoints = name === 'Prisma' ? 1 : 0;
    expect(await onTxbound((q) => withTransaction(() => readAndWrite(q)))).toEqual({
      roundTrips: 3 + begin * (1 + savepoints),
      commands: 4 + savepoints,
    });
  });

  test('nor when transactions and plain statements alternate on one connection', async () => {
    const { onOwnPool, onTxbound } = await both();
    const mixed = (q) => q.transaction(readAndWrite, { isolation: 'read committed' }).then(() => q.ids());
    expect((await onOwnPool(mixed)).roundTrips).toBe(ownCost.mixed);
    expect((await onTxbound(mixed)).roundTrips).toBe(5 + begin);
  });

  test('nor does a nested one', async () => {
    const { onOwnPool, onTxbound } = await both();
    const nested = (q) => q.transaction((t) => t.transaction(readAndWrite));
    expect((await onOwnPool(nested)).roundTrips).toBe(ownCost.nested);
    expect((await onTxbound(nested)).roundTrips).toBe(3 + 2 * begin);
    expect((await onTxbound((q) => withTransaction(() => q.transaction(readAndWrite)))).roundTrips).toBe(3 + 2 * begin);
  });
});
