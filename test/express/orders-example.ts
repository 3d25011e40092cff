import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import mysql from 'mysql2/promise';
import { afterAll, beforeAll, expect, inject, test, vi } from 'vitest';
import { eventually } from '../support/database.js';
import { findTrace } from '../support/jaeger.js';

/** Runs an orders example as its start script does, and tests what both examples do. */
export function testOrdersExample(name, transactionName) {
  const example = { url: undefined };
  let child;
  let exited;
  let judge;
  let output = '';
  const printed = (label) => output.match(new RegExp(`^${label}: +(\\S+)\n`, 'm'))[1];

  beforeAll(async () => {
    const main = fileURLToPath(new URL(`../../examples/dist/${name}/main.js`, import.meta.url));
    child = spawn(process.execPath, [main], { env: { ...process.env, MYSQL_URL: inject('mysql').url, PORT: '0' } });
    exited = once(child, 'close');
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
    await vi.waitUntil(() => output.includes('Ctrl+C') || child.exitCode !== null, { timeout: 100_000, interval: 200 });
    expect(output).toContain('Ctrl+C');
    example.url = printed('Service');
    judge = await mysql.createConnection(inject('mysql').url);
    await judge.query('USE ??', [printed('Schema')]);
  });

  afterAll(async () => {
    await judge?.end();
    child.kill('SIGTERM');
    expect(await exited, output).toEqual([0, null]);
  });

  example.order = (body, headers) =>
    fetch(`${example.url}/orders`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
    });

  test('orders that race for the stock commit whole or not at all, and only those are confirmed', async () => {
    const responses = await Promise.all(Array.from({ length: 8 }, () => example.order({ sku: 'teapot', quantity: 1 })));
    expect(responses.map(({ status }) => status).sort()).toEqual([201, 201, 201, 409, 409, 409, 409, 409]);

    const [orders] = await judge.query('SELECT * FROM orders ORDER BY id');
    expect(orders).toHaveLength(3);
    expect((await judge.query("SELECT stock FROM products WHERE sku = 'teapot'"))[0]).toEqual([{ stock: 0 }]);
    await eventually(() =>
      output
        .match(/(?<=Confirmed order )\d+/g)
        ?.map(Number)
        .sort(),
    ).toEqual(orders.map(({ id }) => id));
    expect(await (await fetch(`${example.url}/orders/${orders[0].id}`)).json()).toEqual(orders[0]);
  });

  test('a bad order is a 400, and a missing one a 404', async () => {
    expect((await example.order({ sku: 'kettle', quantity: -1 })).status).toBe(400);
    expect((await fetch(`${example.url}/orders/999`)).status).toBe(404);
  });

  test('in Jaeger the HTTP span is the parent of the transaction, which carries the thread id', async () => {
    const requestId = `${name}-${printed('Schema')}`;
    expect((await example.order({ sku: 'kettle', quantity: 1 }, { 'x-request-id': requestId })).status).toBe(201);
    const isHttp = ({ tags }) => tags['span.kind'] === 'server';
    const isTransaction = (span) => span.name === `transaction ${transactionName}`;
    // Jaeger stores the spans of a batch in any order.
    const hasBoth = (found) => found.some(isHttp) && found.some(isTransaction);
    expect(printed('Jaeger'), output).not.toBe('none');
    const spans = await findTrace(printed('Jaeger'), name, { 'txbound.request_id': requestId }, hasBoth);

    const transaction = spans.find(isTransaction);
    expect(transaction.parentId).toBe(spans.find(isHttp).id);
    expect(transaction.tags).toMatchObject({ 'txbound.route': 'POST /orders', 'txbound.outcome': 'committed' });
    const [sessions] = await judge.query('SELECT DB FROM information_schema.PROCESSLIST WHERE ID = ?', [
      transaction.tags['db.mysql.thread_id'],
    ]);
    expect(sessions).toEqual([{ DB: printed('Schema') }]);
  });

  return example;
}
