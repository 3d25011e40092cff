import { once } from 'node:events';
import { createServer, get } from 'node:http';
import https from 'node:https';
import axios from 'axios';
import got from 'got';
import { afterCommit, detach, forbidHttp, slowDependency, withTransaction } from 'txbound';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { eventually, failure, gate, useDatabase } from '../support/database.js';

const t = useDatabase();

class Payments {
  #charged = 0;
  charges = { create: async (amount) => (this.#charged += amount) };
  async refund(amount) {
    return (this.#charged -= amount);
  }
  get charged() {
    return this.#charged;
  }
}

describe('a registered dependency', () => {
  test('works outside transactions, with its private fields and nested clients', async () => {
    const payments = slowDependency('payments', Object.freeze(new Payments()));
    await payments.charges.create(5);
    expect([await payments.refund(2), payments.charged, payments instanceof Payments]).toEqual([3, 3, true]);
  });

  test.each([
    ['a method', () => slowDependency('payments', new Payments()).refund],
    ['a nested client', () => slowDependency('payments', new Payments()).charges.create],
    ['an instance of a class', () => new (slowDependency('payments', Payments))().refund],
    ['a function', () => slowDependency('payments', () => expect.fail('called'))],
  ])('%s is refused in a transaction, which rolls back', async (_, make) => {
    const db = t.open({ slowMs: Infinity });
    const call = make();
    const attempt = withTransaction(async function place() {
      await db.query('INSERT INTO items (id) VALUES (1)');
      await call(5);
    });
    const error = await failure(attempt);
    expect(error.code).toBe('SLOW_DEPENDENCY');
    expect(error.message).toMatch(/"payments".*"place".*afterCommit/);
    expect(await t.ids()).toEqual([]);
    expect(t.events).toMatchObject([{ type: 'slow-dependency', dependency: 'payments', refused: true }]);
  });

  test.each(['requires-new', 'not-supported', 'nested'])('is refused beneath %s', async (propagation) => {
    const db = t.open();
    const target = vi.fn();
    const call = slowDependency('payments', target);
    const attempt = withTransaction(() => db.query('DO 0').then(() => withTransaction(() => call(), { propagation })));
    expect((await failure(attempt)).code).toBe('SLOW_DEPENDENCY');
    expect(target).not.toHaveBeenCalled();
  });

  test('runs from a hook, from detach and from work left over after the end', async () => {
    const target = vi.fn();
    const call = slowDependency('payments', target);
    const ended = gate();
    await withTransaction(() => {
      afterCommit(call);
      detach(call);
      ended.opened.then(call);
    });
    ended.open();
    await eventually(() => target.mock.calls).toHaveLength(3);
  });

  test('in warn mode runs, is reported once, and shows as what the transaction awaits', async () => {
    const db = t.open();
    const answer = gate();
    const call = slowDependency('payments', () => answer.opened, { mode: 'warn' });
    const work = withTransaction(() => db.query('DO 0').then(call).then(call));
    await eventually(() => db.snapshot().holders[0]?.awaiting).toBe('dependency payments');
    answer.open();
    await work;
    expect(t.eventsOf('slow-dependency')).toMatchObject([{ refused: false }]);
  });
});

describe('outbound HTTP', () => {
  let host;
  let served = 0;
  const server = createServer((request, response) => request.url === '/hang' || response.end(String(++served)));
  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    host = `127.0.0.1:${server.address().port}`;
  });
  afterAll(() => server.close().closeAllConnections());

  const viaNode = (send) => (url) =>
    new Promise((resolve, reject) => send(url, (response) => response.resume().on('end', resolve)).on('error', reject));
  const CLIENTS = [
    ['fetch', (url) => fetch(url).then((response) => response.text())],
    ['http', viaNode(get)],
    ['axios', (url) => axios.get(url, { proxy: false })],
    ['got', (url) => got(url, { retry: { limit: 0 } })],
  ];

  test.each(CLIENTS)('through %s is noticed once, and named in the snapshot and the timeout', async (_, call) => {
    const db = t.open();
    const checkout = (path, maxAgeMs) =>
      withTransaction(() => db.query('DO 0').then(() => call(`http://${host}${path}`)), { name: 'checkout', maxAgeMs });
    await call(`http://${host}/`);
    expect(t.events).toEqual([]);
    await checkout('/');
    const hung = failure(checkout('/hang', 1000));
    await eventually(() => db.snapshot().holders[0]?.awaiting).toBe(`HTTP ${host}`);
    expect((await hung).message).toContain(`waiting on HTTP ${host}`);
    expect(t.eventsOf('outbound-http')).toMatchObject([{ transaction: 'checkout', host }]);
  });

  const overTls = (url) => viaNode(https.get)(url.replace('http:', 'https:'));

  test.each([...CLIENTS, ['https', overTls]])('through %s is refused unsent by forbidHttp', async (_, call) => {
    const db = t.open();
    onTestFinished(forbidHttp());
    const before = served;
    const error = await failure(withTransaction(() => db.query('DO 0').then(() => call(`http://${host}/`))));
    expect(error.code).toBe('SLOW_DEPENDENCY');
    expect(served).toBe(before);
  });

  test.each(CLIENTS)('through %s passes outside transactions, when allowed, and after the undo', async (_, call) => {
    const before = served;
    const undo = forbidHttp();
    await call(`http://${host}/`);
    undo();
    await withTransaction(() => call(`http://${host}/`));
    onTestFinished(forbidHttp({ allow: ['127.0.0.1'] }));
    await withTransaction(() => call(`http://${host}/`));
    expect(served).toBe(before + 3);
  });
});

test('forbidHttp refuses a URL as an allowed host, since it would never match', () => {
  expect(() => forbidHttp({ allow: ['http://example.com'] })).toThrow(/expected a host/);
});
