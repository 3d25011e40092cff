import { withTransaction } from 'txbound';
import { errorHandler, transactional } from 'txbound/express';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { eventually, gate, useDatabase } from '../support/database.js';
import { insert, serve, VERSIONS } from './support.js';

const t = useDatabase();
const BUSY = { statusCode: 503, message: 'The service is busy. Try again shortly.' };

describe.each(VERSIONS)('%s', (_, express) => {
  async function answerTo(work, init) {
    const server = await serve(express, (app) => app.get('/', transactional(work)).use(errorHandler()));
    const response = await server.fetch('/', init);
    return { status: response.status, retryAfter: response.headers.get('retry-after'), body: await response.text() };
  }

  function captureStderr() {
    const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => printed.mockRestore());
    return () => printed.mock.calls.flat().join(' ');
  }

  test('an exhausted pool is a 503 that names no holder', async () => {
    const db = t.open({ poolSize: 1, acquireTimeoutMs: 1000 });
    const { opened, open } = gate();
    const holder = withTransaction(() => insert(db, 1).then(() => opened));
    await eventually(() => db.snapshot().holders.length).toBe(1);
    const { status, retryAfter, body } = await answerTo(() => insert(db, 2));
    expect([status, retryAfter, JSON.parse(body)]).toEqual([503, '1', { ...BUSY, code: 'POOL_TIMEOUT' }]);
    open();
    await holder;
  });

  test('a lock timeout is a 503', async () => {
    const db = t.open({ sessionVariables: { innodb_lock_wait_timeout: 1 } });
    const other = await t.connect();
    await other.query('BEGIN');
    await insert(other, 1);
    const { status, retryAfter, body } = await answerTo(() => insert(db, 1));
    expect([status, retryAfter, JSON.parse(body)]).toEqual([503, '1', { ...BUSY, code: 'LOCK_CONFLICT' }]);
  });

  test("MySQL's error is printed, wrapped or not, and the client learns nothing of it", async () => {
    const db = t.open();
    const stderr = captureStderr();
    const query = () => db.query('SELECT secret FROM items');
    const wrapped = () => query().catch((cause) => Promise.reject(new Error(cause.sql, { cause })));
    for (const work of [query, wrapped]) {
      const { status, retryAfter, body } = await answerTo(work, { headers: { 'x-request-id': 'r\x9b1' } });
      expect([status, retryAfter]).toEqual([500, null]);
      expect(JSON.parse(body)).toEqual({ statusCode: 500, code: 'DATABASE_ERROR', message: 'Internal Server Error' });
    }
    expect(stderr()).toContain('Request "r\\u009b1" failed.');
    expect(stderr()).toContain('ER_BAD_FIELD_ERROR');
  });

  test("the application's own errors are passed on", async () => {
    const db = t.open();
    const conflict = (cause) => Promise.reject(Object.assign(new Error('taken', { cause }), { status: 409 }));
    expect((await answerTo(() => insert(db, 1).then(() => insert(db, 1).catch(conflict)))).status).toBe(409);
    expect((await answerTo(() => Promise.reject(new Error('mine')))).body).toContain('Error: mine');
  });
});
