import { withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, failure, useDatabase } from '../support/database.js';
import { kyselys } from './libraries/index.js';

const mysql = useDatabase();
const boom = new Error('boom');

describe.each(kyselys)('$label', ({ module: { sql, CamelCasePlugin }, entry: { createKysely } }) => {
  const open = (options, config) => createKysely(mysql.open(options), config);

  test('manual transactions and their savepoints work, inside withTransaction and outside', async () => {
    const k = open();
    const manual = async (id) => {
      const trx = await k.startTransaction().execute();
      await trx.insertInto('items').values({ id }).execute();
      const marked = await trx.savepoint('mark').execute();
      await marked.deleteFrom('items').execute();
      await marked.rollbackToSavepoint('mark').execute();
      await marked.releaseSavepoint('mark').execute();
      await trx.commit().execute();
    };
    await manual(1);
    await withTransaction(() => manual(2));
    await failure(withTransaction(() => manual(3).then(() => Promise.reject(boom))));
    expect(await mysql.ids()).toEqual([1, 2]);
  });

  test('connection() may hold a named lock for other work, or give up on one that is taken', async () => {
    const k = open();
    const lock = async (on) => (await sql`SELECT GET_LOCK(DATABASE(), 0) AS got`.execute(on)).rows[0].got;
    const got = await k.connection().execute(async (on) => [await lock(on), await k.connection().execute(lock)]);
    expect(got).toEqual([1, 0]);
  });

  test('takes its own options, and what is derived from it is governed too', async () => {
    const k = open({}, { plugins: [new CamelCasePlugin()] });
    expect((await sql`SELECT 1 AS first_name`.execute(k)).rows).toEqual([{ firstName: 1 }]);
    const derived = k.withSchema(mysql.schema.name).withoutPlugins();
    const write = async (trx) => {
      await trx.insertInto('items').values({ id: 1 }).execute();
      await k.insertInto('items').values({ id: 2 }).execute();
      throw boom;
    };
    await withTransaction(() => failure(derived.transaction().setIsolationLevel('repeatable read').execute(write)));
    expect(await mysql.ids()).toEqual([]);
    expect(() => open({}, { dialect: {} })).toThrow('"dialect" is replaced by the database');
  });
});

describe.each(['cancel query', 'kill session'])("a write that is aborted with '%s'", (inflightQueryAbortStrategy) => {
  /** Aborts an insert that waits for another's lock, catches the error, and then frees the lock. */
  async function abortInsert(k) {
    const rival = await mysql.connect();
    await rival.query('BEGIN');
    await rival.query('INSERT INTO items (id) VALUES (1)');
    const controller = new AbortController();
    const insert = k.insertInto('items').values({ id: 1 });
    const aborted = failure(insert.execute({ signal: controller.signal, inflightQueryAbortStrategy }));
    const running = async () => (await mysql.sessions()).filter(({ INFO }) => /insert/i.test(INFO));
    await eventually(running).toHaveLength(1);
    controller.abort();
    await aborted;
    await eventually(running).toEqual([]);
    await rival.query('ROLLBACK');
  }

  test.each([
    ['alone', (k) => abortInsert(k)],
    ['in its own transaction', (k) => failure(k.transaction().execute(abortInsert))],
    ['in withTransaction', (k) => failure(withTransaction(() => abortInsert(k)))],
  ])('never commits, %s', async (_, run) => {
    const db = mysql.open();
    const error = await run(kyselys[0].entry.createKysely(db));
    expect(error?.code ?? 'TX_ROLLBACK_ONLY').toBe('TX_ROLLBACK_ONLY');
    await eventually(() => db.snapshot().holders).toEqual([]);
    expect(await mysql.ids()).toEqual([]);
  });
});
