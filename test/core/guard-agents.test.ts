import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import tls from 'node:tls';
import axios from 'axios';
import { forbidHttp, withTransaction } from 'txbound';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { useCertificates } from '../support/certificates.js';
import { eventually, failure, gate, useDatabase } from '../support/database.js';

const t = useDatabase();

/** No request looks this name up: the proxy, and each `createConnection`, lead to `target`. */
const HOST = 'pay.example';
const files = useCertificates().issue('pay', `DNS:${HOST}`);
const ca = readFileSync(files.cert);
const target = https.createServer({ cert: ca, key: readFileSync(files.key) }, (_, response) => response.end('paid'));
const proxy = http.createServer((_, response) => (seen.answer === 'pass' ? response.end('paid') : undefined));
const portOf = (server) => server.address().port;

const seen = { sockets: [], answer: 'pass' };
proxy.on('connect', (_, client) => {
  if (seen.answer !== 'pass') return;
  client.write('HTTP/1.1 200 OK\r\n\r\n');
  client.pipe(connect(portOf(target), '127.0.0.1').on('error', () => {})).pipe(client);
});
beforeAll(async () => {
  for (const server of [target, proxy]) {
    server.on('connection', (socket) => seen.sockets.push(socket.on('error', () => {})));
    await once(server.listen(0, '127.0.0.1'), 'listening');
  }
});
beforeEach(() => {
  seen.answer = 'pass';
  return () => seen.sockets.splice(0).forEach((socket) => socket.destroy());
});
afterAll(() => [target, proxy].forEach((server) => server.close()));

/** As in the package tunnel: no `http.Agent`, a CONNECT request of its own, and errors with no `close`. */
const tunnelAgent = (schedule = (open) => open()) => ({
  defaultPort: 443,
  addRequest: (request, { host, port }) =>
    schedule(() =>
      http
        .request({ host: '127.0.0.1', port: portOf(proxy), method: 'CONNECT', path: `${host}:${port}`, agent: false })
        .on('connect', (_, socket) => request.onSocket(tls.connect({ socket, servername: host, ca })))
        .on('error', (error) => request.emit('error', error))
        .end(),
    ),
});

const secureSocket = () => tls.connect({ host: '127.0.0.1', port: portOf(target), servername: HOST, ca });
function viaNode(options) {
  return new Promise((resolve, reject) => {
    const request = https.request(`https://${HOST}/`, { method: 'POST', defaultPort: 443, ...options });
    request.on('response', (response) => response.resume().on('end', resolve)).on('error', reject);
    request.end('amount=5');
  });
}
async function viaAxios(scheme, options = {}) {
  const through = { protocol: 'http', host: '127.0.0.1', port: portOf(proxy) };
  const httpsAgent = new https.Agent({ ca });
  await axios.post(`${scheme}://${HOST}/`, 'amount=5', { proxy: through, httpsAgent, ...options });
}

const TUNNELS = [
  ['axios over HTTPS through a proxy', () => viaAxios('https')],
  ['an agent that makes its own tunnel', () => viaNode({ agent: tunnelAgent() })],
];

describe.each([
  ...TUNNELS,
  ['axios over HTTP through a proxy', () => viaAxios('http')],
  ['createConnection', () => viaNode({ createConnection: secureSocket })],
  [
    'a late createConnection',
    () => viaNode({ createConnection: (_, done) => void setImmediate(() => done(null, secureSocket())) }),
  ],
  ['a request with no Host header', () => viaNode({ createConnection: secureSocket, setHost: false })],
])('%s', (_, call) => {
  const checkout = (db) => withTransaction(() => db.query('INSERT INTO items (id) VALUES (1)').then(call));
  const callSite = expect.stringMatching(/guard-agents\.test\.ts:\d+/);

  test('is noticed once, with its target and its line', async () => {
    await checkout(t.open({ slowMs: Infinity }));
    expect(t.events).toMatchObject([{ type: 'outbound-http', host: HOST, callSite }]);
  });

  test('is refused before any socket opens, even if the proxy is allowed', async () => {
    onTestFinished(forbidHttp({ allow: ['127.0.0.1'] }));
    const error = await failure(checkout(t.open({ slowMs: Infinity })));
    expect(error).toMatchObject({ code: 'SLOW_DEPENDENCY', message: expect.stringContaining(`"${HOST}"`) });
    expect(t.events).toMatchObject([{ type: 'slow-dependency', callSite }]);
    expect([await t.ids(), seen.sockets]).toEqual([[], []]);
  });

  test('passes outside a transaction, and when its target is allowed', async () => {
    const undo = forbidHttp();
    await call().finally(undo);
    onTestFinished(forbidHttp({ allow: [HOST] }));
    await checkout(t.open());
    expect(await t.ids()).toEqual([1]);
  });
});

test.each(TUNNELS)('%s is awaited while the proxy hangs, and not once it has failed', async (_, call) => {
  seen.answer = 'hang';
  const db = t.open();
  const [failed, done] = [gate(), gate()];
  const work = withTransaction(() =>
    db
      .query('DO 0')
      .then(call)
      .catch(failed.open)
      .then(() => done.opened),
  );
  await eventually(() => seen.sockets).toHaveLength(1);
  expect(db.snapshot().holders[0].awaiting).toBe(`HTTP ${HOST}`);
  seen.sockets[0].resetAndDestroy();
  await failed.opened;
  expect(db.snapshot().holders[0].awaiting).toBe('application code');
  done.open();
  await work;
});

test('a call that gives up on a hung proxy is no longer awaited', async () => {
  seen.answer = 'hang';
  const db = t.open();
  await withTransaction(async () => {
    await db.query('DO 0');
    await failure(viaAxios('https', { signal: AbortSignal.timeout(200) }));
    expect(db.snapshot().holders[0].awaiting).toBe('application code');
  });
});

test("a queued request is not refused for the transaction that happens to open its agent's tunnel", async () => {
  onTestFinished(forbidHttp());
  const queue = [];
  const outside = viaNode({ agent: tunnelAgent((open) => queue.push(open)) });
  await withTransaction(() => void queue.pop()());
  await outside;
});

test('a CONNECT by hand is refused', async () => {
  onTestFinished(forbidHttp({ allow: ['127.0.0.1'] }));
  const options = { host: '127.0.0.1', port: portOf(proxy), method: 'CONNECT', path: 'mail.example:443' };
  expect(
    (
      await failure(
        withTransaction(
          () =>
            void http
              .request(options)
              .destroy()
              .on('error', () => {}),
        ),
      )
    ).code,
  ).toBe('SLOW_DEPENDENCY');
});
