import { readFileSync } from 'node:fs';
import { api, metrics } from '@opentelemetry/sdk-node';
import { slowDependency, withRequest, withTransaction } from 'txbound';
import { expect, test } from 'vitest';
import { eventually, failure, never, useDatabase } from '../support/database.js';

const t = useDatabase();

class Reader extends metrics.MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

test('metrics follow the database conventions, from an SDK that starts after the database', async () => {
  const db = t.open({ name: 'main', poolSize: 1, acquireTimeoutMs: 1000 });
  const reader = new Reader();
  api.metrics.setGlobalMeterProvider(new metrics.MeterProvider({ readers: [reader] }));

  await withRequest({ route: 'private', requestId: 'private' }, async () => {
    await withTransaction(() => db.query('SELECT 1 AS private'), { name: 'private' });
    await failure(withTransaction(() => db.query('DO 0').then(slowDependency('payments', () => {}))));
    await failure(withTransaction(() => db.query('DO 0').then(never), { maxAgeMs: 1000 }));
    withTransaction(() => db.query('DO 0').then(never)).catch(() => {});
    await eventually(() => db.snapshot().holders[0]?.maxAgeMs).toBe(30_000);
    await failure(db.query('DO 0'));
    db.query('DO 0').catch(() => {});
  });

  const all = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
  const points = (name) => all.find(({ descriptor }) => descriptor.name === name).dataPoints;
  const values = (name, label = 'db.client.connection.pool.name') =>
    Object.fromEntries(points(name).map(({ attributes, value }) => [attributes[label], value.count ?? value]));

  expect(values('db.client.connection.count', 'db.client.connection.state')).toEqual({ used: 1, idle: 0 });
  expect(values('db.client.operation.duration', 'db.operation.name')).toEqual({ SELECT: 1, DO: 3 });
  expect(values('txbound.transaction.duration', 'txbound.outcome')).toEqual({ committed: 1, 'rolled back': 2 });
  expect(values('txbound.guard.refusals', 'txbound.dependency')).toEqual({ payments: 1 });
  expect(values('txbound.pool.held_back', 'txbound.dependency')).toEqual({ 'application code': 1 });
  expect(values('txbound.timeouts')).toEqual({ main: 1 });
  expect(values('txbound.transaction.oldest_age').main).toBeGreaterThan(0.9);
  const connection = { max: 1, pending_requests: 1, timeouts: 1, create_time: 1, wait_time: 4, use_time: 3 };
  for (const [name, main] of Object.entries(connection)) {
    expect(values(`db.client.connection.${name}`), name).toEqual({ main });
  }
  expect(JSON.stringify(all)).not.toContain('private');

  const emitted = all.flatMap(({ descriptor, dataPoints }) => [
    descriptor.name,
    ...Object.keys(dataPoints[0].attributes),
  ]);
  const alertedOn = readFileSync('prometheus/alerts.yml', 'utf8').match(
    /\b(?:db_client|txbound)_\w+?(?=(?:_total)?\b)/g,
  );
  expect(emitted.map((name) => name.replaceAll('.', '_'))).toEqual(expect.arrayContaining(alertedOn));
});

test('two pools of one name keep their own gauges, and a closed one frees the name', async () => {
  const reader = new Reader();
  api.metrics.disable();
  api.metrics.setGlobalMeterProvider(new metrics.MeterProvider({ readers: [reader] }));
  await t.open({ poolSize: 1 }).close();
  t.open({ poolSize: 2 });
  t.open({ poolSize: 3 });
  const all = (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
  const { dataPoints } = all.find(({ descriptor }) => descriptor.name === 'db.client.connection.max');
  expect(dataPoints.map(({ attributes, value }) => [...Object.values(attributes), value])).toEqual([
    ['default', 2],
    ['default-2', 3],
  ]);
});
