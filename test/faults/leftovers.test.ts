import { withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { beforeAll, describe, expect, test } from 'vitest';
import { eventually, failure, gate, useOwnServer } from '../support/database.js';
import { insert } from './support.js';

// Roles belong to the whole server.
const t = useOwnServer();
const ignore = () => {};
const value = async (db, expression) => (await db.query(`SELECT ${expression} AS value`))[0][0].value;
const account = () => `'${t.schema.name}'@'127.0.0.1'`;
const inSchema = (sql) => sql.replaceAll('SCHEMA_NAME', t.schema.name);

const HOLDERS = [
  ['a transaction', (_db, work) => withTransaction(work)],
  ['withConnection', (db, work) => db.withConnection(work)],
];

beforeAll(async () => {
  for (const sql of [
    'CREATE TABLE serials (id INT AUTO_INCREMENT PRIMARY KEY)',
    'CREATE TABLE posts (kind TEXT, share INT, `update` INT)',
    "INSERT INTO posts VALUES ('share', 1, 1), ('like', 2, 2)",
    'CREATE TABLE audited (id INT PRIMARY KEY)',
    'INSERT INTO audited VALUES (1)',
    'CREATE TRIGGER note BEFORE INSERT ON audited FOR EACH ROW SET @tenant = 7',
    'CREATE FUNCTION enter() RETURNS INT BEGIN SET @tenant = 7; RETURN 1; END',
    "CREATE FUNCTION take_lock() RETURNS INT RETURN GET_LOCK('job', 0)",
    'CREATE FUNCTION twice(n INT) RETURNS INT RETURN 2 * n',
    'CREATE FUNCTION add_item(id INT) RETURNS INT BEGIN INSERT INTO items (id) VALUES (id); RETURN 1; END',
    'CREATE TABLE row_count (n INT)',
    'CREATE PROCEDURE give(OUT n INT) BEGIN INSERT INTO items (id) VALUES (5); SET n = 5; END',
    'CREATE ROLE auditor',
    `GRANT auditor TO ${account()}`,
    'CREATE PROCEDURE become_auditor() SQL SECURITY INVOKER SET ROLE auditor',
  ]) {
    await t.rows(sql);
  }
});

describe('a plain statement that reads what an earlier one left', () => {
  const INSERT_ID = [
    'SELECT LAST_INSERT_ID()',
    'select last_insert_id ( ) as id',
    'SELECT LAST_INSERT_ID/**/(/* none */)',
    'SELECT `last_insert_id`()',
    'SELECT /*! LAST_INSERT_ID() */',
    'SELECT * FROM items WHERE id = LAST_INSERT_ID(\n)',
    'SELECT LAST_INSERT_ID(LAST_INSERT_ID() + 1)',
    'INSERT INTO items (id) VALUES (LAST_INSERT_ID())',
    'SELECT @@last_insert_id',
    'SELECT @@SESSION.`last_insert_id`',
    'SELECT @@identity',
    'SELECT @@local . IDENTITY',
    "SELECT @@session.'identity'",
  ];
  const OTHER_STATE = [
    'SELECT ROW_COUNT()',
    'select row_count ()',
    'INSERT INTO items (id) VALUES (ROW_COUNT())',
    'SELECT FOUND_ROWS()',
    'SELECT `found_rows`( )',
    'SHOW WARNINGS',
    '/* why */ show\nerrors limit 1',
    'SHOW COUNT(*) WARNINGS',
    'SELECT @@warning_count',
    'SELECT @@session.error_count',
    'SELECT @n',
    'SELECT @`n`',
    "SELECT @'n'",
    'SELECT @"n"',
    'SELECT@n',
    'SELECT 1+@n',
    'SELECT @a := 1, @b',
    'SELECT @b INTO @a',
    'SELECT * FROM items WHERE n = @n',
    'INSERT INTO items (id, n) VALUES (1, IFNULL(@n, 0))',
  ];

  test.each([...INSERT_ID.map((sql) => [sql, 'insertId']), ...OTHER_STATE.map((sql) => [sql, 'withConnection'])])(
    '%j is refused, naming %s',
    async (sql, remedy) => {
      const db = t.open();
      const refusal = { code: 'STATEMENT_REFUSED', message: expect.stringContaining(remedy) };
      expect(await failure(db.query(sql))).toMatchObject(refusal);
      expect(await failure(db.execute(sql))).toMatchObject(refusal);
      expect(await failure(db.stream(sql).toArray())).toMatchObject(refusal);
      const pool = mysql2Pool(db).promise();
      expect(await failure(pool.query(sql))).toMatchObject(refusal);
      const connection = await pool.getConnection();
      expect(await failure(connection.query(sql))).toMatchObject(refusal);
      connection.release();
      expect(await t.ids()).toEqual([]);
    },
  );
});

describe('a plain statement that only looks like one', () => {
  test.each([
    ['SELECT LAST_INSERT_ID(7) AS v', ['7']],
    ['SELECT @n := 7 AS v', ['7']],
    ['SELECT @N := @n + 1 AS v FROM posts, (SELECT @`n` := 0) AS start', ['1', '2']],
    ["SELECT 'LAST_INSERT_ID() ROW_COUNT() @n' AS v", ['LAST_INSERT_ID() ROW_COUNT() @n']],
    ['SELECT "ann@example.com" AS v', ['ann@example.com']],
    ['SELECT 7 AS v /* FOUND_ROWS() */ -- @n', ['7']],
    ['SELECT 7 AS v, 1 AS `@n`, 2 AS row_count, 3 AS identity, 4 AS warnings', ['7']],
    ['SELECT @@session.auto_increment_increment AS v', ['1']],
    ['WITH a (n) AS (SELECT 1), found_rows (n) AS (SELECT 7) SELECT n AS v FROM found_rows', ['7']],
  ])('%s runs', async (sql, expected) => {
    const [rows] = await t.open().query(sql);
    expect(rows.map(({ v }) => String(v))).toEqual(expected);
  });

  test('an INSERT into a table named row_count runs', async () => {
    await t.open().query('INSERT INTO `row_count` (n) VALUES (1)');
    expect(await t.rows('SELECT n FROM row_count')).toEqual([{ n: 1 }]);
  });

  test("a statement that is queued behind its connection's first may read what that one left", async () => {
    const connection = await mysql2Pool(t.open()).promise().getConnection();
    const [, kept] = await Promise.all([connection.query('SET @n = 7'), value(connection, '@n')]);
    connection.release();
    expect(kept).toBe(7);
  });

  test('SELECT INTO a variable runs', async () => {
    await t.open().query('SELECT add_item(1), 2 INTO @a, @b');
    expect(await t.ids()).toEqual([1]);
  });

  test('a counter that is kept with LAST_INSERT_ID(expr) comes back as insertId', async () => {
    await t.rows('INSERT INTO items VALUES (1, 41)');
    expect((await t.open().query('UPDATE items SET n = LAST_INSERT_ID(n + 1)'))[0].insertId).toBe(42);
    expect(await t.rows('SELECT n FROM items')).toEqual([{ n: 42 }]);
  });

  test('CALL p(@n) runs, and withConnection reads its result', async () => {
    const db = t.open();
    await db.query('CALL give(@n)');
    expect(await t.ids()).toEqual([5]);
    await t.rows('DELETE FROM items');
    expect(await db.withConnection(() => db.query('CALL give(@n)').then(() => value(db, '@n')))).toBe(5);
  });

  test.each([
    ['PROCEDURE report', '() BEGIN SELECT LAST_INSERT_ID(), ROW_COUNT(), @n; SHOW WARNINGS; END'],
    ['FUNCTION tenant', '() RETURNS INT RETURN @tenant'],
    ['TRIGGER stamp', ' BEFORE UPDATE ON audited FOR EACH ROW SET NEW.id = IFNULL(@n, LAST_INSERT_ID())'],
  ])('CREATE %s runs', async (object, definition) => {
    await t.open().query(`CREATE ${object}${definition}`);
    expect(await t.rows(`SHOW CREATE ${object}`)).toHaveLength(1);
  });

  test.each(['SCHEMA_NAME@127.0.0.1', "'SCHEMA_NAME'@'127.0.0.1'", '`SCHEMA_NAME`@`127.0.0.1`'])(
    'SHOW GRANTS FOR %s runs',
    async (name) => {
      const [rows] = await t.open().query(inSchema(`SHOW GRANTS FOR ${name}`));
      expect(rows).toEqual(await t.rows(`SHOW GRANTS FOR ${account()}`));
    },
  );
});

describe.each(HOLDERS)('in %s', (_, hold) => {
  const addSerial = async (db) => (await db.query('INSERT INTO serials VALUES (NULL)'))[0].insertId;

  describe.each([
    ['a plain INSERT', addSerial],
    ['an INSERT in a transaction', (db) => withTransaction(() => addSerial(db))],
    ['LAST_INSERT_ID(expr)', (db) => db.query('SELECT LAST_INSERT_ID(77)')],
  ])("after an earlier borrower's %s", (_, earlier) => {
    test.each([
      ['at first', ignore],
      ['after an INSERT that makes no id', (db) => insert(db, 1)],
      ['after an INSERT with an explicit id', (db) => db.query('INSERT INTO serials SELECT 9 + MAX(id) FROM serials')],
    ])('LAST_INSERT_ID() is 0 %s', async (_, own) => {
      await addSerial(t.judge);
      const db = t.open({ poolSize: 1 });
      for (const expression of ['LAST_INSERT_ID()', '@@identity']) {
        await t.rows('DELETE FROM items');
        await earlier(db);
        const read = async () => (await own(db), value(db, expression));
        expect(await hold(db, read)).toBe(0);
      }
    });
  });

  test("LAST_INSERT_ID() is the borrower's own, whether or not its INSERT was awaited", async () => {
    const db = t.open({ poolSize: 1 });
    await addSerial(db);
    const pairs = await hold(db, async () => [
      await Promise.all([addSerial(db), value(db, 'LAST_INSERT_ID()')]),
      [await addSerial(db), await insert(db, 1).then(() => value(db, 'LAST_INSERT_ID()'))],
    ]);
    const newest = await t.rows('SELECT id FROM serials ORDER BY id DESC LIMIT 2');
    expect(pairs).toEqual(newest.reverse().map(({ id }) => [id, id]));
  });

  test("the first statement does not see the last borrower's warnings", async () => {
    const db = t.open({ poolSize: 1 });
    await hold(db, () => db.query("SELECT CAST('secret' AS SIGNED)"));
    const seen = await hold(db, () => db.query('SHOW WARNINGS')).then(
      ([rows]) => rows,
      ({ code }) => code,
    );
    expect([[], 'STATEMENT_REFUSED']).toContainEqual(seen);
  });

  test('FOUND_ROWS() is refused until the borrower has run a SELECT', async () => {
    const db = t.open({ poolSize: 1 });
    const page = () => db.query('SELECT SQL_CALC_FOUND_ROWS * FROM posts LIMIT 1');
    const found = () => value(db, 'FOUND_ROWS()');
    await page();
    expect((await failure(hold(db, found))).code).toBe('STATEMENT_REFUSED');
    await page();
    expect((await failure(hold(db, () => insert(db, 1).then(found)))).code).toBe('STATEMENT_REFUSED');
    expect(await hold(db, () => page().then(found))).toBe(2);
  });
});

describe('the next borrower does not have', () => {
  const next = (db, expression) => db.withConnection(() => value(db, expression));
  const plain = (db, sql) => db.query(sql);
  const inTransaction = (db, sql) => withTransaction(() => db.query(sql));
  const inConnection = (db, sql) => db.withConnection(() => db.query(sql));
  const BORROWERS = [
    ['a plain statement', plain],
    ['a transaction', inTransaction],
    ['withConnection', inConnection],
  ];
  const CALLS = [
    ['a plain statement', 'SELECT f()', plain],
    ['a transaction', 'SELECT f()', inTransaction],
    ['withConnection', 'SELECT f()', inConnection],
    ['execute', 'SELECT f()', (db, sql) => db.execute(sql)],
    ['a stream', 'SELECT f()', (db, sql) => db.stream(sql).toArray()],
    ['a plain statement', 'SELECT SCHEMA_NAME.f()', plain],
    ['a plain statement', 'SELECT `f`()', plain],
    ['a plain statement', 'SELECT `SCHEMA_NAME` . `f` /* now */ ()', plain],
    ['a plain statement', 'SELECT kind FROM posts WHERE share = ABS(f())', plain],
    ['a plain statement', 'DO f()', plain],
    ['a transaction', 'INSERT INTO items (id) VALUES (f())', inTransaction],
  ];
  const calling = (name, sql) => inSchema(sql.replace(/\bf\b/, name));

  test.each(CALLS)('a variable that a function set in %s, %s', async (_, sql, run) => {
    const db = t.open({ poolSize: 1 });
    await run(db, calling('enter', sql));
    expect(await next(db, '@tenant')).toBeNull();
  });

  test.each(CALLS)('a named lock that a function took in %s, %s', async (_, sql, run) => {
    await eventually(() => value(t.judge, "IS_FREE_LOCK('job')")).toBe(1);
    const db = t.open({ poolSize: 1 });
    await run(db, calling('take_lock', sql));
    expect(await next(db, "IS_USED_LOCK('job') <=> CONNECTION_ID()")).toBe(0);
    await eventually(() => value(t.judge, "IS_FREE_LOCK('job')")).toBe(1);
  });

  test.each(BORROWERS)('a variable that a trigger set in an INSERT that then failed, in %s', async (_, run) => {
    const db = t.open({ poolSize: 1 });
    expect((await failure(run(db, 'INSERT INTO audited VALUES (1)'))).errno).toBe(1062);
    expect(await next(db, '@tenant')).toBeNull();
  });

  test.each(BORROWERS)('a role that a procedure set in %s', async (_, run) => {
    const db = t.open({ poolSize: 1 });
    const before = await next(db, 'CURRENT_ROLE()');
    await run(db, 'CALL become_auditor()');
    expect(await next(db, 'CURRENT_ROLE()')).toBe(before);
  });
});

test('on a direct connection, a harmless function costs no reset and no reconnect', async () => {
  const proxy = await t.proxy();
  const db = t.open({ url: proxy.url, mode: 'auto', poolSize: 1 });
  const thread = await value(db, 'CONNECTION_ID()');
  expect(await value(db, 'twice(2)')).toBe(4);
  expect(await withTransaction(() => value(db, 'twice(3)'))).toBe(6);
  expect(await value(db, 'CONNECTION_ID()')).toBe(thread);
  expect(proxy.commands).not.toContain('RESET');
});

describe('beside a savepoint that fails', () => {
  /** Runs `sql` in the outer scope while the savepoint is open. Returns the outcome and the committed ids. */
  async function beside(sql) {
    const db = t.open();
    const [entered, ran] = [gate(), gate()];
    const failing = async () => {
      await insert(db, 1);
      entered.open();
      await ran.opened;
      throw new Error('no');
    };
    const outcome = await withTransaction(async () => {
      const inner = withTransaction(failing, { propagation: 'nested' }).catch(ignore);
      await entered.opened;
      await db.query(inSchema(sql)).finally(ran.open);
      await inner;
      await insert(db, 3);
      return 'committed';
    }).catch(({ code }) => code);
    return [outcome, await t.ids()];
  }

  test.each([
    'SELECT add_item(2)',
    'SELECT SCHEMA_NAME.`add_item` (2)',
    'SELECT COALESCE(NULL, add_item(2))',
    'WITH added AS (SELECT add_item(2) AS n) SELECT n FROM added',
    '(SELECT add_item(2))',
    'SET @a = add_item(2)',
    'DO add_item(2)',
  ])('the write of %s exists, or the transaction rejects', async (sql) => {
    expect([
      ['committed', [2, 3]],
      ['TX_ROLLBACK_ONLY', []],
    ]).toContainEqual(await beside(sql));
  });

  test("so it is for a function that has the name of another server's built-in one", async () => {
    await t.rows('CREATE FUNCTION `nextval`(n INT) RETURNS INT RETURN add_item(n)');
    const name = /MariaDB/.test(await value(t.judge, 'VERSION()')) ? '`nextval`' : 'nextval';
    expect(await beside(`SELECT ${name}(2)`)).toEqual(['TX_ROLLBACK_ONLY', []]);
  });

  test.each([
    "SELECT * FROM posts WHERE kind = 'share'",
    "SELECT * FROM posts WHERE kind IN ('for update', 'lock in share mode')",
    'SELECT share FROM posts',
    'SELECT `update`, posts.update FROM posts',
    'SELECT kind FROM posts /* FOR UPDATE */ -- for share',
    'SELECT COUNT(*), MAX(LENGTH(kind)) FROM posts',
    'WITH a (n) AS (SELECT 1), b (n) AS (SELECT 2) SELECT * FROM a, b',
  ])('%s commits', async (sql) => {
    expect(await beside(sql)).toEqual(['committed', [3]]);
  });

  test.each(['FOR UPDATE', 'for /* now */ update', 'LOCK IN SHARE MODE', 'lock\nin share mode', '/*! FOR UPDATE */'])(
    'a read with %j dooms the transaction, since its lock may be gone',
    async (clause) => {
      expect(await beside(`SELECT * FROM posts ${clause}`)).toEqual(['TX_ROLLBACK_ONLY', []]);
    },
  );

  test('so does FOR SHARE', async () => {
    // MariaDB has only the older words for it.
    const clause = /MariaDB/.test(await value(t.judge, 'VERSION()')) ? 'LOCK IN SHARE MODE' : 'FOR SHARE';
    expect(await beside(`SELECT * FROM posts ${clause} NOWAIT`)).toEqual(['TX_ROLLBACK_ONLY', []]);
  });
});
