import fc from 'fast-check';
import { withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { failure, useDatabase } from '../support/database.js';

const t = useDatabase();
const ROLL_BACK = new Error('roll back');

/** After "Statements That Cause an Implicit Commit" in the MySQL manual, and transaction control. */
const COMMITTING = `ALTER TABLE items ADD x INT; ALTER EVENT e DISABLE; ALTER USER u; CREATE DATABASE d;
  CREATE TABLE other (id INT); CREATE TABLE temporary (id INT); CREATE INDEX i ON items (n); CREATE OR REPLACE VIEW v AS SELECT 1;
  CREATE PROCEDURE p() DO 0; CREATE ROLE r; DROP TABLE IF EXISTS other; DROP USER u; RENAME TABLE a TO b; TRUNCATE items;
  INSTALL PLUGIN p SONAME 'p'; UNINSTALL PLUGIN p; GRANT r TO u; REVOKE r FROM u; SET PASSWORD = 'x'; BEGIN; BEGIN WORK;
  START TRANSACTION; COMMIT; ROLLBACK; SAVEPOINT s; RELEASE SAVEPOINT s; XA START 'x'; LOCK TABLES items READ; UNLOCK TABLES;
  SET autocommit = 1; SET @@session.autocommit := ON; SET @a = 1, \`autocommit\` = 1; SET TRANSACTION READ ONLY;
  SET SESSION ?? = ?; SET ?; SET NAMES utf8mb4, autocommit = 1; SET @a = IF(1, 2, 3), LOCAL autocommit = 1;
  ANALYZE TABLE items; CACHE INDEX items IN c; CHECK TABLE items; FLUSH TABLES; LOAD INDEX INTO CACHE items; OPTIMIZE TABLE items;
  REPAIR TABLE items; RESET REPLICA; START REPLICA; STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_PORT = 1;
  CREATE TEMPORARY TABLE scratch (id INT) START TRANSACTION;
  CREATE TEMPORARY TABLE IF NOT EXISTS scratch (id INT) ENGINE = InnoDB START TRANSACTION;
  SET STATEMENT max_statement_time = 1 FOR TRUNCATE items`.split(/;\s+/);

const HARMLESS =
  `SELECT 'COMMIT'; SELECT 1 AS \`drop\`; (SELECT 1) UNION (SELECT 2); WITH a AS (SELECT 1) SELECT * FROM a;
  SHOW TABLES; EXPLAIN SELECT * FROM items; DO 0; UPDATE items SET n = 1; REPLACE INTO items (id) VALUES (2); CHECKSUM TABLE items;
  DELETE FROM items WHERE id = 3; CREATE TEMPORARY TABLE scratch (id INT); DROP TEMPORARY TABLE IF EXISTS scratch;
  SET @autocommit = 1; SET @a = @@autocommit; SET @a = 'autocommit = 1'; SET @a = 'it\\'s, "so"'; PREPARE s FROM 'COMMIT';
  SET @a = (SELECT COUNT(*) FROM items AS transaction)`.split(/;\s+/);

/** The same statement as people and tools write it. */
const disguised = (statements) =>
  fc
    .tuple(
      fc.constantFrom(...statements),
      fc.constantFrom('', ' \n\t', '/* SELECT */', '-- SELECT\n', '# SELECT\n', "/* ' */ /**/", '/*!99999 */'),
      fc.constantFrom(' ', '\n', '/**/', ' -- x\n'),
      fc.constantFrom(
        (sql) => sql,
        (sql) => sql.toLowerCase(),
        (sql) => `/*! ${sql} */`,
        (sql) => `/*!40101 ${sql} */`,
      ),
      fc.constantFrom('', ';', ' -- done'),
    )
    .map(([sql, lead, gap, wrap, tail]) => lead + wrap(sql).replace(/(?<=[a-z]{2}) /i, gap) + tail);

/** What `sql` meets after an INSERT, in a transaction that is then rolled back. */
async function attempt(db, sql) {
  let code;
  await failure(
    withTransaction(async () => {
      await db.query('INSERT INTO items (id) VALUES (1)');
      code = await db.query(sql).then(
        () => 'ran',
        (error) => error.code,
      );
      throw ROLL_BACK;
    }),
  );
  expect(await t.ids()).toEqual([]);
  return code;
}

describe('inside a transaction', () => {
  test('whatever commits implicitly is refused, however it is written', async () => {
    const db = t.open();
    const isRefused = async (sql) => void expect(await attempt(db, sql)).toBe('STATEMENT_REFUSED');
    const examples = COMMITTING.map((sql) => [sql]);
    await fc.assert(fc.asyncProperty(disguised(COMMITTING), isRefused), { seed: 1, numRuns: 400, examples });
  });

  test('what is let through runs, and the server does not commit it', async () => {
    const db = t.open();
    const runs = async (sql) => void expect(await attempt(db, sql)).toBe('ran');
    const examples = HARMLESS.map((sql) => [sql]);
    await fc.assert(fc.asyncProperty(disguised(HARMLESS), runs), { seed: 2, numRuns: 200, examples });
  });

  test.each([
    '/*!99999 SELECT 1 */ COMMIT',
    '/*M!100000 SELECT 1 */ COMMIT',
    '/*!99999 /* */ SELECT */ COMMIT',
    String.raw`SET @a = '\', autocommit = 1, @b = ''`,
    'SELECT 1; COMMIT',
  ])('%s commits nothing', async (sql) => {
    expect(await attempt(t.open(), sql)).not.toBe('ran');
  });

  test('a prepared COMMIT is noticed when it is executed', async () => {
    const db = t.open();
    const work = withTransaction(async () => {
      await db.query("PREPARE s FROM 'COMMIT'");
      await db.query('EXECUTE s');
    });
    expect((await failure(work)).code).toBe('COMMIT_UNKNOWN');
  });

  test.each([
    ['comments', '/**/'.repeat(500_000)],
    ['version comments', '/*!1 */'.repeat(300_000).replaceAll('!1', '!')],
    ['backslashes', `/*! SET @a = '${'\\\\'.repeat(1_000_000)}', autocommit = 1 */`],
  ])('megabytes of %s are classified', async (_, lead) => {
    expect(await attempt(t.open(), `${lead} COMMIT`)).toBe('STATEMENT_REFUSED');
  });
});

describe('outside a transaction', () => {
  test.each(['SET @a = 1', "set time_zone = '+00:00'", 'USE mysql', '/* x */ BEGIN', "SELECT GET_LOCK('a', 0)"])(
    '%s, which a reset would undo, is refused',
    async (sql) => {
      expect((await failure(t.open().query(sql))).message).toMatch(/sessionVariables.*withConnection/);
    },
  );

  test('DDL runs', async () => {
    await t.open().query('CREATE TABLE made (id INT)');
    expect(await t.rows("SHOW TABLES LIKE 'made'")).toHaveLength(1);
  });
});

describe('values', () => {
  const TRICKY = ["O'Brien", '张三', '\\', "\\'; COMMIT; -- ", '{"a":"\\n?"}', '😀\0\n', '*/'];
  const echo = (db) => Promise.all(TRICKY.map(async (text) => (await db.query('SELECT ? AS text', [text]))[0][0].text));

  test.each(['', 'NO_BACKSLASH_ESCAPES', 'ANSI'])("come back whole under sql_mode '%s'", async (sqlMode) => {
    const db = t.open({ sessionVariables: { sql_mode: sqlMode } });
    expect(await withTransaction(() => echo(db))).toEqual(TRICKY);
    expect(await echo(db)).toEqual(TRICKY);
  });

  test('are escaped for the sql_mode that a statement ahead of them sets', async () => {
    const db = t.open();
    const work = () => Promise.all([db.query("SET sql_mode = 'NO_BACKSLASH_ESCAPES'"), echo(db)]);
    expect((await withTransaction(work))[1]).toEqual(TRICKY);
  });

  test('are escaped rightly after a stored function has changed sql_mode for itself', async () => {
    await t.rows(
      "CREATE FUNCTION meddle() RETURNS INT NO SQL BEGIN SET sql_mode = 'NO_BACKSLASH_ESCAPES'; RETURN 1; END",
    );
    const db = t.open({ poolSize: 1 });
    expect(await withTransaction(() => db.query('DO meddle()').then(() => echo(db)))).toEqual(TRICKY);
    expect((await withTransaction(() => Promise.all([db.query('DO meddle()'), echo(db)])))[1]).toEqual(TRICKY);
    await db.query('SELECT meddle()');
    expect(await echo(db)).toEqual(TRICKY);
  });

  test.each([
    ["select 'se''cret', \"secret\", 31337, -3.1337e4", 'select ?, ?, ?, -?'],
    ["SELECT x'31337', 0x31337, b'1', _utf8mb4'secret', N'secret' /* secret */ -- secret", 'SELECT ?, ?, ?, ?, ?'],
    [String.raw`SELECT 'it\'s secret' AS t1`, 'SELECT ? AS t1'],
    ["SELECT 'secret", 'SELECT ?'],
    ['SELECT 1, $js$ return secret $js$', 'SELECT ?, ...'],
    ['SELECT $$secret$$', 'SELECT ...'],
  ])('are removed from %s', async (sql, redacted) => {
    const db = t.open();
    await db.query(sql).catch(() => {});
    expect(db.snapshot().routes[0].slowestStatements[0].statement).toBe(redacted);
  });
});
