import { afterCommit, withTransaction } from 'txbound';
import { beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { failure, useOwnServer } from '../support/database.js';
import { approachDeadlock, bump, deadlockRival, expectRecovered, insert, written } from './support.js';

const t = useOwnServer({ engine: 'mariadb' });
const ignore = () => {};

beforeAll(async () => {
  await t.rows(`CREATE FUNCTION bump(target INT) RETURNS INT MODIFIES SQL DATA
    BEGIN UPDATE items SET n = n + 1 WHERE id = target; RETURN 1; END`);
  await t.rows('CREATE PROCEDURE skip_checks() SET unique_checks = 0, foreign_key_checks = 0');
});

// MariaDB answers DO with success whatever happens in it. Only the reply's flags show the rollback.
describe('a deadlock that DO hides', () => {
  const lose = (db, method = 'query') => db[method]('DO bump(?)', [101]);

  test.each([
    ['awaited', (db) => lose(db).then(() => insert(db, 3))],
    ['through execute', (db) => lose(db, 'execute').then(() => insert(db, 3))],
    ['in Promise.all', (db) => Promise.all([lose(db), insert(db, 3)])],
    ['as the last statement', (db) => lose(db)],
    [
      'caught',
      async (db) => {
        await lose(db).catch(ignore);
        await insert(db, 3).catch(ignore);
      },
    ],
    [
      'inside a savepoint',
      async (db) => {
        await withTransaction(() => lose(db), { propagation: 'nested' }).catch(ignore);
        await insert(db, 3);
      },
    ],
  ])('%s, commits nothing', async (_, carryOn) => {
    const db = t.open();
    const rival = await deadlockRival(t);
    const committed = vi.fn();
    const attempt = withTransaction(async () => {
      afterCommit(committed);
      await insert(db, 1);
      await approachDeadlock(t, db, rival);
      await carryOn(db);
    });
    expect((await failure(attempt)).code).toBe('TX_ROLLBACK_ONLY');
    await expectRecovered(t, db);
    expect(await written(t)).toEqual([]);
    expect(committed).not.toHaveBeenCalled();
  });
});

// With both off, a duplicate key in a table that was empty undoes the earlier statements too.
describe('unique_checks and foreign_key_checks', () => {
  const BOTH_OFF = 'SET unique_checks = 0, foreign_key_checks = 0';
  const DUPLICATES = {
    'a caught duplicate': (db) => insert(db, 1).catch(ignore),
    'INSERT IGNORE': (db) => db.query('INSERT IGNORE INTO items (id) VALUES (1)'),
  };
  const inside = (db, statements, work) =>
    withTransaction(async () => {
      for (const sql of statements) await db.query(sql);
      await work();
    });

  beforeEach(() => t.rows('TRUNCATE items'));

  describe.each(Object.entries(DUPLICATES))('with %s', (_, duplicate) => {
    const load = (db) => async () => {
      await insert(db, 1);
      await duplicate(db);
      await insert(db, 3);
    };

    test.each([
      ['sessionVariables', { unique_checks: 0, foreign_key_checks: 0 }, (db) => withTransaction(load(db))],
      ['SET in the transaction', {}, (db) => inside(db, [BOTH_OFF], load(db))],
      ['two SETs', {}, (db) => inside(db, ['SET @@unique_checks = OFF', 'set FOREIGN_KEY_CHECKS = 0'], load(db))],
      ['sessionVariables and SET', { unique_checks: 0 }, (db) => inside(db, ['SET foreign_key_checks = 0'], load(db))],
      ['a procedure', {}, (db) => inside(db, ['CALL skip_checks()'], load(db))],
      ['a SET that is not awaited', {}, (db) => withTransaction(() => Promise.all([db.query(BOTH_OFF), load(db)()]))],
      [
        'SET in withConnection',
        {},
        (db) => db.withConnection(() => db.query(BOTH_OFF).then(() => withTransaction(load(db)))),
      ],
    ])('a transaction is refused when both are turned off by %s', async (_, sessionVariables, run) => {
      const error = await failure(run(t.open({ sessionVariables })));
      expect([error, error.cause]).toContainEqual(
        expect.objectContaining({ code: 'STATEMENT_REFUSED', message: expect.stringContaining('unique_checks') }),
      );
      expect(await t.ids()).toEqual([]);
    });

    test.each(['unique_checks', 'foreign_key_checks'])('it commits when only %s is off', async (name) => {
      await withTransaction(load(t.open({ sessionVariables: { [name]: 0 } })));
      expect(await t.ids()).toEqual([1, 3]);
      await t.rows('TRUNCATE items');
      const db = t.open();
      await inside(db, [`SET ${name} = 0`], load(db));
      expect(await t.ids()).toEqual([1, 3]);
    });
  });
});

test.each([
  "SET @@session.'autocommit'=1",
  'SET @@local."autocommit" = 1',
  "SET @a = 1, @@SESSION.'AUTOCOMMIT' = ON",
  'SET @a=1, DEFAULT ROLE NONE',
  'set @a = (1), /* x */ default role none',
  'SET @a=1, PASSWORD=PASSWORD(?)',
  'SET STATEMENT unique_checks=0, foreign_key_checks=0 FOR INSERT INTO items (id) VALUES (2)',
  'set statement FOREIGN_KEY_CHECKS = OFF, `unique_checks` = OFF for insert into items (id) values (2)',
])('%s is refused in a transaction', async (sql) => {
  const db = t.open();
  // The account keeps its password even if the statement runs.
  const { password } = new URL(t.schema.url);
  const attempt = withTransaction(() => insert(db, 1).then(() => db.query(sql, [password])));
  expect((await failure(attempt)).code).toBe('STATEMENT_REFUSED');
  expect(await t.ids()).toEqual([]);
});

test.each([
  ['a plain statement', (db, sql) => db.query(sql)],
  ['a transaction', (db, sql) => withTransaction(() => db.query(sql))],
  ['withConnection', (db, sql) => db.withConnection(() => db.query(sql))],
])("after EXECUTE IMMEDIATE 'USE x' in %s, the next borrower is in its own schema", async (_, run) => {
  const db = t.open({ poolSize: 1 });
  await run(db, "EXECUTE IMMEDIATE 'USE information_schema'");
  expect((await db.query('SELECT DATABASE() AS name'))[0]).toEqual([{ name: t.schema.name }]);
  await insert(db, 1);
  expect(await t.ids()).toEqual([1]);
});

test('a write to a row that changed after the snapshot is retried', async () => {
  const db = t.open({ sessionVariables: { innodb_snapshot_isolation: 'ON' } });
  await t.rows('INSERT INTO items (id) VALUES (1)');
  const errors = [];
  await withTransaction(
    async () => {
      await db.query('SELECT n FROM items');
      if (errors.length === 0) await bump(t.judge, 1);
      await bump(db, 1).catch((error) => {
        errors.push(error.errno);
        throw error;
      });
    },
    { retries: 1 },
  );
  expect(errors).toEqual([1020]);
  expect(await t.rows('SELECT n FROM items')).toEqual([{ n: 2 }]);
});

test("a borrower does not see the last one's value of a sequence", async () => {
  await t.rows('CREATE SEQUENCE tickets');
  const db = t.open({ poolSize: 1 });
  await db.query('SELECT NEXT VALUE FOR tickets');
  expect((await withTransaction(() => db.query('SELECT LASTVAL(tickets) AS n')))[0]).toEqual([{ n: null }]);
});

test('LAST_INSERT_ID() follows an INSERT with RETURNING, behind a proxy too', async () => {
  await t.rows('CREATE TABLE serials (id INT AUTO_INCREMENT PRIMARY KEY)');
  const db = await t.openWarm({ mode: 'proxy', poolSize: 1 });
  const [rows] = await withTransaction(async () => {
    await db.query('INSERT INTO serials VALUES () RETURNING id');
    return db.query('SELECT LAST_INSERT_ID() AS id');
  });
  expect(rows).toEqual(await t.rows('SELECT id FROM serials'));
});
