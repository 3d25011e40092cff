import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { inspect } from 'node:util';
import { createDatabase } from 'txbound';
import { attach } from 'txbound/adapter';
import { describe, expect, onTestFinished, test } from 'vitest';
import { mariadb, PATIENT, txbound } from '../cli/support.js';
import { eventually, failure, gate, useOwnServer } from '../support/database.js';

/** This server has no TLS. */
const t = useOwnServer({ flags: [mariadb ? '--skip-ssl' : '--tls-version='] });
const urlWith = (query) => `${t.schema.url}&${query}`;

describe("Prisma's parameters", () => {
  test('connection_limit and pool_timeout bound the pool', async () => {
    const db = await t.openWarm({ url: urlWith('connection_limit=1&pool_timeout=1&schema=public') });
    const done = gate();
    const holder = db.withConnection(() => db.query('DO 0').then(() => done.opened));
    await eventually(() => db.snapshot().holders).toHaveLength(1);
    expect((await failure(db.query('DO 0'))).message).toContain('no connection in 1000 ms');
    done.open();
    await holder;
  });

  test('0 turns a limit off, and an explicit option wins', async () => {
    const limits = 'connect_timeout=0&pool_timeout=0&max_connection_lifetime=0&max_idle_connection_lifetime=60';
    const url = urlWith(`${limits}&connection_limit=5&socket_timeout=3&statement_cache_size=0`);
    const db = t.open({ url, poolSize: 2, idleTimeoutMs: undefined, maxAgeMs: 9000 });
    const { options } = attach(db, 'test', 'test');
    expect(options).toMatchObject({ poolSize: 2, connectionLifetimeMs: Infinity, idleTimeoutMs: 60_000 });
    expect(options.acquireTimeoutMs).toBeGreaterThan(1e9);
    expect((await db.execute('SELECT ? AS n', ['1']))[0]).toEqual([{ n: '1' }]);
  });

  test('connect_timeout is in seconds', async () => {
    const proxy = Object.assign(await t.proxy(), { silent: true });
    const db = t.open({ url: `${proxy.url}&connect_timeout=1` });
    expect((await failure(db.query('DO 0'))).message).toContain('in 1000 ms');
  });

  test.each(['socket=%s', 'socket=(%s)', 'unix_socket=%s'])('%s goes to the socket', async (query) => {
    const [{ path }] = await t.rows('SELECT @@socket AS path');
    const url = `mysql://root@localhost:1/${t.schema.name}?${query.replace('%s', path)}`;
    expect((await t.open({ url }).query('SELECT DATABASE() AS name'))[0]).toEqual([{ name: t.schema.name }]);
  });
});

test('the account may be in the query, as in JDBC', async () => {
  const { host, username, password } = new URL(t.schema.url);
  const db = t.open({ url: `mysql://${host}/?user=${username}&password=${password}&allowPublicKeyRetrieval=true` });
  expect((await db.query('SELECT CURRENT_USER() AS account'))[0][0].account).toContain(username);
});

test.each([
  ['timezone=UTC', 'Z for UTC'],
  ['timezone=2', 'Z for UTC'],
  ['serverTimezone=UTC', '"timezone"'],
  ['socket_timeout=5', '"maxAgeMs"'],
  ['connection_limit=0', '"connection_limit"'],
  ['pool_timeout=5s', '"pool_timeout"'],
  ['port=3307', 'twice'],
  ['ssl-mode=s3cret', 'VERIFY_IDENTITY'],
  ['sslaccept=lax', 'accept_invalid_certs'],
  ['ssl={"passphrase":"s3cret"', 'JSON'],
  ['ssl={"checkServerIdentity":true}', '"checkServerIdentity"'],
  ['ssl={"key":"s3cret","cert":"s3cret"}', 'cannot be used'],
  ['ssl-mode=DISABLED&sslaccept=strict', 'turns TLS off'],
  ['ssl-ca=s3cret.pem', 'ENOENT'],
  ['sslcert=package.json', 'check its content'],
  ['ssl-cert=package.json', 'ssl-key'],
  ['sslidentity=package.json&sslpassword=s3cret', 'cannot be used'],
  ['sslpassword=a&s3cret', '%26'],
  ['queryFormat=s3cret', 'cannot be text'],
  ['parseTime=true', 'remove it'],
])('?%s is refused with its remedy, and no password', async (query, remedy) => {
  const error = await failure((async () => createDatabase({ url: `mysql://app:s3cret@127.0.0.1:1/shop?${query}` }))());
  expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringContaining(remedy) });
  expect(inspect(error)).not.toContain('s3cret');
});

