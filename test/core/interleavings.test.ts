import { setTimeout as sleep } from 'node:timers/promises';
import { afterRollback, withTransaction } from 'txbound';
import { expect, test } from 'vitest';
import { insert } from '../faults/support.js';
import { eventually, failure, gate, never, useDatabase } from '../support/database.js';

const t = useDatabase();

test("a savepoint that rolls back over its parent's row lock dooms the transaction", async () => {
  const db = t.open();
  await t.rows('INSERT INTO items (id) VALUES (1), (2)');
  const attempt = withTransaction(() =>
    Promise.all([
      withTransaction(() => insert(db, 2), { propagation: 'nested' }).catch(() => {}),
      db.query('SELECT n FROM items WHERE id = 1 FOR UPDATE'),
    ]),
  );
  expect((await failure(attempt)).code).toBe('TX_ROLLBACK_ONLY');
});

test("a pin's own autocommit = 0 is not undone by a transaction", async () => {
  const db = t.open();
  await db.withConnection(async () => {
    await db.query('SET autocommit = 0');
    expect((await failure(withTransaction(() => insert(db, 1)))).code).toBe('TX_PROPAGATION');
    await insert(db, 2);
    await db.query('ROLLBACK');
  });
  expect(await t.ids()).toEqual([]);
});

test('close() waits for an afterRollback hook, which may use the database', async () => {
  const db = t.open();
  const [started, go] = [gate(), gate()];
  let finished = false;
  const work = failure(
    withTransaction(async () => {
      await insert(db, 1);
      afterRollback(async () => {
        await sleep(100);
        await insert(db, 2);
        finished = true;
      });
      started.open();
      await go.opened;
      throw new Error('no');
    }),
  );
  await started.opened;
  const closing = db.close({ graceMs: 5000 });
  go.open();
  await Promise.all([work, closing]);
  expect(finished).toBe(true);
});

test('a stream left unread in withConnection does not keep the slot for ever', async () => {
  const db = t.open();
  await t.rows('INSERT INTO items (id) VALUES ?', [Array.from({ length: 100 }, (_, id) => [id])]);
  await failure(
    db.withConnection(async () => {
      db.stream('SELECT * FROM items');
      throw new Error('could not open the output file');
    }),
  );
  await eventually(() => db.snapshot().pool.held).toBe(0);
});

test('a reused row object or batch is taken when the statement is issued', async () => {
  const db = t.open();
  await withTransaction(() => {
    const batch = [];
    const sent = [];
    for (const id of [1, 2, 3]) {
      batch.length = 0;
      batch.push([id]);
      sent.push(db.query('INSERT IGNORE INTO items (id) VALUES ?', [batch]));
    }
    return Promise.all(sent);
  });
  expect(await t.ids()).toEqual([1, 2, 3]);
});

test('a late statement leaves no timer behind', async () => {
  const db = t.open();
  const go = gate();
  let late;
  await withTransaction(() => void (late = failure(go.opened.then(() => db.query('SELECT 1')))));
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  const before = timers();
  go.open();
  expect((await late).code).toBe('TX_CLOSED');
  expect(timers()).toBe(before);
});

test('a streamed CALL in a transaction has back-pressure', async () => {
  const db = t.open();
  await t.rows('INSERT INTO items (id) VALUES ?', [Array.from({ length: 1000 }, (_, id) => [id])]);
  await t.rows('CREATE PROCEDURE every_item() SELECT * FROM items');
  const buffered = await withTransaction(async () => {
    const rows = db.stream('CALL every_item()');
    await sleep(500);
    const length = rows.readableLength;
    await rows.toArray();
    return length;
  });
  expect(buffered).toBeLessThan(100);
});

test('withConnection does not resolve after its session, and its named lock, were lost', async () => {
  const db = t.open();
  const attempt = db.withConnection(async () => {
    const [[{ id }]] = await db.query('SELECT CONNECTION_ID() AS id, GET_LOCK(DATABASE(), 0)');
    await t.rows(`KILL ${id}`);
    await eventually(t.sessions).toEqual([]);
    await sleep(100);
  });
  expect((await failure(attempt)).fatal).toBe(true);
});

test("an abort listener's statement never joins another transaction", async () => {
  const db = t.open();
  const controller = new AbortController();
  const started = gate();
  let recorded;
  const job = failure(
    withTransaction(
      async (tx) => {
        tx.signal.addEventListener('abort', () => (recorded = failure(insert(db, 7))));
        started.open();
        await never();
      },
      { signal: controller.signal },
    ),
  );
  await started.opened;
  await withTransaction(async () => {
    await insert(db, 1);
    controller.abort();
  });
  expect([(await job).code, (await recorded).code]).toEqual(['TX_ABORTED', 'TX_CLOSED']);
  expect(await t.ids()).toEqual([1]);
});
