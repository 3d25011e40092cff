import { startOwnMysql } from '@txbound/servers';
import mysql from 'mysql2/promise';
import { withTransaction } from 'txbound';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, failure, useOwnServer } from '../support/database.js';
import { bump, expectRecovered, insert, lockRows, running } from './support.js';

const t = useOwnServer({ flags: ['--innodb-rollback-on-timeout'] });

async function setGlobal(name, value) {
  const [{ before }] = await t.rows(`SELECT @@GLOBAL.${name} AS \`before\``);
  const restore = () => t.rows(`SET GLOBAL ${name} = ?`, [before]);
  onTestFinished(restore);
  await t.rows(`SET GLOBAL ${name} = ?`, [value]);
  return restore;
}

const threadIds = async () => (await t.sessions()).map((row) => row.ID);

test('when the server turns read-only, its connections are replaced', async () => {
  const db = t.open({ poolSize: 3 });
  await Promise.all([1, 2, 3].map(() => db.query('DO SLEEP(0.1)')));
  await eventually(() => db.snapshot().pool.idle).toBe(3);
  const before = await threadIds();
  const restore = await setGlobal('read_only', 1);
  expect((await failure(withTransaction(() => insert(db, 1)))).errno).toBe(1290);
  await eventually(async () => (await threadIds()).filter((id) => before.includes(id))).toEqual([]);
  expect(t.eventsOf('failover')).toHaveLength(1);
  await restore();
  await expectRecovered(t, db);
});

test('error 1836 also counts as a failover', async () => {
  const proxy = await t.proxy();
  const db = await t.openWarm({ url: proxy.url });
  proxy.inject(/INSERT/, { errno: 1836 });
  expect((await failure(insert(db, 1))).errno).toBe(1836);
  await eventually(threadIds).toEqual([]);
  await expectRecovered(t, db);
});

test('"Too many connections" gives a clear error and backed-off reconnects, and then passes', async () => {
  const db = t.open({ acquireTimeoutMs: 2000, connectionLifetimeMs: 200 });
  await db.query('DO 0');
  await eventually(threadIds).toEqual([]);
  for (let count = 0; count < 10; count++) await t.connect();
  const restore = await setGlobal('max_connections', 10);
  const errors = await Promise.all(Array.from({ length: 50 }, () => failure(db.query('DO 0'))));
  expect(errors[0]).toMatchObject({ code: 'POOL_TIMEOUT', message: expect.stringContaining('Too many connections') });
  expect(t.eventsOf('connect-failed').length).toBeLessThan(20);
  await restore();
  await expectRecovered(t, db);
});

test('with innodb_rollback_on_timeout, nothing commits after a caught lock timeout', async () => {
  const db = t.open({ sessionVariables: { innodb_lock_wait_timeout: 1 } });
  await lockRows(t, 100);
  const attempt = withTransaction(async () => {
    await insert(db, 1);
    await bump(db, 100).catch(() => {});
    await insert(db, 2);
  });
  expect((await failure(attempt)).cause.errno).toBe(1205);
  expect(await t.ids()).toEqual([100]);
});

test.each([
  ['autocommit', 0],
  ['completion_type', 'CHAIN'],
])("a server's own default of %s = %s changes nothing", async (name, value) => {
  await setGlobal(name, value);
  const db = t.open({ poolSize: 1 });
  await withTransaction(() => insert(db, 1));
  await insert(db, 2);
  await db.withConnection(() => db.query('SET @dirty = 1'));
  await insert(db, 3);
  expect(await t.ids()).toEqual([1, 2, 3]);
});

test("connections are retired before the server's wait_timeout", async () => {
  await setGlobal('wait_timeout', 2);
  const aborted = async () => (await t.rows("SHOW GLOBAL STATUS LIKE 'Aborted_clients'"))[0].Value;
  const db = t.open();
  await eventually(threadIds).toEqual([]);
  const before = await aborted();
  await db.query('DO 0');
  await eventually(threadIds).toEqual([]);
  expect(await aborted()).toBe(before);
});

test('no KILL is sent when the side connection reaches a different server', async () => {
  const other = await startOwnMysql();
  onTestFinished(other.stop);
  const proxy = await t.proxy();
  const db = t.open({ url: Object.assign(new URL(proxy.url), { username: 'root', password: '', pathname: '' }).href });
  const abort = new AbortController();
  const attempt = failure(withTransaction(() => db.query('SELECT SLEEP(4)'), { signal: abort.signal }));
  await eventually(() => proxy.commands.join()).toContain('SLEEP');
  proxy.targetPort = Number(new URL(other.url).port);
  abort.abort();
  expect((await attempt).code).toBe('TX_ABORTED');
  await eventually(() => t.eventsOf('kill-failed')).toMatchObject([
    { message: expect.stringMatching(/another server/) },
  ]);
  expect(proxy.commands.join()).not.toContain('KILL');
}, 120_000);

test('a restart gives clear errors meanwhile, and recovery with no restart of the service', async () => {
  const db = t.open({ acquireTimeoutMs: 2000 });
  const caught = failure(withTransaction(() => insert(db, 1).then(() => db.query('SELECT SLEEP(60)'))));
  await running(t, /SLEEP/);
  t.judge.on('error', () => {});
  await t.restart(async () => {
    expect((await caught).code).toBe('PROTOCOL_CONNECTION_LOST');
    const error = await failure(db.query('SELECT 1'));
    expect(error).toMatchObject({ code: 'POOL_TIMEOUT', cause: { code: 'ECONNREFUSED' } });
    expect(error.message).toMatch(/No connection to MySQL at 127\.0\.0\.1/);
  });
  t.judge = await mysql.createConnection(t.schema.adminUrl);
  await expectRecovered(t, db);
  expect(await t.ids()).toEqual([]);
}, 120_000);

test('what init_connect sets outlives a borrower that changes the session', async () => {
  await setGlobal('init_connect', "SET time_zone = '+09:00'");
  const db = t.open({ poolSize: 1 });
  await db.withConnection(() => db.query("SET time_zone = '+01:00'"));
  expect((await db.query('SELECT @@time_zone AS zone'))[0]).toEqual([{ zone: '+09:00' }]);
});

test('a reset does not pick up a default of autocommit = 0 that came after the connect', async () => {
  const db = await t.openWarm({ poolSize: 1 });
  const restore = await setGlobal('autocommit', 0);
  await db.withConnection(() => db.query('SET @dirty = 1'));
  await insert(db, 1);
  await restore();
  expect(await t.ids()).toEqual([1]);
});

test('a server that stays read-only has the pool replaced once a second at most', async () => {
  const db = await t.openWarm();
  await setGlobal('read_only', 1);
  const startedAt = performance.now();
  for (let id = 0; id < 10; id++) expect((await failure(insert(db, id))).errno).toBe(1290);
  expect(t.eventsOf('failover').length).toBeLessThanOrEqual(1 + (performance.now() - startedAt) / 1000);
});

test("a locked account gets the server's own error, in a pool that has worked", async () => {
  const db = await t.openWarm({ poolSize: 1 });
  const [[{ account }]] = await db.query('SELECT CURRENT_USER() AS account');
  const setLock = (state) => t.rows(`ALTER USER ?@? ACCOUNT ${state}`, account.split('@'));
  onTestFinished(() => setLock('UNLOCK'));
  await setLock('LOCK');
  await db.withConnection(() => db.query('USE information_schema'));
  expect((await failure(db.query('DO 0'))).sqlMessage).toMatch(/locked/);
});
