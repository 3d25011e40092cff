import { setTimeout as sleep } from 'node:timers/promises';
import { withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, failure, isProxyMode, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const insert = (db, id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);
const value = async (db, expression) => (await db.query(`SELECT ${expression} AS value`))[0][0].value;

describe('withConnection', () => {
  test('keeps one session for its statements and transactions, and takes DDL', async () => {
    const db = t.open();
    const threads = await db.withConnection(async () => {
      await db.query('SET @kept = 7');
      await db.query('CREATE TABLE migrated (id INT)');
      await db.query('DROP TABLE migrated');
      const inside = await withTransaction(async (tx) => (await insert(db, await value(db, '@kept')), tx.threadId));
      await insert(db, 8);
      expect(await t.ids()).toEqual([7, 8]);
      return [inside, ...(await Promise.all([1, 2].map(() => value(db, 'CONNECTION_ID()'))))];
    });
    expect(new Set(threads).size).toBe(1);
  });

  test.each([
    ['BEGIN; INSERT', 'TX_ROLLBACK_ONLY', []],
    ['SET autocommit = 0; INSERT; SELECT id FROM items', 'TX_ROLLBACK_ONLY', []],
    ['BEGIN; INSERT; SAVEPOINT a', 'TX_ROLLBACK_ONLY', []],
    ['BEGIN; INSERT; ROLLBACK', 'resolved', []],
    ['BEGIN; INSERT; ROLLBACK AND CHAIN', 'resolved', []],
    ['SET autocommit = 0; INSERT; LOCK TABLES items WRITE', 'resolved', [1]],
    ['SET autocommit = 0; INSERT; COMMIT; SELECT id FROM items; DO 0', 'resolved', [1]],
    ['BEGIN; INSERT; BEGIN', 'resolved', [1]],
    ['BEGIN; INSERT; commit and chain', 'resolved', [1]],
    ['SET autocommit = 0; INSERT; COMMIT; SELECT id FROM items', 'resolved', [1]],
    ['SET autocommit = 0; INSERT; DROP TABLE IF EXISTS missing', 'resolved', [1]],
  ])('loses no write in silence: %s is %s', async (script, outcome, ids) => {
    const db = t.open();
    const ended = db.withConnection(async () => {
      for (const sql of script.split('; ')) await (sql === 'INSERT' ? insert(db, 1) : db.query(sql));
      return 'resolved';
    });
    expect(await ended.catch(({ code }) => code)).toBe(outcome);
    expect(await t.ids()).toEqual(ids);
  });

  test('judges hand-written control by what was not awaited too, and by DDL that failed', async () => {
    const db = t.open();
    const afterWrite = (id, last) =>
      db.withConnection(async () => {
        void db.query('BEGIN');
        void insert(db, id);
        await last();
      });
    expect(await failure(afterWrite(1, () => {}))).toMatchObject({ code: 'TX_ROLLBACK_ONLY' });
    await afterWrite(2, () => void db.query('COMMIT'));
    await afterWrite(3, () => failure(db.query('CREATE TABLE items (id INT)')));
    const unparsed = afterWrite(4, () => failure(db.query('CREATE NONSENSE')));
    expect(await failure(unparsed)).toMatchObject({ code: 'TX_ROLLBACK_ONLY' });
    expect(await t.ids()).toEqual([2, 3]);
  });

  test('a transaction keeps the table locks, or else is refused', async () => {
    const db = t.open();
    await db.withConnection(async () => {
      await db.query('LOCK TABLES items WRITE');
      const written = withTransaction(() => insert(db, 1).then(() => 'committed'));
      expect(await written.catch(({ code }) => code)).toBe(isProxyMode ? 'TX_PROPAGATION' : 'committed');
      expect(await t.rows('SHOW OPEN TABLES WHERE `Database` = DATABASE() AND In_use > 0')).toHaveLength(1);
      await db.query('UNLOCK TABLES');
      await withTransaction(() => insert(db, 2));
    });
    expect(await t.ids()).toEqual(isProxyMode ? [2] : [1, 2]);
  });

  test('concurrent work takes turns, so a plain write never lands in a transaction', async () => {
    const db = t.open();
    const doomed = () => insert(db, 1).then(() => sleep(30).then(() => Promise.reject(new Error('no'))));
    await db.withConnection(() =>
      Promise.allSettled([
        withTransaction(doomed),
        sleep(10).then(() => insert(db, 2)),
        withTransaction(() => insert(db, 3)),
      ]),
    );
    expect(await t.ids()).toEqual([2, 3]);
  });

  test('requires-new beneath a pinned transaction borrows from the pool', async () => {
    const db = t.open();
    const thread = () => value(db, 'CONNECTION_ID()');
    const [outer, inner] = await db.withConnection(() =>
      withTransaction(async () => [await thread(), await withTransaction(thread, { propagation: 'requires-new' })]),
    );
    expect(inner).not.toBe(outer);
  });

  test('passes hand-written transactions, and refuses to begin one inside them', async () => {
    const db = t.open();
    await db.withConnection(async () => {
      await db.query('BEGIN');
      await insert(db, 1);
      expect(await failure(withTransaction(() => insert(db, 2)))).toMatchObject({ code: 'TX_PROPAGATION' });
      expect(await t.ids()).toEqual([]);
      await db.query('COMMIT');
    });
    expect(await t.ids()).toEqual([1]);
  });

  test('a value that mysql2 refuses is not taken for a hand-written transaction', async () => {
    const db = t.open({ poolSize: 1 });
    await withTransaction(() => insert(db, 1));
    await db.withConnection(async () => {
      await failure(db.execute('SELECT ?', [undefined]));
      await withTransaction(() => insert(db, 2));
    });
    expect(await t.ids()).toEqual([1, 2]);
  });

  test('is refused inside a transaction, and dead once it has returned', async () => {
    const db = t.open();
    expect(await failure(withTransaction(() => db.withConnection(() => {})))).toMatchObject({ code: 'TX_PROPAGATION' });
    let late;
    await db.withConnection(() => void (late = sleep(10).then(() => insert(db, 1))));
    expect(await failure(late)).toMatchObject({ code: 'TX_CLOSED' });
    expect(await t.ids()).toEqual([]);
  });

  test("has no age limit of its own, and outlasts a short transaction's", async () => {
    const db = t.open({ maxAgeMs: 1000 });
    await db.withConnection(async () => {
      await withTransaction(() => insert(db, 1));
      await sleep(2600);
      await db.query('SELECT SLEEP(1.2)');
      await insert(db, 2);
    });
    expect(await t.ids()).toEqual([1, 2]);
  });

  test('with maxAgeMs, reports itself and is reclaimed with its locks', async () => {
    const db = await t.openWarm({ poolSize: 1, slowMs: 50 });
    const stuck = () => db.query('BEGIN').then(() => insert(db, 1).then(never));
    expect(await failure(db.withConnection(stuck, { maxAgeMs: 1000 }))).toMatchObject({ code: 'TX_TIMEOUT' });
    expect(t.eventsOf('slow')).toMatchObject([{ holder: { kind: 'connection', name: 'stuck' } }]);
    await insert(db, 1);
    await eventually(t.locked).toBe(false);
  });
});

describe('streams', () => {
  test('one that is not being read waits on its reader, and declares no limit to its age', async () => {
    const db = t.open();
    const rows = db.stream('SELECT * FROM information_schema.collations');
    await eventually(() => db.snapshot().holders).toMatchObject([{ awaiting: "its stream's reader", maxAgeMs: null }]);
    rows.destroy();
  });

  const numbers = (count) =>
    `WITH RECURSIVE d (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 999)
     SELECT a.i * 1000 + b.i AS i, REPEAT('x', 100) AS pad FROM d a, d b LIMIT ${count}`;

  test('yield every row, hold back for a slow reader, and return the connection', async () => {
    const db = t.open();
    const rows = db.stream(numbers(200_000));
    let count = 0;
    for await (const row of rows) {
      if (++count > 1) continue;
      expect(row.pad).toHaveLength(100);
      await sleep(200);
      expect(rows.readableLength).toBeLessThanOrEqual(16);
      expect(db.snapshot().holders).toMatchObject([{ kind: 'stream' }]);
    }
    expect(count).toBe(200_000);
    expect(db.snapshot().pool.held).toBe(0);
  });

  test('the age limit applies between rows', async () => {
    const db = await t.openWarm({ maxAgeMs: 1000 });
    let count = 0;
    for await (const row of db.stream({ sql: numbers(15), highWaterMark: 1 })) count += await sleep(100, row && 1);
    expect(count).toBe(15);

    const forgotten = db.stream(numbers(1000));
    await eventually(() => forgotten.errored?.code).toBe('TX_TIMEOUT');
    await eventually(() => db.snapshot().pool.held).toBe(0);
  });

  test('errors reach the reader', async () => {
    const db = t.open();
    expect(await failure(db.stream('SELECT * FROM missing').toArray())).toMatchObject({ errno: 1146 });
    expect(await failure(db.stream('BEGIN').toArray())).toMatchObject({ code: 'STATEMENT_REFUSED' });
  });

  test("a listener's statements join the stream's transaction", async () => {
    const db = t.open();
    const attempt = withTransaction(async () => {
      const writes = [];
      await new Promise((end) =>
        db
          .stream(numbers(3))
          .on('data', ({ i }) => writes.push(insert(db, i)))
          .on('end', end),
      );
      await Promise.all(writes);
      throw new Error('no');
    });
    expect((await failure(attempt)).message).toBe('no');
    expect(await t.ids()).toEqual([]);
  });

  test.each(['transaction', 'pin'])(
    'past the buffer, a statement inside the loop fails the stream clearly (%s)',
    async (kind) => {
      const db = t.open();
      const loop = async () => {
        for await (const row of db.stream(numbers(150_000))) await db.query('SELECT ?', [row.i]);
      };
      const error = await failure(kind === 'pin' ? db.withConnection(loop) : withTransaction(loop));
      expect(error).toMatchObject({ code: 'STATEMENT_REFUSED', message: expect.stringContaining('100,000 rows') });
    },
  );

  test('leaving the loop early lets the transaction commit', async () => {
    const db = t.open();
    await withTransaction(async () => {
      await insert(db, 1);
      for await (const row of db.stream(numbers(50_000))) if (row) break;
    });
    expect(await t.ids()).toEqual([1]);
  });
});
