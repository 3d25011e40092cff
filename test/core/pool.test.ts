import { setTimeout as sleep } from 'node:timers/promises';
import { withRequest, withTransaction } from 'txbound';
import { expect, test } from 'vitest';
import { eventually, failure, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const threadOf = async (db) => (await db.query('SELECT CONNECTION_ID() AS id'))[0][0].id;
const hang = (db, route) =>
  withRequest({ route, requestId: 'r-1' }, () =>
    withTransaction(() => db.query("SELECT 'private'").then(never), { name: 'checkout' }).catch(() => {}),
  );

test('POOL_TIMEOUT names the holders, grouped, with age, thread id and call site', async () => {
  const db = t.open({ poolSize: 2, acquireTimeoutMs: 1000 });
  for (let count = 0; count < 2; count++) hang(db, 'POST /orders');
  await eventually(() => db.snapshot().pool.held).toBe(2);
  const { code, message } = await failure(db.query('SELECT 1'));
  expect(code).toBe('POOL_TIMEOUT');
  expect(message).toMatch(/2 x transaction "checkout" on "POST \/orders", oldest \d+ ms.*pool\.test\.ts:\d+/);
  for (const { ID } of await t.sessions()) expect(message).toMatch(new RegExp(`thread .*\\b${ID}\\b`));
});

test('a full queue turns away the newest waiter of the longest line', async () => {
  const db = t.open({ poolSize: 1, maxWaiting: 2 });
  hang(db, 'sick');
  await eventually(() => db.snapshot().pool.held).toBe(1);
  const wait = (route) => failure(withRequest({ route }, () => db.query('SELECT 1')));
  const [, newest] = [wait('sick'), wait('sick'), wait('healthy')];
  expect((await newest).code).toBe('POOL_QUEUE_FULL');
  expect(db.snapshot().waiters).toMatchObject([
    { route: 'sick', count: 1 },
    { route: 'healthy', count: 1 },
  ]);
});

test('the snapshot describes holders and routes, as plain JSON with no values', async () => {
  const db = t.open({ name: 'main' });
  await withRequest({ route: 'GET /report' }, () => db.query('SELECT SLEEP(0.05)'));
  hang(db, 'POST /orders');
  await eventually(() => db.snapshot().holders[0]?.awaiting).toBe('application code');
  const snapshot = JSON.parse(JSON.stringify(db.snapshot()));
  expect(snapshot).toMatchObject({
    service: 'tests',
    name: 'main',
    holders: [{ kind: 'transaction', name: 'checkout', requestId: 'r-1', statementCount: 1, maxAgeMs: 30_000 }],
  });
  expect(snapshot.routes[0]).toMatchObject({
    route: 'GET /report',
    borrows: 1,
    slowestStatements: [{ statement: 'SELECT SLEEP(?)' }],
  });
  expect((await t.sessions()).map((row) => row.ID)).toContain(snapshot.holders[0].threadId);
  expect(JSON.stringify(snapshot)).not.toContain('private');
});

test('the books stay bounded however many routes there are', async () => {
  const db = t.open();
  for (let route = 0; route < 300; route++) await withRequest({ route: `/${route}` }, () => db.query('DO 0'));
  const { routes } = db.snapshot();
  expect(routes).toHaveLength(201);
  expect(routes.find(({ route }) => route === '(other)').borrows).toBe(100);
});

test('a connection is retired at its lifetime, but never under its borrower', async () => {
  const db = t.open({ poolSize: 1, connectionLifetimeMs: 300 });
  const [first, last] = await withTransaction(async () => [
    await threadOf(db),
    await sleep(400).then(() => threadOf(db)),
  ]);
  expect(last).toBe(first);
  expect(await threadOf(db)).not.toBe(first);
});

test('an idle pool shrinks to minIdle, and replaces what it loses', async () => {
  const db = t.open({ minIdle: 2, idleTimeoutMs: 300 });
  await Promise.all(Array.from({ length: 6 }, () => db.query('DO SLEEP(0.2)')));
  await eventually(t.sessions).toHaveLength(2);
  const [{ ID }] = await t.sessions();
  await t.rows(`KILL ${ID}`);
  await eventually(async () => (await t.sessions()).filter((row) => row.ID !== ID)).toHaveLength(2);
});

test('a connection function is asked for each new connection', async () => {
  const passwords = [new URL(t.schema.url).password, 'expired', new URL(t.schema.url).password];
  const db = t.open({ poolSize: 1, connection: async () => ({ password: passwords.shift() }) });
  await t.rows(`KILL ${await threadOf(db)}`);
  await eventually(() => db.snapshot().pool.idle).toBe(0);
  expect((await failure(db.query('DO 0'))).errno).toBe(1045);
  await db.query('DO 0');
  expect(passwords).toEqual([]);
});

test('prepared statements are bounded on each connection, and work after a reset', async () => {
  const db = t.open({ poolSize: 1 });
  await withTransaction(() => Promise.all(Array.from({ length: 300 }, (_, n) => db.execute(`SELECT ? + ${n}`, [1]))));
  const [rows] = await db.query("SHOW SESSION STATUS WHERE Variable_name IN ('Com_stmt_close', 'Com_stmt_prepare')");
  expect(rows[1].Value - rows[0].Value).toBe(100);
  await db.withConnection(() => db.query('SET @dirty = 1'));
  expect((await db.execute('SELECT ? + 299', [1]))[0]).toHaveLength(1);
});

test('a clean session is not reset', async () => {
  const proxy = await t.proxy();
  const db = t.open({ url: proxy.url, poolSize: 1 });
  for (let id = 0; id < 3; id++) {
    await withTransaction(() => db.execute('INSERT INTO items (id) VALUES (?)', [id]), { isolation: 'serializable' });
    await withTransaction(() => db.query('SELECT * FROM items'), { readOnly: true });
    await db.query('SELECT * FROM items');
  }
  expect(proxy.commands).not.toContain('RESET');
});

test('await using closes the database', async () => {
  const db = t.open();
  await db.query('DO 0');
  await db[Symbol.asyncDispose]();
  await eventually(t.sessions).toEqual([]);
  expect((await failure(db.query('DO 0'))).code).toBe('POOL_CLOSED');
});
