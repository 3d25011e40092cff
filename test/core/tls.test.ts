import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { inspect, promisify } from 'node:util';
import { withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { mariadb, txbound } from '../cli/support.js';
import { useCertificates } from '../support/certificates.js';
import { eventually, failure, useOwnServer } from '../support/database.js';

const { folder, path, openssl, issue } = useCertificates();
const { cert: certificate } = issue('ca');
const { cert: otherCa } = issue('other');
const server = issue('server', 'IP:127.0.0.1', 'ca');
const client = issue('client', 'DNS:client', 'ca');
openssl('pkcs12 -export -in client.pem -inkey client.key -out client.p12 -passout pass:s3cret');
openssl('x509 -in ca.pem -outform DER -out ca.der');

const t = useOwnServer({
  flags: [`--ssl-key=${server.key}`, `--ssl-cert=${server.cert}`, `--ssl-ca=${certificate}`, '--tls-version=TLSv1.2'],
});

/** The certificate is for 127.0.0.1, so "localhost" is the same server under a name that it does not have. */
const urlWith = (search, hostname = '127.0.0.1') => Object.assign(new URL(t.schema.url), { search, hostname }).href;
const PLAN = ['--rate', '10', '--hold-ms', '10', '--timeout', '50'];
const CIPHER = "SHOW SESSION STATUS LIKE 'Ssl_cipher'";
const isEncrypted = async (options) => (await t.open(options).query(CIPHER))[0][0].Value !== '';
/** A title that is the same in each run. */
const titled = (rows) => rows.map((row) => [row[0].replaceAll(folder, ''), ...row]);

async function expectRefusal(options, remedy) {
  const error = await failure(t.open({ acquireTimeoutMs: 600_000, ...options }).query('DO 0'));
  expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching(remedy) });
  expect(inspect([error, t.events], { depth: 9 })).not.toContain(new URL(t.schema.url).password);
}

test('over TLS a transaction pipelines and commits, and an expired statement is killed', async () => {
  const db = t.open({ connection: { ssl: { ca: readFileSync(certificate) } } });
  const [[[cipher]]] = await withTransaction(() =>
    Promise.all([
      db.query("SHOW SESSION STATUS LIKE 'Ssl_cipher'"),
      db.query('INSERT INTO items (id) VALUES (1)'),
      db.execute('INSERT INTO items (id) VALUES (?)', [2]),
    ]),
  );
  expect(cipher.Value).toMatch(/AES|CHACHA/);
  expect(await t.ids()).toEqual([1, 2]);

  const attempt = withTransaction(() => db.query('UPDATE items SET n = SLEEP(60)'), { maxAgeMs: 500 });
  expect((await failure(attempt)).code).toBe('TX_TIMEOUT');
  await eventually(t.locked).toBe(false);
});

