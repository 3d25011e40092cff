import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { detach, withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { describe, expect, test } from 'vitest';
import { eventually, failure, gate, useDatabase } from '../support/database.js';
import { codeOf } from './libraries/support.js';

const mysql = useDatabase();
const boom = new Error('boom');
const INSERT = 'INSERT INTO items (id) VALUES (?)';

function open(options) {
  const db = mysql.open(options);
  const pool = mysql2Pool(db);
  return { db, pool, promised: pool.promise(), holders: () => db.snapshot().holders };
}

describe('a connection that is taken', () => {
  test('keeps one session, which is reset for the next borrower', async () => {
    const { db, promised } = open({ poolSize: 1 });
    const connection = await promised.getConnection();
    await connection.query('SET @mark = 1');
    const read = 'SELECT @mark IS NOT NULL AS marked, CONNECTION_ID() AS id';
    expect((await connection.execute(read))[0]).toEqual([{ marked: 1, id: connection.threadId }]);
    connection.release();
    expect((await db.withConnection(() => promised.query(read)))[0]).toMatchObject([{ marked: 0 }]);
  });

  test('may be released straight after a SET or a BEGIN, in either style', async () => {
    const { promised, holders } = open();
    const first = await promised.getConnection();
    await first.query('SET @mark = 1');
    first.release();
    const { connection } = await promised.getConnection();
    await new Promise((resolve) => connection.query('SET @mark = 1', () => resolve(connection.release())));
    const third = (await promised.getConnection()).connection;
    await new Promise((resolve) => third.beginTransaction(() => resolve(third.release())));
    await eventually(holders).toEqual([]);
  });

  test('and never released is reported with its stack, then reclaimed', async () => {
    const { db, promised, holders } = open({ poolSize: 1, slowMs: 200, maxAgeMs: 1000 });
    await db.query('DO 0');
    const connection = await (async function leakConnection() {
      return await promised.getConnection();
    })();
    await eventually(() => mysql.events.map(({ type }) => type)).toEqual(['slow', 'timeout']);
    expect(mysql.events[0].holder.stack[0]).toMatch(/leakConnection.*pool\.test\.ts/);

    await eventually(holders).toEqual([]);
    expect(await codeOf(connection.query(INSERT, [1]))).toBe('TX_TIMEOUT');
    await connection.rollback();
    connection.release();
    await promised.query(INSERT, [2]);
    expect(await mysql.ids()).toEqual([2]);
  });

  test.each([200, Infinity])(
    'keeps a named lock past the age limit, and is reported once, with slowMs %d',
    async (slowMs) => {
      const { db, promised } = open({ slowMs, maxAgeMs: 300 });
      await db.query({ sql: 'DO 0', maxAgeMs: 20_000 });
      const connection = await promised.getConnection();
      await connection.query('SELECT GET_LOCK(DATABASE(), 0)');
      await sleep(1100);
      expect(await mysql.rows('SELECT IS_USED_LOCK(DATABASE()) AS id')).toEqual([{ id: connection.threadId }]);
      expect(mysql.events).toMatchObject([{ type: 'slow', holder: { threadId: connection.threadId } }]);
      expect((await connection.query('SELECT RELEASE_LOCK(DATABASE()) AS released'))[0]).toEqual([{ released: 1 }]);
    },
  );

  test('is dead once released, and releasing it again does not disturb the next borrower', async () => {
    const { promised, holders } = open({ poolSize: 1 });
    const first = await promised.getConnection();
    first.release();
    const second = await promised.getConnection();
    await second.beginTransaction();
    await second.query(INSERT, [1]);

    first.release();
    first.destroy();
    for (const work of [first.query(INSERT, [2]), first.commit(), first.rollback(), first.beginTransaction()]) {
      expect(await codeOf(work)).toBe('TX_CLOSED');
    }
    expect(first.threadId).toBeUndefined();
    expect(holders()).toHaveLength(1);
    await second.commit();
    expect(await mysql.ids()).toEqual([1]);
  });

  test('rolls back a transaction that it is released in', async () => {
    const { promised, holders } = open();
    const leaveOpen = async () => {
      const connection = await promised.getConnection();
      await connection.beginTransaction();
      await connection.query(INSERT, [1]);
      connection.release();
    };
    await leaveOpen();
    await eventually(holders).toEqual([]);
    expect(mysql.eventsOf('left-open')).toMatchObject([
      { message: expect.stringMatching(/leaveOpen.*pool\.test\.ts/) },
    ]);
    expect(await codeOf(withTransaction(leaveOpen))).toBe('TX_ROLLBACK_ONLY');
    expect(await mysql.ids()).toEqual([]);
  });

  test('stops its statement when destroyed', async () => {
    const { promised, holders } = open();
    const connection = await promised.getConnection();
    const running = codeOf(connection.query('SELECT SLEEP(20)'));
    connection.destroy();
    expect(await running).toBe('TX_ABORTED');
    await eventually(holders).toEqual([]);
  });

  test('fails with the reason when the pool has none', async () => {
    const { pool, promised } = open({ poolSize: 1, acquireTimeoutMs: 1000 });
    await promised.getConnection();
    const error = await new Promise((resolve) => pool.getConnection(resolve));
    expect(error.code).toBe('POOL_TIMEOUT');
    expect(error.message).toMatch(/^Connection "mysql2".*pool\.test\.ts/);
  });

  test('outlives the age limit while its stream moves', async () => {
    const { promised } = open({ maxAgeMs: 1000 });
    await mysql.rows('INSERT INTO items (id) VALUES ?', [Array.from({ length: 150 }, (_, id) => [id])]);
    const { connection } = await promised.getConnection();
    let rows = 0;
    for await (const row of connection.query("SELECT REPEAT('x', 100000) AS text FROM items").stream()) {
      rows += await sleep(10, row.text.length / 100000);
    }
    expect(rows).toBe(150);
  });
});

describe('transaction control', () => {
  test.each([
    ['begin', 'commit'],
    ['  Begin Work ;', 'COMMIT WORK;'],
    ['/* app */ START\nTRANSACTION READ WRITE -- now', 'commit and no chain no release # done'],
  ])('is understood as %j and %j', async (begin, commit) => {
    const { promised } = open();
    const work = withTransaction(async () => {
      const connection = await promised.getConnection();
      await connection.query(begin);
      await connection.query(INSERT, [1]);
      await connection.query('SAVEPOINT `a b`');
      await connection.query(INSERT, [2]);
      await connection.query('savepoint inner_one');
      await connection.query('rollback work to savepoint `A B`;');
      await connection.query(INSERT, [3]);
      await connection.query('ROLLBACK TO `a b`');
      expect(await codeOf(connection.query('RELEASE SAVEPOINT inner_one'))).toBe('STATEMENT_REFUSED');
      expect((await connection.query({ sql: commit }))[0]).toMatchObject({ affectedRows: 0 });
      expect((await connection.query('SELECT id FROM items'))[0]).toEqual([{ id: 1 }]);
      throw boom;
    });
    expect(await failure(work)).toBe(boom);
    expect(await mysql.ids()).toEqual([]);
  });

  test('that would commit by the way is refused', async () => {
    const { promised } = open();
    const connection = await promised.getConnection();
    await connection.beginTransaction();
    await connection.query(INSERT, [1]);
    for (const sql of ['BEGIN', 'COMMIT AND CHAIN', 'SET autocommit = 1', 'COMMIT; BEGIN']) {
      expect(await codeOf(connection.query(sql))).toBe('STATEMENT_REFUSED');
    }
    await connection.rollback();
    expect(await mysql.ids()).toEqual([]);
  });

  test('is refused on the pool itself, and with no BEGIN inside withTransaction', async () => {
    const { promised } = open();
    expect(await codeOf(promised.query('BEGIN'))).toBe('STATEMENT_REFUSED');
    await withTransaction(async () => {
      const connection = await promised.getConnection();
      for (const sql of ['COMMIT', 'ROLLBACK']) expect(await codeOf(connection.query(sql))).toBe('STATEMENT_REFUSED');
    });
  });

  test('by rollback() does nothing on an unused connection, so that a catch block keeps its error', async () => {
    const connection = await open().promised.getConnection();
    await connection.rollback();
    expect(await new Promise((done) => connection.connection.rollback(done))).toBeNull();
    await connection.query(INSERT, [1]);
    expect(await mysql.ids()).toEqual([1]);
  });

  test('by autocommit = 0 reaches the server', async () => {
    const { promised } = open();
    const connection = await promised.getConnection();
    await connection.beginTransaction();
    await connection.commit();
    await connection.query('SET autocommit = 0');
    await connection.query(INSERT, [1]);
    await connection.rollback();
    await connection.query(INSERT, [2]);
    await connection.commit();
    expect(await mysql.ids()).toEqual([2]);
  });

  test.each(['SET autocommit=0', 'set @@session.autocommit = OFF'])(
    'takes %j before BEGIN or after it',
    async (sql) => {
      const connection = await open().promised.getConnection();
      await connection.query(sql);
      await connection.beginTransaction();
      await connection.query(sql);
      await connection.query(INSERT, [1]);
      await connection.commit();
      await connection.query(INSERT, [2]);
      await connection.rollback();
      await connection.query('SET autocommit = 1');
      await connection.query(INSERT, [3]);
      expect(await mysql.ids()).toEqual([1, 3]);
    },
  );

  test('by SET TRANSACTION alone applies to the next statement', async () => {
    const connection = await open().promised.getConnection();
    await connection.query('SET TRANSACTION READ ONLY');
    expect(await codeOf(connection.query(INSERT, [1]))).toBe('ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION');
  });

  test('takes a consistent snapshot at BEGIN', async () => {
    const connection = await open().promised.getConnection();
    await connection.query('START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT');
    await mysql.rows(INSERT, [1]);
    expect((await connection.query('SELECT id FROM items'))[0]).toEqual([]);
    expect(await codeOf(connection.query(INSERT, [2]))).toBe('ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION');
  });

  test('after a failed COMMIT nothing autocommits before the ROLLBACK', async () => {
    const proxy = await mysql.proxy();
    const connection = await open({ url: proxy.url }).promised.getConnection();
    await connection.beginTransaction();
    await connection.query(INSERT, [1]);
    proxy.inject(/^COMMIT/, { errno: 1213, sqlState: '40001' });
    expect(await codeOf(connection.commit())).toBe('ER_LOCK_DEADLOCK');
    expect(await codeOf(connection.query(INSERT, [2]))).toBe('TX_CLOSED');
    await connection.rollback();
    await connection.query(INSERT, [3]);
    expect(await mysql.ids()).toEqual([3]);
  });

  test('keeps its place among calls that are not awaited', async () => {
    const { promised } = open();
    const burst = async (id) => {
      const connection = await promised.getConnection();
      const values = [id];
      const calls = [connection.beginTransaction(), connection.query(INSERT, values), connection.commit()];
      values[0]++;
      calls.push(connection.query(INSERT, values));
      connection.release();
      await Promise.all(calls);
    };
    await burst(1);
    await withTransaction(() => burst(3));
    expect(await mysql.ids()).toEqual([1, 2, 3, 4]);
  });

  test('reuses the names of its savepoints, however many there are', async () => {
    const proxy = await mysql.proxy();
    const { promised } = open({ url: proxy.url });
    const one = async (id) => {
      const connection = await promised.getConnection();
      await connection.beginTransaction();
      await connection.query(INSERT, [id]);
      await (id % 2 ? connection.rollback() : connection.commit());
    };
    await withTransaction(async () => {
      for (let id = 0; id < 500; id++) await one(id);
    });
    expect(await mysql.ids()).toEqual(Array.from({ length: 250 }, (_, index) => index * 2));
    expect(new Set(proxy.commands.join().match(/txbound_orm_\d+/g)).size).toBe(1);
  });
});

describe('a connection used from another context', () => {
  test('joins the transaction that it is used in', async () => {
    const connection = await open().promised.getConnection();
    const work = withTransaction(async () => {
      await connection.query(INSERT, [1]);
      await connection.beginTransaction();
      await connection.query(INSERT, [2]);
      await connection.commit();
      throw boom;
    });
    expect(await failure(work)).toBe(boom);
    await connection.query(INSERT, [3]);
    expect(await mysql.ids()).toEqual([3]);
  });

  test('lends it its session, so that as many holders as the pool has all finish', async () => {
    const { promised } = open({ poolSize: 10, acquireTimeoutMs: 5000 });
    const connections = await Promise.all(Array.from({ length: 10 }, () => promised.getConnection()));
    const work = async (connection, id) => {
      await connection.query('SET @id = ?', [id]);
      await withTransaction(() => connection.query('INSERT INTO items (id) VALUES (@id)'));
    };
    await Promise.all(connections.map(work));
    expect(await mysql.ids()).toEqual([...connections.keys()]);
  });

  test('is refused in one that has another session, if that would lose its session state', async () => {
    const { db, promised } = open();
    const connection = await promised.getConnection();
    await connection.query('SET foreign_key_checks = 0');
    const work = withTransaction(() => db.query('DO 0').then(() => connection.query(INSERT, [1])));
    expect(await codeOf(work)).toBe('TX_PROPAGATION');
  });

  test('stays in the transaction that it was taken in, and fails once that has ended', async () => {
    const { promised } = open({ poolSize: 1 });
    let connection;
    const work = withTransaction(async () => {
      connection = await promised.getConnection();
      await detach(() => connection.query(INSERT, [1]));
      throw boom;
    });
    expect(await failure(work)).toBe(boom);

    const [written, proceed] = [gate(), gate()];
    const other = withTransaction(() =>
      promised
        .query(INSERT, [2])
        .then(written.open)
        .then(() => proceed.opened),
    );
    await written.opened;
    expect(await codeOf(connection.query(INSERT, [3]))).toBe('TX_CLOSED');
    expect(await codeOf(connection.beginTransaction())).toBe('TX_CLOSED');
    proceed.open();
    await other;
    await withTransaction(() => connection.query(INSERT, [4]));
    expect(await mysql.ids()).toEqual([2, 4]);
  });

  test("never carries its open transaction into another's", async () => {
    const { promised } = open();
    await withTransaction(async () => {
      const connection = await promised.getConnection();
      await connection.beginTransaction();
      const elsewhere = withTransaction(() => connection.query(INSERT, [1]), { propagation: 'requires-new' });
      expect(await codeOf(elsewhere)).toBe('TX_PROPAGATION');
      await connection.commit();
    });
    expect(await mysql.ids()).toEqual([]);
  });
});

describe('callback style', () => {
  test("calls back in the caller's transaction", async () => {
    const { pool } = open();
    const work = withTransaction(async () => {
      const count = await new Promise((resolve) =>
        pool.getConnection((_error, connection) =>
          connection.query(INSERT, [1], () =>
            pool.execute(INSERT, [2], () => pool.query('SELECT id FROM items', (_error, rows) => resolve(rows.length))),
          ),
        ),
      );
      expect(count).toBe(2);
      throw boom;
    });
    expect(await failure(work)).toBe(boom);
    expect(await mysql.ids()).toEqual([]);
  });

  test('emits fields, rows, errors and the end of a query without a callback', async () => {
    const { pool } = open();
    const seen = [];
    const query = pool.query('SELECT 1 AS a UNION SELECT 2');
    query.on('fields', ([{ name }]) => seen.push(name)).on('result', ({ a }) => seen.push(a));
    await once(query, 'end');
    expect(seen).toEqual(['a', 1, 2]);
    expect(await once(pool.query('SELECT nothing'), 'error')).toMatchObject([{ code: 'ER_BAD_FIELD_ERROR' }]);
  });

  test("a stream's listeners stay outside the connection's own transaction", async () => {
    const { db, promised } = open();
    const connection = await promised.getConnection();
    await connection.beginTransaction();
    const stream = connection.connection.query('SELECT 1').stream();
    await new Promise((resolve) => stream.on('data', () => resolve(db.query(INSERT, [1]))));
    await connection.rollback();
    expect(await mysql.ids()).toEqual([1]);
  });
});

describe('the pool', () => {
  test('leaves the database open when it ends', async () => {
    const { db, promised, pool } = open();
    await promised.end();
    await new Promise((resolve) => pool.end(resolve));
    await db.query(INSERT, [1]);
    expect(await mysql.ids()).toEqual([1]);
  });

  test.each(['', 'NO_BACKSLASH_ESCAPES'])('escapes and formats for sql_mode %j', async (mode) => {
    const { promised } = open({ sessionVariables: { sql_mode: mode } });
    const connection = await promised.getConnection();
    const text = "a'\\";
    const sql = `SELECT ${promised.escape(text)} AS ${promised.escapeId('a b')}, ${connection.format('? AS c', [text])}`;
    expect((await connection.query(sql))[0]).toEqual([{ 'a b': text, c: text }]);
  });

  test('shows its options, and lets one connection turn on named placeholders', async () => {
    const { pool, promised } = open({ poolSize: 3 });
    expect(pool.config).toMatchObject({
      connectionLimit: 3,
      connectionConfig: { database: mysql.schema.name, password: undefined },
    });
    const connection = await promised.getConnection();
    await connection.connect();
    connection.config.namedPlaceholders = true;
    expect((await connection.execute('SELECT :a AS a', { a: 'x' }))[0]).toEqual([{ a: 'x' }]);
    expect(() => (connection.config.queryFormat = String)).toThrow('"queryFormat" cannot change on one connection');
  });

  test("a query's timeout leaves out the wait for a connection", async () => {
    const { promised } = open({ poolSize: 1 });
    const sleepFor = (seconds) => promised.query({ sql: `DO SLEEP(${seconds})`, timeout: 700 });
    await Promise.all([0.3, 0.3, 0.3, 0.3].map(sleepFor).concat(withTransaction(() => sleepFor(0.3))));
    for (const run of [() => sleepFor(20), () => withTransaction(() => sleepFor(20))]) {
      expect((await failure(run())).message).toMatch(/limit of 700 ms.*a larger timeout/);
    }
  });

  test('prepares statements, in either style', async () => {
    const connection = await open().promised.getConnection();
    await (await connection.prepare(INSERT)).execute([1]);
    await new Promise((done) => connection.connection.prepare(INSERT, (_, statement) => statement.execute([2], done)));
    expect(await mysql.ids()).toEqual([1, 2]);
  });

  test('refuses what it cannot honour, and names the alternative', async () => {
    const { pool, promised } = open();
    expect(() => pool.on('connection', () => {})).toThrow(/sessionVariables/);
    expect(() => promised.on('connection', () => {})).toThrow(/sessionVariables/);
    expect(() => pool.once('acquire', () => {})).toThrow(/db\.snapshot/);
    const connection = await promised.getConnection();
    expect(() => connection.changeUser({})).toThrow(/createDatabase/);
    expect(await codeOf(connection.query(undefined))).toBe('INVALID_CONFIG');
    expect(() => mysql2Pool({ url: 'mysql://' })).toThrow('mysql2Pool: expected the result of createDatabase().');
  });
});
