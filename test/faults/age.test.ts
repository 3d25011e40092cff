import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterCommit, afterRollback, withRequest, withTransaction } from 'txbound';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, failure, mode, never, useDatabase } from '../support/database.js';
import { bump, expectRecovered, insert, isRunning, lockRows } from './support.js';

const t = useDatabase();

test('a callback that never settles is rejected at its limit, and its locks and slot come free', async () => {
  const db = await t.openWarm({ poolSize: 1, maxAgeMs: 1000 });
  let signal;
  const error = await failure(
    withTransaction(async function stuck(tx) {
      signal = tx.signal;
      await insert(db, 1);
      await never();
    }),
  );
  expect(error.code).toBe('TX_TIMEOUT');
  expect(error.message).toMatch(/"stuck".*age\.test\.ts.*1000 ms.*application code.*INSERT INTO items/);
  expect(signal.reason).toBe(error);
  await expectRecovered(t, db);
  expect(await t.ids()).toEqual([]);
  expect(t.eventsOf('timeout')).toHaveLength(1);
});

test.each([
  ['a long UPDATE', 'UPDATE items SET n = SLEEP(60) WHERE id = 1'],
  ['a lock wait', 'UPDATE items SET n = 1 WHERE id = 2'],
])('a limit that falls in %s takes the statement off the server', async (_, sql) => {
  const db = await t.openWarm({ poolSize: 1 });
  const rival = await lockRows(t, 2);
  const attempt = withTransaction(
    async () => {
      await insert(db, 1);
      await db.query(sql);
    },
    { maxAgeMs: 500 },
  );
  expect((await failure(attempt)).code).toBe('TX_TIMEOUT');
  await eventually(() => isRunning(t, /UPDATE items/)).toBe(false);
  await rival.query('ROLLBACK');
  await expectRecovered(t, db);
  expect(await t.ids()).toEqual([2]);
});

test('a plain statement has the same bound: a read times out, and a write is unknown', async () => {
  const db = await t.openWarm({ maxAgeMs: 400 });
  const rival = await lockRows(t, 1);
  expect((await failure(db.query('SELECT SLEEP(60)'))).code).toBe('TX_TIMEOUT');
  await db.query({ sql: 'DO 0', maxAgeMs: 20_000 });
  expect(await failure(bump(db, 1))).toMatchObject({ code: 'COMMIT_UNKNOWN', cause: { code: 'TX_TIMEOUT' } });
  await eventually(() => isRunning(t, /SLEEP|UPDATE/)).toBe(false);
  await rival.query('ROLLBACK');
  expect(await t.rows('SELECT n FROM items')).toEqual([{ n: 0 }]);
  await expectRecovered(t, db);
});

test('age counts from entering the scope, not from the first statement', async () => {
  const db = await t.openWarm({ maxAgeMs: 50 });
  const attempt = withTransaction(async () => {
    await sleep(100);
    await insert(db, 1);
  });
  expect((await failure(attempt)).code).toBe('TX_TIMEOUT');
  expect(await t.ids()).toEqual([]);
});

test("a transaction's own limit replaces the database's, on the server too", async () => {
  const db = await t.openWarm({ maxAgeMs: 100 });
  await withTransaction(
    async () => {
      await insert(db, 1);
      await sleep(2300);
      await insert(db, 2);
    },
    { maxAgeMs: Infinity },
  );
  expect(await t.ids()).toEqual([1, 2]);
});

test('a callback that blocks the event loop past its limit does not commit', async () => {
  const db = await t.openWarm();
  const attempt = withTransaction(
    async () => {
      await insert(db, 1);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 350);
    },
    { maxAgeMs: 300 },
  );
  expect((await failure(attempt)).code).toBe('TX_TIMEOUT');
  await expectRecovered(t, db);
  expect(await t.ids()).toEqual([]);
});

test.each([
  ['expiry', () => ({ maxAgeMs: 600 })],
  ['an abort', () => ({ signal: AbortSignal.timeout(600) })],
])('%s during COMMIT does not turn a commit into a rejection', async (_, options) => {
  const proxy = await t.proxy();
  const db = await t.openWarm({ url: proxy.url });
  const hooks = [];
  const startedAt = Date.now();
  await withTransaction(async () => {
    await insert(db, 1);
    afterCommit(() => hooks.push('commit'));
    afterRollback(() => hooks.push('rollback'));
    proxy.delayMs = 650 - (Date.now() - startedAt);
  }, options());
  expect(await t.ids()).toEqual([1]);
  expect(hooks).toEqual(['commit']);
});

test('a frozen process loses its locks soon after the limit', async () => {
  const program = `
    const { createDatabase, withTransaction } = require('txbound');
    const db = createDatabase({ url: process.argv[1], mode: '${mode}', maxAgeMs: 2000 });
    withTransaction(async () => {
      await db.query('UPDATE items SET n = 1');
      require('node:fs').writeSync(1, 'locked');
      process.kill(process.pid, 'SIGSTOP');
    });`;
  await t.rows('INSERT INTO items (id) VALUES (1)');
  const child = spawn(process.execPath, ['-e', program, t.schema.url]);
  onTestFinished(() => void child.kill('SIGKILL'));
  await once(child.stdout, 'data');
  expect(await t.locked()).toBe(true);
  await eventually(t.locked).toBe(false);
  expect(await t.rows('SELECT n FROM items')).toEqual([{ n: 0 }]);
});

test("the server's limit costs no healthy idle connection", async () => {
  const db = await t.openWarm({ poolSize: 1, maxAgeMs: 1000 });
  const threadId = () => withTransaction((tx) => db.query('DO 0').then(() => tx.threadId));
  const first = await threadId();
  await sleep(2600);
  expect(await threadId()).toBe(first);
});

test('after slowMs a transaction reports itself once, without its values', async () => {
  const db = await t.openWarm({ slowMs: 50 });
  await withRequest({ route: 'POST /orders', requestId: 'r-1' }, () =>
    withTransaction(async function place() {
      await db.query('INSERT INTO items (id, n) VALUES (1414213562, ?)', [1732050807]);
      await eventually(() => t.events).not.toEqual([]);
      await sleep(150);
    }),
  );
  expect(t.events).toMatchObject([
    {
      type: 'slow',
      holder: {
        name: 'place',
        route: 'POST /orders',
        requestId: 'r-1',
        callSite: expect.stringContaining('age.test.ts'),
        lastStatement: 'INSERT INTO items (id, n) VALUES (?, ?)',
      },
    },
  ]);
  expect(JSON.stringify([t.events, db.snapshot()])).not.toMatch(/1414213562|1732050807/);
});
