import { slowDependency, withRequest, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, failure, gate, useDatabase } from '../support/database.js';
import { knexes } from './libraries/index.js';

const mysql = useDatabase();
const boom = new Error('boom');

describe.each(knexes)('$label', ({ module: knex, entry: { createKnex, knexConfig } }) => {
  const open = (options, config) => createKnex(mysql.open(options), { log: { warn() {} }, ...config });
  /** As Objection's `transaction.start` does. */
  const start = (k) => new Promise((resolve, reject) => k.transaction((trx) => void resolve(trx)).catch(reject));

  test('joins with a connection left in its configuration', async () => {
    const k = knex(knexConfig(mysql.open(), { client: 'mysql2', connection: mysql.schema.url }));
    await failure(
      withTransaction(() =>
        k('items')
          .insert({ id: 1 })
          .then(() => Promise.reject(boom)),
      ),
    );
    await withTransaction(() => k.batchInsert('items', [{ id: 2 }, { id: 3 }], 1));
    expect(await mysql.ids()).toEqual([2, 3]);
  });

  test.each([
    ['with no callback', (k) => k.transaction()],
    ['handed out of its callback', start],
  ])('commit() of a transaction %s rejects when nothing was committed', async (_, begin) => {
    const k = open();
    const [lost, kept] = [await begin(k), await begin(k)];
    await lost('items').insert({ id: 1 });
    await kept('items').insert({ id: 2 });
    await failure(lost.raw('KILL CONNECTION_ID()'));
    await eventually(mysql.sessions).toHaveLength(1);
    await failure(lost.raw('DO 0'));
    expect((await failure(lost.commit())).code).toMatch(/^TX_/);
    await kept.commit();
    expect(await mysql.ids()).toEqual([2]);
  });

  test('a transaction that is handed out of its callback reports slow calls', async () => {
    const k = open();
    await withRequest({ route: 'orders' }, async () => {
      const trx = await start(k);
      await trx('items').insert({ id: 1 });
      await slowDependency('payments', async () => {})();
      await trx.commit();
    });
    expect(mysql.eventsOf('slow-dependency')).toMatchObject([{ dependency: 'payments', refused: false }]);
  });

  test('a callback that commits by itself leaves the failure to its caller', async () => {
    const k = createKnex(await mysql.openWarm({ maxAgeMs: 300 }));
    const [tooOld, committed] = [gate(), gate()];
    const work = k.transaction((trx) => void tooOld.opened.then(() => committed.open(trx.commit())));
    expect((await failure(work)).code).toBe('TX_TIMEOUT');
    tooOld.open();
    await expect(committed.opened).resolves.toBeUndefined();
  });

  test("its pool's counts are the database's", async () => {
    const k = open({ poolSize: 1 });
    const { pool } = k.client;
    const counts = () => [pool.numUsed(), pool.numFree(), pool.numPendingAcquires(), pool.numPendingCreates()];
    expect(await k.transaction((trx) => trx.raw('DO 0').then(counts))).toEqual([1, 0, 0, 0]);
  });

  test('a callback may end its transaction itself', async () => {
    const k = open();
    const chained = (id) =>
      k.transaction((trx) => void trx('items').insert({ id }).then(trx.commit).catch(trx.rollback));
    await chained(1);
    await withTransaction(async () => {
      expect((await failure(chained(1))).code).toBe('ER_DUP_ENTRY');
      await chained(2);
      await k.transaction((trx) =>
        trx('items')
          .insert({ id: 3 })
          .then(() => trx.rollback()),
      );
    });
    expect(await mysql.ids()).toEqual([1, 2]);
  });

  test('a stream that has failed tells a reader who comes later', async () => {
    const rows = open()('missing').stream();
    await new Promise((closed) => rows.on('close', closed));
    expect((await failure(rows.toArray())).code).toBe('ER_NO_SUCH_TABLE');
  });

  test('inside withConnection, a query beside a transaction that was handed out does not wait for it', async () => {
    const db = mysql.open();
    const k = createKnex(db);
    await db.withConnection(async () => {
      const trx = await start(k);
      await trx('items').insert({ id: 1 });
      await k('items').insert({ id: 2 });
      await trx.rollback();
    });
    expect(await mysql.ids()).toEqual([2]);
  });

  test.each([false, true])('timeout() stops the statement on the server, with cancel %s', async (cancel) => {
    const k = open();
    await k.raw('SELECT 1');
    expect((await failure(k.raw('SELECT SLEEP(25)').timeout(100, { cancel }))).name).toBe('KnexTimeoutError');
    await eventually(async () => (await mysql.sessions()).filter(({ INFO }) => INFO)).toEqual([]);
  });

  test('renameColumn() and columnInfo() work', async () => {
    const k = open();
    await k.schema.dropTableIfExists('people').createTable('people', (table) => table.string('surname'));
    await k.schema.alterTable('people', (table) => table.renameColumn('surname', 'name'));
    expect(Object.keys(await k('people').columnInfo())).toEqual(['name']);
  });

  test.each([
    [{ pool: { afterCreate() {} } }, /"pool.afterCreate" cannot be honoured.*as sessionVariables/],
    [{ pool: { max: 5 } }, 'as poolSize'],
    [{ pool: { reapIntervalMillis: 5 } }, 'Remove it'],
    [{ acquireConnectionTimeout: 5 }, 'as acquireTimeoutMs'],
    [{ connection: { database: 'other' } }, 'in url or connection'],
    [{ connection: () => ({}) }, 'function to createDatabase()'],
    [{ connectionPool: {} }, 'replaced by the database'],
    [{ client: 'pg' }, "must be 'mysql2'"],
  ])('refuses %o', (config, message) => {
    expect(() => open({}, config)).toThrow(message);
  });
});
