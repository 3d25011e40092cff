import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';

/** A folder of certificates for one test file. Each `NAME.pem` has its key in `NAME.key`. */
export function useCertificates() {
  const folder = mkdtempSync(join(tmpdir(), 'txbound-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const openssl = (command) => execFileSync('openssl', command.split(' '), { cwd: folder, stdio: 'ignore' });
  const path = (name) => join(folder, name);
  /** Self-signed, unless it has a `signer`. */
  function issue(name, altName = 'IP:127.0.0.1', signer = undefined) {
    const signing = signer ? ` -CA ${signer}.pem -CAkey ${signer}.key -addext basicConstraints=CA:FALSE` : '';
    const subject = `-subj /CN=${name} -addext subjectAltName=${altName}`;
    openssl(`req -x509 -newkey rsa:2048 -nodes ${subject} -keyout ${name}.key -out ${name}.pem${signing}`);
    return { cert: path(`${name}.pem`), key: path(`${name}.key`) };
  }
  return { folder, path, openssl, issue };
}
