import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startJaeger } from '@txbound/servers';
import { withRequest, withTransaction } from 'txbound';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { startTracing } from '../../examples/dist/shared/tracing.js';
import { gate, useOwnServer } from '../support/database.js';
import { findTrace } from '../support/jaeger.js';

const t = useOwnServer();
const service = `orders-${process.pid}`;
const WHO_HOLDS_IT = readFileSync('docs/who-holds-it.sql', 'utf8');
// InnoDB's background work has transactions too, with the thread id 0.
const WRITERS = `SELECT trx_mysql_thread_id AS thread FROM information_schema.innodb_trx
  WHERE trx_mysql_thread_id <> 0 AND trx_rows_modified > 0`;

let jaeger;
let stopTracing;
beforeAll(async () => {
  jaeger = await startJaeger();
  if (!jaeger) throw new Error('This test needs Jaeger: install micromamba, or set OTEL_EXPORTER_OTLP_ENDPOINT.');
  stopTracing = startTracing(service, jaeger.collector);
});
afterAll(async () => {
  await stopTracing?.();
  await jaeger?.stop();
});

test.each(['query', 'execute'])(
  'a thread id from innodb_trx leads to its hanging request, by SQL alone and through Jaeger (%s)',
  async (method) => {
    const db = t.open({ service, mode: 'auto', slowMs: 100 });
    const payment = gate();
    const checkout = () => db[method]('INSERT INTO items (id) VALUES (?)', [1]).then(() => payment.opened);
    const work = withRequest({ route: 'POST /checkout', requestId: `r-${method}` }, () => withTransaction(checkout));
    // Lets innodb_trx forget the previous case.
    await sleep(150);

    const { thread } = await vi.waitUntil(async () => (await t.rows(WRITERS))[0], { interval: 200, timeout: 10_000 });
    const owner = (await t.rows(WHO_HOLDS_IT)).find((row) => row.thread === thread);
    expect(owner).toMatchObject({ service, route: 'POST /checkout', request: `r-${method}` });

    const hasReport = (spans) => spans.some(({ name }) => name === 'slow');
    const spans = await findTrace(jaeger.url, service, { 'db.mysql.thread_id': String(thread) }, hasReport);
    expect(spans.find(({ name }) => name === 'slow')).toMatchObject({
      traceId: owner.trace,
      tags: {
        'txbound.request_id': `r-${method}`,
        'txbound.call_site': expect.stringContaining('thread-to-request.test.ts'),
      },
    });
    expect(await t.ids()).toEqual([]);
    payment.open();
    await work;
  },
);

test('the README shows that SELECT', () => {
  expect(readFileSync('README.md', 'utf8')).toContain(WHO_HOLDS_IT);
});