describe('a handshake', () => {
  const refusal = (remedy) => ({ code: 'INVALID_CONFIG', message: expect.stringMatching(remedy) });
  const packet = (sequence, body) => Buffer.concat([Buffer.from([body.length, 0, 0, sequence]), body]);

  /** Passes on the server's greeting. Once `answer` is set, it gets the client's socket in place of the server. */
  async function relay() {
    const url = new URL(t.schema.url);
    const serverPort = Number(url.port);
    const state = { url: '', answer: undefined, offersTls: false };
    const listener = createServer((client) => {
      const server = connect(serverPort, '127.0.0.1');
      for (const socket of [client, server]) socket.on('error', () => {}).on('close', () => client.end());
      client.on('close', () => server.destroy());
      const { answer } = state;
      if (!answer) return void client.pipe(server).pipe(client);
      server.once('data', (greeting) => {
        // The second byte of the capabilities comes 15 bytes after the server's version.
        if (state.offersTls) greeting[greeting.indexOf(0, 5) + 15] |= 0x08;
        client.once('data', () => answer(client)).write(greeting);
      });
    });
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void listener.close());
    return Object.assign(state, { url: Object.assign(url, { port: listener.address().port, search: '' }).href });
  }

  test("with the server's default login and no TLS is refused at once, unless that login needs none", async () => {
    await t.rows("CREATE USER fresh@'127.0.0.1' IDENTIFIED BY 's3cret'");
    const db = t.open({ url: t.url().replace('root', 'fresh:s3cret'), acquireTimeoutMs: 600_000 });
    const outcome = await db.query('DO 0').then(
      () => 'logged in',
      (error) => error,
    );
    if (mariadb) expect(outcome).toBe('logged in');
    else expect(outcome).toMatchObject(refusal(/ssl-mode=REQUIRED.*allowPublicKeyRetrieval=true/));
    expect(inspect([outcome, t.events], { depth: 9 })).not.toContain('s3cret');
  });

  test('goes without TLS only if the URL allows that', async () => {
    expect(await failure(t.open({ url: urlWith('ssl-mode=REQUIRED') }).query('DO 0'))).toMatchObject(
      refusal(/has none/),
    );
    const url = urlWith('ssl-mode=PREFERRED');
    expect(await failure(t.open({ url, connection: { ssl: {} } }).query('DO 0'))).toMatchObject(refusal(/has none/));
    await t.open({ url }).query('DO 0');
    expect((await txbound(['plan', url, '--rate', 10, '--hold-ms', 10, ...PATIENT])).stderr).toBe('');
  });

  test.each([
    ['sha256_password', /allowPublicKeyRetrieval/],
    ['mysql_clear_password', /enableCleartextPlugin/],
    ['authentication_kerberos_client', /authentication_kerberos_client.*ALTER USER/],
  ])(
    'that asks for %s is refused at once in a running pool, which recovers with the server',
    async (plugin, remedy) => {
      const link = await relay();
      const db = await t.openWarm({ url: link.url, acquireTimeoutMs: 600_000, idleTimeoutMs: 1 });
      await eventually(() => db.snapshot().pool.idle).toBe(0);
      link.answer = (client) => client.write(packet(2, Buffer.from(`\xfe${plugin}\0${'x'.repeat(20)}`, 'latin1')));
      expect(await failure(db.query('DO 0'))).toMatchObject(refusal(remedy));
      link.answer = undefined;
      await db.query('DO 0');
    },
  );

  test.each([
    ['closes', (client) => client.end()],
    ['is reset', (client) => client.resetAndDestroy()],
  ])('whose connection %s during TLS is waited out', async (_, answer) => {
    const link = await relay();
    const db = await t.openWarm({ url: `${link.url}?ssl-mode=PREFERRED`, acquireTimeoutMs: 20_000, idleTimeoutMs: 1 });
    await eventually(() => db.snapshot().pool.idle).toBe(0);
    Object.assign(link, { answer, offersTls: true });
    const waiting = db.query('DO 0');
    await eventually(() => t.eventsOf('connect-failed').length).toBeGreaterThan(1);
    link.answer = undefined;
    await waiting;
  });
});
