import { setTimeout as sleep } from 'node:timers/promises';
import axios from 'axios';
import {
  afterCommit,
  afterRollback,
  currentTransaction,
  detach,
  forbidHttp,
  slowDependency,
  withRequest,
  withTransaction,
} from 'txbound';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, failure, gate, never, useDatabase } from '../support/database.js';
import { hangingServer } from '../support/hanging-server.js';
import { having } from './libraries/index.js';
import { codeOf } from './libraries/support.js';

const mysql = useDatabase();
const boom = new Error('boom');
const fail = () => Promise.reject(boom);
const charge = slowDependency('payments', async () => 'charged');
const hereIn = (name) => expect.stringMatching(new RegExp(`${name}.*callbacks\\.test\\.ts`));

describe.each(having('callbacks'))("a callback of $label's", ({ bind }) => {
  test('is guarded, and code beside it, before it and after it is not', async () => {
    const q = await bind(mysql.open());
    onTestFinished(forbidHttp());
    const [written, proceed] = [gate(), gate()];
    await withRequest({ route: 'orders' }, async () => {
      const work = q.transaction(async function checkout(t) {
        await t.insert(1);
        written.open();
        await proceed.opened;
        expect(await codeOf(fetch('http://127.0.0.1:1'))).toBe('SLOW_DEPENDENCY');
        expect(await detach(charge)).toBe('charged');
        await charge();
      });
      await written.opened;
      expect(await charge()).toBe('charged');
      proceed.open();
      expect(await failure(work)).toMatchObject({ code: 'SLOW_DEPENDENCY', message: hereIn('checkout') });
      expect(await charge()).toBe('charged');
    });
    expect(await mysql.ids()).toEqual([]);
    expect(mysql.eventsOf('slow-dependency').at(-1)).toMatchObject({ refused: true, callSite: hereIn('checkout') });
    expect(mysql.eventsOf('slow-dependency')).toHaveLength(2);
  });

  test('has hooks, which hear what became of their own work', async () => {
    const q = await bind(mysql.open());
    const heard = [];
    const write = (id, ending) => async (t) => {
      await t.insert(id);
      afterCommit(async () => heard.push(`${id} ${await charge()} ${(await mysql.ids()).includes(id)}`));
      afterRollback(() => heard.push(`${id} undone`));
      await ending?.(t);
    };
    await failure(q.transaction(write(1, fail)));
    await q.transaction(write(2, (t) => failure(t.transaction(write(3, fail))).then(() => t.transaction(write(4)))));
    await eventually(() => heard.sort()).toEqual(['1 undone', '2 charged true', '3 undone', '4 charged true']);
  });

  test('leaves writes beside its handle to autocommit, as on its own pool', async () => {
    const db = mysql.open();
    const q = await bind(db);
    const work = q.transaction(async (t) => {
      await t.insert(1);
      await q.insert(2);
      await db.query('INSERT INTO items (id) VALUES (3)');
      await q.transaction((u) => u.insert(4));
      throw boom;
    });
    expect(await failure(work)).toBe(boom);
    expect(await mysql.ids()).toEqual([2, 3, 4]);
  });

  test('does not lose a write that it starts beside its handle on a full pool', async () => {
    const q = await bind(mysql.open({ poolSize: 1 }));
    let beside;
    await q.transaction(async (t) => {
      await t.insert(1);
      beside = codeOf(q.insert(2));
      await t.ids();
    });
    expect(await beside).toBe('no error');
    expect(await mysql.ids()).toEqual([1, 2]);
  });

  test.each([
    ['fetch', fetch],
    ['axios', axios.create({ proxy: false }).get],
  ])('that hangs in %s is rejected at the age limit, with the host and both lines', async (_, get) => {
    const api = await hangingServer();
    const db = await mysql.openWarm({ maxAgeMs: 1000 });
    const q = await bind(db);
    let signal;
    const callApi = async () => void (await get(api.url));
    const placeOrder = async () => {
      await q.transaction(async (t) => {
        ({ signal } = currentTransaction());
        await t.insert(1);
        await callApi();
      });
    };
    const error = await failure(placeOrder());
    expect(error).toMatchObject({ code: 'TX_TIMEOUT', message: hereIn(`HTTP ${api.host}, called at callApi`) });
    const [{ holder }] = mysql.eventsOf('timeout');
    expect(holder.stack).toContainEqual(expect.stringMatching(/placeOrder|libraries/));
    expect(signal.aborted).toBe(true);
    await eventually(() => db.snapshot().holders).toEqual([]);
    expect(await mysql.locked()).toBe(false);
  });

  test('holds no connection before its first statement', async () => {
    const db = mysql.open();
    await (await bind(db)).transaction(async () => expect(db.snapshot().holders).toEqual([]));
  });

  describe('inside withTransaction', () => {
    test.each([0, 600])(
      'takes turns with its siblings, so a failed one is undone alone after %d ms',
      async (pauseMs) => {
        const q = await bind(mysql.open());
        const sibling = (id) =>
          q.transaction(async (t) => {
            await t.insert(id);
            if (id === 1) await sleep(pauseMs);
            await t.insert(id + 10);
            if (id % 2) throw boom;
          });
        await withTransaction(() => Promise.allSettled([1, 2, 3, 4].map(sibling)));
        expect(await mysql.ids()).toEqual([2, 4, 12, 14]);
      },
    );

    test('is a nested scope: its failure undoes writes beside its handle and their hooks, and nothing more', async () => {
      const q = await bind(mysql.open());
      const heard = [];
      await withTransaction(async () => {
        await q.insert(1);
        const inner = q.transaction(async (t) => {
          await t.insert(2);
          await q.insert(3);
          afterCommit(() => heard.push('undone work'));
          throw boom;
        });
        expect(await failure(inner)).toBe(boom);
        afterCommit(() => heard.push('committed'));
      });
      expect(await mysql.ids()).toEqual([1]);
      expect(heard).toEqual(['committed']);
    });
  });
});

