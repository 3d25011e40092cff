import { setTimeout as sleep } from 'node:timers/promises';
import { withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { beforeAll, describe, expect, test } from 'vitest';
import { failure, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const ignore = () => {};
const TWO_ROWS = 'INSERT INTO items (id) VALUES (1), (2)';
const WARNS = 'INSERT IGNORE INTO items (id) VALUES (1), (1)';
const ROW_COUNT = 'SELECT ROW_COUNT() AS count';

beforeAll(async () => {
  await t.rows(`CREATE PROCEDURE two_rows() ${TWO_ROWS}`);
  await t.rows(`CREATE PROCEDURE warns() ${WARNS}`);
  await t.rows('CREATE PROCEDURE add_item(id INT) INSERT INTO items (id) VALUES (id)');
  await t.rows('CREATE PROCEDURE commits() COMMIT');
});

const HOLDERS = {
  async 'a mysql2Pool connection'(db, work) {
    const connection = await mysql2Pool(db).promise().getConnection();
    return work(connection).finally(() => connection.release());
  },
  withConnection: (db, work) => db.withConnection(() => work(db)),
  'a transaction': (db, work) => withTransaction(() => work(db)),
};

describe.each(Object.entries(HOLDERS))('in %s, the second statement gives what mysql2 gives', (_, hold) => {
  test.each([
    [TWO_ROWS, ROW_COUNT, 0],
    [TWO_ROWS, ROW_COUNT, 300],
    [WARNS, 'SHOW WARNINGS', 0],
    [WARNS, 'SHOW WARNINGS', 300],
    [WARNS, 'SELECT @@warning_count AS count', 0],
    ['INSERT INTO items (id) VALUES (1), (1)', 'SHOW ERRORS', 0],
    ['CALL two_rows()', ROW_COUNT, 0],
    ['CALL warns()', 'SHOW WARNINGS', 0],
    ['CALL warns()', 'SHOW WARNINGS', 300],
  ])('%s, then %s after %i ms', async (first, second, pauseMs) => {
    const script = async (connection, pauseMs) => {
      await connection.query(first).catch(ignore);
      if (pauseMs > 0) await sleep(pauseMs);
      return (await connection.query(second))[0];
    };
    const expected = await script(t.judge, 0);
    expect(expected[0].count ?? expected[0].Code).toBeGreaterThan(0);
    const ids = await t.ids();
    await t.rows('DELETE FROM items');

    expect(await hold(t.open(), (connection) => script(connection, pauseMs))).toEqual(expected);
    expect(await t.ids()).toEqual(ids);
  });
});

describe('a procedure in a transaction', () => {
  test('cannot take ROW_COUNT() as an argument', async () => {
    const db = t.open();
    const attempt = withTransaction(() => db.query(TWO_ROWS).then(() => db.query('CALL add_item(ROW_COUNT() + 10)')));
    expect((await failure(attempt)).code).toBe('STATEMENT_REFUSED');
    expect(await t.ids()).toEqual([]);
  });

  test('that is harmless does not turn a later hang into an unknown outcome', async () => {
    const db = await t.openWarm();
    const attempt = withTransaction(() => db.query('CALL two_rows()').then(never), { maxAgeMs: 800 });
    expect((await failure(attempt)).code).toBe('TX_TIMEOUT');
    expect(await t.ids()).toEqual([]);
  });

  test.each([
    ['returns', ignore],
    ['reads ROW_COUNT()', (db) => db.query(ROW_COUNT)],
    ['writes', (db) => db.query('INSERT INTO items (id) VALUES (3)')],
    ['throws', () => Promise.reject(new Error('no'))],
    ['hangs', never],
  ])('that commits is noticed when the callback then %s', async (_, next) => {
    const db = await t.openWarm();
    const work = async () => {
      await db.query(TWO_ROWS);
      await db.query('CALL commits()');
      await next(db);
    };
    expect((await failure(withTransaction(work, { maxAgeMs: 800 }))).code).toBe('COMMIT_UNKNOWN');
    expect(await t.ids()).toEqual([1, 2]);
  });
});