test('a certificate that is not trusted is refused', () =>
  expectRefusal({ connection: { ssl: {} } }, /not trusted \(self.signed.*ssl-ca=/));

describe('TLS in a URL', () => {
  test.each(
    titled([
      ['ssl-mode=REQUIRED'],
      ['sslmode=require'],
      ['sslMode=Preferred'],
      ['useSSL=true&requireSSL=true&verifyServerCertificate=false'],
      ['tls=skip-verify'],
      ['ssl={"rejectUnauthorized":false}'],
      ['sslaccept=accept_invalid_certs'],
      [`sslaccept=accept_invalid_certs&sslcert=${otherCa}`],
      [`sslaccept=strict&sslcert=${certificate}`],
      [`sslcert=${certificate}`, 'localhost'],
      [`ssl-mode=verify_ca&ssl-ca=${certificate}`, 'localhost'],
      [`ssl-mode=VERIFY_IDENTITY&ssl-ca=${path('ca.der')}`],
      [`ssl=true&ssl_ca=${certificate}&tls-version=TLSv1.3,TLSv1.2`],
    ]),
  )('?%s is encrypted', async (_, query, host) => {
    expect(await isEncrypted({ url: urlWith(query, host) })).toBe(true);
  });

  test.each(['ssl-mode=DISABLED', 'ssl=false', 'useSSL=false'])('?%s is not', async (query) => {
    expect(await isEncrypted({ url: urlWith(`${query}&allowPublicKeyRetrieval=true`) })).toBe(false);
  });

  test.each(
    titled([
      ['ssl=true', /not trusted/],
      ['ssl={"rejectUnauthorized":true}', /not trusted/],
      ['ssl=Amazon RDS', /not trusted/],
      ['sslaccept=strict', /not trusted/],
      ['ssl-mode=VERIFY_CA', /not trusted/],
      ['ssl-mode=REQUIRED&sslaccept=strict', /not trusted/],
      [`ssl-mode=REQUIRED&ssl-ca=${otherCa}`, /not trusted/],
      [`sslcert=${otherCa}`, /not trusted/],
      [`ssl-mode=VERIFY_IDENTITY&ssl-ca=${certificate}`, /another host/],
      [`sslaccept=strict&sslcert=${certificate}`, /another host/],
      [`ssl=true&ssl-ca=${certificate}`, /another host/],
      [`ssl_ca=${certificate}&ssl_verify_cert=true&ssl_verify_identity=true`, /another host/],
      ['ssl-mode=REQUIRED&tls-version=TLSv1.3', /no TLS version/],
    ]),
  )('?%s makes its check', (_, query, remedy) => expectRefusal({ url: urlWith(query, 'localhost') }, remedy));

  test('"connection" wins, and a CA given there drops no check', async () => {
    const [ours, other] = [certificate, otherCa].map((file) => ({ ssl: { ca: readFileSync(file) } }));
    const strict = urlWith('ssl-mode=VERIFY_IDENTITY', 'localhost');
    await expectRefusal({ url: strict, connection: ours }, /another host/);
    await expectRefusal({ url: strict, connection: async () => ours }, /another host/);
    await expectRefusal({ url: urlWith('ssl-mode=REQUIRED'), connection: other }, /not trusted/);
    expect(await isEncrypted({ url: strict, connection: { ssl: { ...ours.ssl, verifyIdentity: false } } })).toBe(true);
  });

  test.each([
    ['ssl-cert and ssl-key', `ssl-cert=${client.cert}&ssl-key=${client.key}`],
    ['sslcert and sslkey', `sslcert=${client.cert}&sslkey=${client.key}&sslrootcert=${certificate}`],
    ['sslidentity', `sslcert=${certificate}&sslidentity=${path('client.p12')}&sslpassword=s3cret`],
  ])("%s present the client's certificate", async (_, query) => {
    const requires = (what) => t.rows(`ALTER USER ${t.schema.name}@'127.0.0.1' REQUIRE ${what}`);
    await requires('X509');
    try {
      expect((await failure(isEncrypted({ url: urlWith('ssl-mode=REQUIRED') }))).errno).toBe(1045);
      expect(await isEncrypted({ url: urlWith(query) })).toBe(true);
    } finally {
      await requires('NONE');
    }
  });

  test("Prisma's paths start from the folder prisma", async () => {
    mkdirSync(path('prisma'));
    copyFileSync(certificate, path('prisma/root.pem'));
    const main = fileURLToPath(new URL('../../packages/cli/dist/main.js', import.meta.url));
    const args = [main, 'plan', urlWith('sslaccept=strict&sslcert=root.pem'), ...PLAN];
    expect((await promisify(execFile)(process.execPath, args, { cwd: folder })).stderr).toBe('');
  });

  test('the command takes the same URLs, and gives the same remedies', async () => {
    const pool = 'connection_limit=5&pool_timeout=0&socket_timeout=5';
    expect((await txbound(['plan', urlWith(`ssl-mode=REQUIRED&${pool}`), ...PLAN])).stderr).toBe('');
    const { stderr, code } = await txbound(['doctor', urlWith(`sslaccept=strict&sslcert=${certificate}`, 'localhost')]);
    expect([code, stderr]).toEqual([3, expect.stringContaining('another host')]);
  });
});

test('a server that accepts only TLS says so', async () => {
  await t.rows('SET GLOBAL require_secure_transport = ON');
  try {
    // Older releases of MariaDB answer as they do to a wrong password.
    const error = await failure(t.open({ acquireTimeoutMs: 600_000 }).query('DO 0'));
    expect(`${error.code} ${error.message}`).toMatch(
      mariadb ? /^(?:INVALID_CONFIG|ER_ACCESS_DENIED_ERROR)/ : /^INVALID_CONFIG .*only TLS.*ssl-mode=/,
    );
  } finally {
    await t.rows('SET GLOBAL require_secure_transport = OFF');
  }
});

test("a client's certificate from another CA is refused with its remedy", () =>
  expectRefusal({ url: urlWith(`ssl-cert=${otherCa}&ssl-key=${path('other.key')}`) }, /client's certificate/));

test('an IP address is checked as itself, and not as localhost', async () => {
  const reload = () => t.rows(mariadb ? 'FLUSH SSL' : 'ALTER INSTANCE RELOAD TLS');
  const query = `ssl-mode=VERIFY_IDENTITY&ssl-ca=${certificate}`;
  issue('server', 'DNS:localhost', 'ca');
  await reload();
  try {
    await expectRefusal({ url: urlWith(query) }, /another host/);
    expect(await isEncrypted({ url: urlWith(query, 'localhost') })).toBe(true);
  } finally {
    issue('server', 'IP:127.0.0.1', 'ca');
    await reload();
  }
});