test.each(having('nested callbacks'))('a nested callback of $label is a nested scope too', async ({ bind }) => {
  const q = await bind(mysql.open());
  await withTransaction(() =>
    q.transaction(async (t) => {
      await t.insert(1);
      await failure(
        t.transaction((u) =>
          u
            .insert(2)
            .then(() => q.insert(3))
            .then(fail),
        ),
      );
      await t.insert(4);
    }),
  );
  expect(await mysql.ids()).toEqual([1, 4]);
});

describe.each(having('begin'))('a transaction that $label begins by hand', ({ bind }) => {
  test("reports its request's calls meanwhile, with their lines, and refuses none", async () => {
    const api = await hangingServer();
    const db = mysql.open();
    const q = await bind(db);
    await withRequest({ route: 'orders' }, async function checkout() {
      const t = await q.begin();
      await t.insert(1);
      expect(await withRequest({ route: 'other' }, charge)).toBe('charged');
      expect(mysql.events).toEqual([]);
      expect(await charge()).toBe('charged');
      void fetch(api.url).catch(never);
      await eventually(() => db.snapshot().holders).toMatchObject([
        { awaiting: `HTTP ${api.host}`, awaitingAt: hereIn('checkout') },
      ]);
      await t.commit();
      await charge();
    });
    expect(mysql.events.filter(({ type }) => type !== 'slow')).toMatchObject([
      { type: 'slow-dependency', refused: false, callSite: hereIn('checkout') },
      { type: 'outbound-http', host: api.host, callSite: hereIn('checkout') },
    ]);
    expect(await mysql.ids()).toEqual([1]);
  });

  test('and then forgets is reported with the code that began it, and cannot commit once it is too old', async () => {
    const q = await bind(await mysql.openWarm({ slowMs: 200, maxAgeMs: 600 }));
    const t = await (async function forgetToCommit() {
      const t = await q.begin();
      await t.insert(1);
      return t;
    })();
    await eventually(() => mysql.eventsOf('timeout')).toHaveLength(1);
    expect(mysql.eventsOf('slow')[0].holder.stack).toContainEqual(hereIn('forgetToCommit'));
    expect(await codeOf(t.commit())).toMatch(/^TX_/);
    expect(await mysql.ids()).toEqual([]);
  });

  test('is a savepoint inside withTransaction, and waits for no other', async () => {
    const q = await bind(mysql.open());
    await withTransaction(async () => {
      const [first, second] = [await q.begin(), await q.begin()];
      await first.insert(1);
      await second.insert(2);
      await second.rollback();
      await first.commit();
      expect(await mysql.ids()).toEqual([]);
    });
    expect(await mysql.ids()).toEqual([1]);
  });

  test("fails the whole transaction if undoing it would undo another's write", async () => {
    const q = await bind(mysql.open());
    const work = withTransaction(async () => {
      const t = await q.begin();
      await t.insert(1);
      await q.insert(2);
      await t.rollback();
    });
    expect(await codeOf(work)).toBe('TX_ROLLBACK_ONLY');
    expect(await mysql.ids()).toEqual([]);
  });
});
