import { hostname } from 'node:os';
import { withRequest, withTransaction } from 'txbound';
import { expect, test } from 'vitest';
import { eventually, never, useDatabase } from '../support/database.js';

const t = useDatabase();

async function tagOf(threadId) {
  const [row] = await t.rows(
    `SELECT CONVERT(VARIABLE_VALUE USING utf8mb4) AS tag FROM performance_schema.user_variables_by_thread
     JOIN performance_schema.threads USING (THREAD_ID) WHERE PROCESSLIST_ID = ? AND VARIABLE_NAME = 'app_thread'`,
    [threadId],
  );
  return JSON.parse(row?.tag ?? 'null');
}

const hang = (db, request) =>
  new Promise((resolve) => {
    const work = (tx) => db.execute('SELECT ?', ['private']).then(() => (resolve(tx), never()));
    withRequest(request, () => withTransaction(work, { name: 'checkout' })).catch(() => {});
  });

test('every connection says which service, process and pool it belongs to', async () => {
  const tx = await hang(t.open({ name: 'main' }), {});
  const rows = await t.rows(
    'SELECT ATTR_NAME, ATTR_VALUE FROM performance_schema.session_connect_attrs WHERE PROCESSLIST_ID = ?',
    [tx.threadId],
  );
  expect(Object.fromEntries(rows.map(Object.values))).toMatchObject({
    program_name: 'tests',
    app_pool: 'main',
    app_thread: expect.stringContaining(`${hostname()}:${process.pid}:`),
  });
});

test('a sleeping transaction shows its request', async () => {
  const tx = await hang(t.open({ mode: 'auto' }), { route: 'POST /orders/:id', requestId: 'r-1' });
  expect(await tagOf(tx.threadId)).toEqual({
    tx: tx.id,
    name: 'checkout',
    route: 'POST /orders/:id',
    request_id: 'r-1',
    max_age_ms: 30_000,
  });
});

test('a stale tag never blames the wrong request', async () => {
  const db = t.open({ mode: 'auto', poolSize: 1 });
  const first = () => withTransaction((tx) => db.query('DO 0').then(() => tx.threadId));
  const threadId = await withRequest({ requestId: 'first' }, first);
  await eventually(() => tagOf(threadId)).toBeNull();

  await withRequest({ requestId: 'first' }, first);
  withRequest({ requestId: 'second' }, () => db.query('SELECT SLEEP(20)')).catch(() => {});
  await eventually(async () => (await t.sessions())[0].INFO).toContain("request_id='second'");
  expect(await tagOf(threadId)).toBeNull();
});

test('behind a proxy the tag is a comment, and prepared statements carry none', async () => {
  const proxy = await t.proxy();
  await hang(t.open({ url: proxy.url, mode: 'proxy' }), { requestId: 'r-1' });
  expect(proxy.commands.slice(-3)).toEqual([
    expect.stringMatching(/^\/\*.*request_id='r-1'.*\*\/ START TRANSACTION$/),
    'PREPARE SELECT ?',
    'EXECUTE',
  ]);
  expect(proxy.commands.join()).not.toContain('@app_thread');
});

test.each([
  ['quotes', `', autocommit = 1, @a = '"\\`],
  ['a comment end', '*/ COMMIT /*'],
  ['placeholders', '? ?? :id'],
  ['other scripts', '订单😀\n\0'],
  ['100 kB', '%'.repeat(100_000)],
])('a request id with %s stays text in the tag', async (_, requestId) => {
  const db = t.open({ mode: 'auto', connection: { namedPlaceholders: true } });
  const tx = await hang(db, { route: requestId, requestId });
  const tag = await tagOf(tx.threadId);
  const decoded = decodeURIComponent(tag.request_id);
  expect(decoded).toBe(requestId.slice(0, 53));

  const [rows] = await withRequest({ route: requestId, requestId }, () => db.query('SELECT :id AS id', { id: 7 }));
  expect(rows).toEqual([{ id: 7 }]);
});
