import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withTransaction } from 'txbound';
import { afterAll, expect, test } from 'vitest';
import { eventually, failure, useOwnServer } from '../support/database.js';

const folder = mkdtempSync(join(tmpdir(), 'txbound-'));
const [key, certificate] = [join(folder, 'key.pem'), join(folder, 'certificate.pem')];
const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1';
execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', certificate], { stdio: 'ignore' });
afterAll(() => rmSync(folder, { recursive: true }));

const t = useOwnServer({ flags: [`--ssl-key=${key}`, `--ssl-cert=${certificate}`] });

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

test('a certificate that is not trusted is refused', async () => {
  expect((await failure(t.open({ connection: { ssl: {} } }).query('DO 0'))).message).toMatch(/self.signed/);
});
