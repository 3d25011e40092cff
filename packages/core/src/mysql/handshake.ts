import { isIP } from 'node:net';
import mysql, { type Connection, type ConnectionOptions } from 'mysql2';
import { printable } from '../text.js';
import type { Tls } from './connection-options.js';

const SERVER_OFFERS_TLS = 0x800;

interface Internals {
  readonly serverCapabilityFlags: number;
  readonly stream: object;
}

/** mysql2's `createConnection`, with the two TLS rules that it has no option for. */
export function createConnection(options: ConnectionOptions): Connection {
  const connection = mysql.createConnection(options);
  const internals = connection as unknown as Internals;
  const { host = '', ssl } = connection.config;
  const { ifOffered, verifyIdentity } = (ssl || {}) as Tls;
  // mysql2 reads this option after the server's greeting, which says whether the server has TLS.
  if (ifOffered) {
    const get = (): unknown => (internals.serverCapabilityFlags & SERVER_OFFERS_TLS ? ssl : false);
    Object.defineProperty(connection.config, 'ssl', { get });
  }
  // mysql2 gives Node no name for an IP address. Node then reads this one, and failing that checks for "localhost".
  if (verifyIdentity && isIP(host)) Object.assign(internals.stream, { _host: host });
  return connection;
}

const ADD_TLS = 'Add ssl-mode=VERIFY_IDENTITY to the query of the URL, with ssl-ca=FILE if the CA is a private one';

/**
 * Matched against an error's code and message. mysql2 gives every failure of the TLS handshake one code, so only the
 * text tells a bad certificate from a server that went down halfway. What is not listed may pass, and is waited out.
 */
const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [
    /^PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED/,
    `the server wants the whole password, which needs TLS or the server's public key. ${ADD_TLS}. To encrypt with no ` +
      'check of the certificate, add ssl-mode=REQUIRED. On a network that you trust, allowPublicKeyRetrieval=true also ' +
      'works. If other logins to this account succeed without TLS, check the password',
  ],
  [/^ER_SECURE_TRANSPORT_REQUIRED/, `the server accepts only TLS connections. ${ADD_TLS}`],
  [
    /^HANDSHAKE_NO_SSL_SUPPORT/,
    'TLS is asked for, and the server has none. Give the server a certificate or, on a network that you trust, use ' +
      'ssl-mode=PREFERRED in place of the other TLS options',
  ],
  [
    /^HANDSHAKE_SSL_ERROR Hostname\/IP does not match/,
    "the server's certificate is for another host. Connect by a name that it has or, with a CA that signs only your " +
      'servers, use ssl-mode=VERIFY_CA',
  ],
  [
    /^HANDSHAKE_SSL_ERROR (?:certificate has expired|certificate revoked|CRL has expired)/,
    "the server's certificate is no longer valid. Renew it, or the CA's file if that is what has expired",
  ],
  [
    /^HANDSHAKE_SSL_ERROR (?:self.signed|unable to (?:get|verify)|certificate (?:sig|not trusted|rej)|invalid CA|unsu\w+ cert)/,
    "the server's certificate is not trusted. Give its CA as ssl-ca=FILE in the query of the URL, or as ssl.ca",
  ],
  [
    /^(?:HANDSHAKE_SSL_ERROR|ERR_SSL_).*alert (?:unknown ca|bad certificate|certificate \w+)/,
    "the server does not accept the client's certificate. Check ssl-cert and ssl-key, or sslidentity",
  ],
  [
    /^HANDSHAKE_SSL_ERROR.*(?:alert protocol version|unsupported protocol|alert handshake failure|no protocols|key too small)/,
    'the server and the client share no TLS version or cipher. Set tls-version or ssl-cipher to what the server has',
  ],
  [
    /^MYSQL_CLEAR_PASSWORD_NOT_ENABLED/,
    'the account takes its password as plain text, as with IAM or LDAP. Use TLS, and add enableCleartextPlugin=true',
  ],
  [
    /^(?:AUTH_SWITCH_PLUGIN_ERROR .* unknown plugin|ER_NOT_SUPPORTED_AUTH_MODE|ER_PLUGIN_IS_NOT_LOADED)/,
    'the client or the server lacks the authentication plugin of this account. Change it with ALTER USER to ' +
      "caching_sha2_password (on MariaDB, mysql_native_password), or give the plugin in mysql2's authPlugins",
  ],
  [/^ERR_INVALID_ARG_TYPE .*options\.ca\b/, "ssl.ca is not a certificate. Give the content of the CA's file"],
  [/^ERR_OSSL_/, "serverPublicKey is not a usable key. Give the text of the server's public_key.pem"],
];

/** What is wrong and what to do, if only a change of configuration can cure this error from a handshake. */
export function remedyFor(error: unknown): string | undefined {
  const { code, message } = Object(error) as NodeJS.ErrnoException;
  const remedy = REMEDIES.find(([pattern]) => pattern.test(`${code} ${message}`))?.[1];
  // The error's own reason goes after the first sentence.
  return remedy?.replace('. ', () => ` (${printable(reason(message))}). `);
}

/** Without the advice that mysql2 and Node add, or the source file that OpenSSL does. */
function reason(message: string): string {
  return /SSL routines:\w*:([^:]+)/.exec(message)?.[1] ?? message.replace(/(?:[.;] |, which|\.$)[^]*/, '');
}
