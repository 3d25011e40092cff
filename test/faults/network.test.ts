import { setTimeout as sleep } from 'node:timers/promises';
import { afterCommit, afterRollback, withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { expect, test, vi } from 'vitest';
import { eventually, failure, mode, useDatabase } from '../support/database.js';
import { bump, expectRecovered, insert } from './support.js';

const t = useDatabase();

async function behindProxy(options) {
  const proxy = await t.proxy();
  const db = await t.openWarm({ url: proxy.url, ...options });
  return { proxy, db };
}

test.each(['writes on', 'returns'])(
  'the session is killed while the callback is idle, and it then %s',
  async (next) => {
    const db = t.open({ poolSize: 1 });
    const attempt = withTransaction(async (tx) => {
      await insert(db, 1);
      await t.rows(`KILL ${tx.threadId}`);
      await eventually(() => db.snapshot().pool.held).toBe(0);
      if (next === 'writes on') await insert(db, 2);
    });
    expect((await failure(attempt)).code).toBe('TX_ROLLBACK_ONLY');
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
  },
);

test.each([
  ['is lost', 'lose-reply', [1]],
  ['never comes', 'silence', []],
])('when the reply to COMMIT %s, the outcome is unknown, with no retry and no hook', async (_, fault, ids) => {
  const { proxy, db } = await behindProxy();
  const hook = vi.fn();
  const work = vi.fn(async () => {
    afterCommit(hook);
    afterRollback(hook);
    await insert(db, 1);
  });
  proxy.inject(/^COMMIT/, fault);
  expect((await failure(withTransaction(work, { retries: 3, maxAgeMs: 800 }))).code).toBe('COMMIT_UNKNOWN');
  await expectRecovered(t, db);
  expect(await t.ids()).toEqual(ids);
  expect(work).toHaveBeenCalledOnce();
  expect(hook).not.toHaveBeenCalled();
});

test('a plain write whose reply is lost is unknown, and is not resent', async () => {
  const { proxy, db } = await behindProxy();
  proxy.inject(/INSERT/, 'lose-reply');
  expect((await failure(insert(db, 1))).code).toBe('COMMIT_UNKNOWN');
  expect(proxy.commands.filter((text) => text.includes('INSERT'))).toHaveLength(1);
  await expectRecovered(t, db);
});

test('so is a COMMIT that was written by hand', async () => {
  const { proxy, db } = await behindProxy();
  proxy.inject(/COMMIT$/, 'lose-reply');
  const attempt = db.withConnection(async () => {
    await db.query('BEGIN');
    await insert(db, 1);
    await db.query('COMMIT');
  });
  expect((await failure(attempt)).code).toBe('COMMIT_UNKNOWN');
  expect(await t.ids()).toEqual([1]);
});

test('a network that goes silent in a statement is given up at the limit', async () => {
  const { proxy, db } = await behindProxy({ poolSize: 1 });
  proxy.inject(/VALUES \(2\)/, 'silence');
  const attempt = withTransaction(() => insert(db, 1).then(() => insert(db, 2)), { maxAgeMs: 500 });
  expect((await failure(attempt)).code).toBe('TX_TIMEOUT');
  await expectRecovered(t, db);
  expect(await t.ids()).toEqual([]);
});

test('a network that is silent in the ping and in the connect is given up at the deadline', async () => {
  const { proxy, db } = await behindProxy({ acquireTimeoutMs: 1500, connection: { connectTimeout: 1000 } });
  await sleep(800);
  proxy.silent = true;
  proxy.silenceAll();
  const error = await failure(withTransaction(() => insert(db, 1)));
  expect(error).toMatchObject({ code: 'POOL_TIMEOUT', message: expect.stringContaining('could be opened') });
  proxy.silent = false;
  await eventually(() => db.query('DO 0').then(Boolean, () => false)).toBe(true);
  await expectRecovered(t, db);
});

test.each(['cutAll', 'silenceAll'])('after idle connections meet %s, the next callback runs once', async (fault) => {
  const { proxy, db } = await behindProxy();
  await Promise.all(Array.from({ length: 10 }, () => db.query('DO SLEEP(0.1)')));
  await eventually(() => db.snapshot().pool).toMatchObject({ idle: 10 });
  proxy[fault]();
  await sleep(600);
  const work = vi.fn(() => insert(db, 1));
  await withTransaction(work);
  expect(work).toHaveBeenCalledOnce();
  expect(await t.ids()).toEqual([1]);
});

test.each([
  ['cutAll', mode],
  // In proxy mode, a read on a silent connection cannot be told from a slow one.
  ['silenceAll', 'auto'],
])('after idle connections meet %s, a plain read succeeds, and a plain write runs once', async (fault, readMode) => {
  await t.rows('INSERT INTO items (id) VALUES (1), (2), (3)');
  const afterFault = async (options, work) => {
    const { proxy, db } = await behindProxy(options);
    await Promise.all(Array.from({ length: 3 }, () => db.query('DO SLEEP(0.1)')));
    await sleep(800);
    proxy[fault]();
    return (await work(db))[0];
  };
  const onConnection = (work) => async (db) => {
    const connection = await mysql2Pool(db).promise().getConnection();
    return work(connection).finally(() => connection.release());
  };
  const read = (target) => target.query('SELECT id FROM items WHERE id = 3');
  const write = (id) => (target) => bump(target, id);

  // All at once, each behind its own proxy, so that they share one pause.
  const results = await Promise.all([
    afterFault({ mode: readMode }, read),
    afterFault({ mode: readMode }, onConnection(read)),
    afterFault({}, write(1)),
    afterFault({}, onConnection(write(2))),
  ]);
  expect(results).toMatchObject([[{ id: 3 }], [{ id: 3 }], { affectedRows: 1 }, { affectedRows: 1 }]);
  expect(await t.rows('SELECT n FROM items ORDER BY id')).toEqual([{ n: 1 }, { n: 1 }, { n: 0 }]);
});

test('in proxy mode, a read with no age limit gets past a silent idle connection', async () => {
  const { proxy, db } = await behindProxy({ mode: 'proxy', poolSize: 1, acquireTimeoutMs: 5000 });
  await sleep(800);
  proxy.silenceAll();
  expect((await db.withConnection(() => db.query('SELECT 1 AS n')))[0]).toEqual([{ n: 1 }]);
});

test('a read that is killed on a connection that had been idle does not run again', async () => {
  const { proxy, db } = await behindProxy({ mode: 'proxy', poolSize: 1 });
  await sleep(800);
  const read = failure(db.query('SELECT SLEEP(3)'));
  await sleep(400);
  await t.rows(`KILL ${(await t.sessions()).find(({ INFO }) => INFO?.includes('SLEEP')).ID}`);
  expect((await read).code).toBe('PROTOCOL_CONNECTION_LOST');
  expect(proxy.commands.filter((text) => text.includes('SLEEP'))).toHaveLength(1);
});

test('a proxy that hangs up on pipelining is detected, and gets one command at a time', async () => {
  const proxy = await t.proxy();
  proxy.refusePipelining = true;
  const db = t.open({ url: proxy.url, mode: 'auto' });
  await withTransaction(() => Promise.all([insert(db, 1), insert(db, 2)]));
  expect(await t.ids()).toEqual([1, 2]);
  expect(proxy.commands.join()).toContain('START TRANSACTION');
  expect(proxy.commands.join()).not.toContain('@app_thread');
});
