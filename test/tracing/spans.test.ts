import { api, core, NodeSDK, tracing } from '@opentelemetry/sdk-node';
import { slowDependency, withRequest, withTransaction } from 'txbound';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { failure, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const exporter = new tracing.InMemorySpanExporter();
const sdk = new NodeSDK({
  spanProcessors: [new tracing.SimpleSpanProcessor(exporter)],
  metricReaders: [],
  logRecordProcessors: [],
  autoDetectResources: false,
});
sdk.start();
beforeEach(() => exporter.reset());
afterAll(() => sdk.shutdown());

const inRequest = (requestId, fn) =>
  api.trace
    .getTracer('tests')
    .startActiveSpan(requestId, (span) =>
      withRequest({ route: 'POST /orders', requestId }, fn).finally(() => span.end()),
    );
const spans = () => exporter.getFinishedSpans();
const childrenOf = (parent) => spans().filter((span) => span.parentSpanContext?.spanId === parent.spanContext().spanId);
const named = (name) => spans().find((span) => span.name === name);

test('a transaction has a span, with its borrow, statements and commit beneath, each with the thread id', async () => {
  const db = t.open({ slowMs: Infinity });
  const place = async () => {
    await db.query("INSERT INTO items (id, n) VALUES (?, LENGTH('private'))", [31337]);
    return (await db.execute('SELECT CONNECTION_ID() AS id FROM items'))[0][0].id;
  };
  const threadId = await inRequest('r-1', () => withTransaction(place));

  const [transaction] = childrenOf(named('r-1'));
  expect(transaction.name).toBe('transaction place');
  expect(transaction.attributes).toMatchObject({ 'txbound.request_id': 'r-1', 'txbound.outcome': 'committed' });
  const children = childrenOf(transaction);
  expect(children.map(({ name }) => name)).toEqual(['borrow', 'INSERT items', 'SELECT items', 'COMMIT']);
  for (const { attributes } of [transaction, ...children]) expect(attributes['db.mysql.thread_id']).toBe(threadId);
  expect(children[1].attributes).toMatchObject({
    'db.system.name': 'mysql',
    'db.namespace': t.schema.name,
    'db.query.text': 'INSERT INTO items (id, n) VALUES (?, LENGTH(?))',
    'db.query.summary': 'INSERT items',
    'server.address': new URL(t.schema.url).hostname,
  });
});

test("a failure is recorded by its code, without the values in the server's message", async () => {
  const db = t.open();
  await failure(withTransaction(() => db.query('INSERT INTO items (id) VALUES (3133731), (3133731)')));
  expect(named('INSERT items').attributes).toMatchObject({
    'db.response.status_code': '1062',
    'error.type': 'ER_DUP_ENTRY',
  });
  expect(named('ROLLBACK')).toBeDefined();
  const recorded = spans().map(({ name, attributes, status, events }) => ({ name, attributes, status, events }));
  expect(JSON.stringify(recorded)).not.toContain('3133731');
});

test("work that queued for a connection stays in its own request's trace", async () => {
  const db = t.open({ poolSize: 1 });
  const ids = ['a', 'b', 'c', 'd', 'e'];
  const work = async (id) => {
    await withTransaction(() => db.query(`SELECT 1 AS ${id}`));
    await db.query(`SELECT 1 AS ${id}`);
  };
  await Promise.all(ids.map((id) => inRequest(id, () => work(id))));
  for (const id of ids) {
    const own = spans().filter((span) => span.spanContext().traceId === named(id).spanContext().traceId);
    expect(own.flatMap(({ attributes }) => attributes['db.query.text'] ?? [])).toEqual(
      Array(2).fill(`SELECT ? AS ${id}`),
    );
  }
});

test("an exporter's own HTTP never trips the guard", async () => {
  const db = t.open();
  const proxy = await t.proxy();
  await proxy.stop();
  const send = () => fetch(`http://127.0.0.1:${new URL(proxy.url).port}`).catch(() => {});
  await withTransaction(async () => {
    await db.query('DO 0');
    await api.context.with(core.suppressTracing(api.context.active()), send);
    expect(t.eventsOf('outbound-http')).toEqual([]);
    await send();
  });
  expect(t.eventsOf('outbound-http')).toHaveLength(1);
});

test.each([
  ['update ignore items set n = 1', 'UPDATE items'],
  ['insert items (id) values (1) on duplicate key update n = 1', 'INSERT items'],
  ['INSERT IGNORE INTO `items` (id) VALUES (1)', 'INSERT items'],
  ['select extract(year from now()) from information_schema.engines', 'SELECT information_schema.engines'],
  ['select count(*) from (select id from items) counted', 'SELECT items'],
  ['drop table if exists missing', 'DROP missing'],
])('%s is named %s', async (sql, name) => {
  await t.open().query(sql);
  expect(spans().map((span) => span.name)).toContain(name);
});

test("a hung transaction's spans name the line of the slow call", async () => {
  const db = await t.openWarm({ slowMs: 100 });
  const charge = slowDependency('payments', never, { mode: 'warn' });
  const pay = () => charge();
  await failure(withTransaction(() => db.query('DO 0').then(pay), { name: 'place', maxAgeMs: 500 }));
  await expect.poll(() => named('transaction place')).toBeDefined();
  for (const name of ['slow', 'transaction place']) {
    expect(named(name).attributes['txbound.awaiting_at']).toMatch(/^pay .*spans\.test\.ts/);
  }
});
