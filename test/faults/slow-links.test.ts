import { withTransaction } from 'txbound';
import { describe, expect, test, vi } from 'vitest';
import { eventually, failure, useDatabase } from '../support/database.js';
import { bump, insert, isRunning, lockRows } from './support.js';

const t = useDatabase();
const thread = async (db) => (await db.query('SELECT CONNECTION_ID() AS id'))[0][0].id;

describe('the pipelining probe', () => {
  test('outlasts one stall of two seconds', async () => {
    const proxy = await t.proxy();
    proxy.inject(/^DO 1$/, { sql: 'DO SLEEP(2)' });
    const db = t.open({ url: proxy.url, mode: 'auto', acquireTimeoutMs: 20_000 });
    await withTransaction(() => insert(db, 1));
    expect(await t.ids()).toEqual([1]);
    expect(proxy.commands).toContain('DO 1');
    expect(proxy.commands.join()).toContain('@app_thread');
    expect(proxy.commands.join()).not.toContain('START TRANSACTION');
    expect(t.eventsOf('pipelining-off')).toEqual([]);
  });

  test('reports a proxy that hangs up on it', async () => {
    const proxy = await t.proxy();
    proxy.refusePipelining = true;
    const db = t.open({ url: proxy.url, mode: 'auto' });
    await withTransaction(() => insert(db, 1));
    expect(await t.ids()).toEqual([1]);
    expect(t.eventsOf('pipelining-off')).toMatchObject([{ message: expect.any(String) }]);
  });
});

describe('with a latency of', () => {
  async function distant(delayMs) {
    const proxy = await t.proxy();
    proxy.delayMs = delayMs;
    const patience = { acquireTimeoutMs: 20_000, connection: { connectTimeout: 20_000 } };
    const db = t.open({ url: proxy.url, poolSize: 1, ...patience });
    return { proxy, db, before: await thread(db) };
  }

  test('150 ms, an abort during a quick statement costs no reconnect', async () => {
    const { proxy, db, before } = await distant(150);
    const abort = new AbortController();
    const attempt = failure(withTransaction(() => insert(db, 1), { signal: abort.signal }));
    await vi.waitFor(() => expect(proxy.commands.join()).toContain('INSERT'), { interval: 2, timeout: 10_000 });
    abort.abort();
    expect((await attempt).code).toBe('TX_ABORTED');
    expect(await thread(db)).toBe(before);
    expect(await t.ids()).toEqual([]);
  });

  test('350 ms, a CALL costs no reconnect', async () => {
    await t.rows('CREATE PROCEDURE add_item() INSERT INTO items (id) VALUES (1)');
    const { db, before } = await distant(350);
    await db.query('CALL add_item()');
    expect(await thread(db)).toBe(before);
    expect(await t.ids()).toEqual([1]);
  });

  test('600 ms, an expired statement is killed', async () => {
    const { proxy, db, before } = await distant(600);
    await lockRows(t, 100);
    expect((await failure(withTransaction(() => bump(db, 100), { maxAgeMs: 1500 }))).code).toBe('TX_TIMEOUT');
    await expect.poll(() => proxy.commands.join(), { timeout: 20_000 }).toMatch(new RegExp(`KILL \\D*${before}\\b`));
    await eventually(() => isRunning(t, /WHERE id = 100/)).toBe(false);
    // Closing waits for the KILL's answer.
    await db.close();
    expect(t.eventsOf('kill-failed')).toEqual([]);
  }, 60_000);
});
