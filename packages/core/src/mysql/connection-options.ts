import { createSecureContext, type SecureContextOptions } from 'node:tls';
import mysql, { type ConnectionOptions, type SslOptions } from 'mysql2';
import { z } from 'zod';
import { errorType } from '../errors.js';
import { count, flag, invalid, parseOptions } from '../options.js';
import { quoted } from '../text.js';

/** With `ifOffered`, a server that has no TLS is spoken to without it. */
export type Tls = SslOptions & { readonly ifOffered?: boolean };

/** The one set of CAs that mysql2 knows by name. */
export const TLS_PROFILE = 'Amazon RDS';

const each = (names: string, asText: z.ZodType): [string, z.ZodType][] =>
  names.split(/\s+/).map((name) => [name, asText]);

const unlessBlank = (schema: z.ZodType): z.ZodType =>
  z.preprocess((text: string) => text.trim() || undefined, schema.optional());

/**
 * mysql2's options, and how to read each one when it is text. mysql2 only logs an option that it does not know, and
 * takes `'false'` for true.
 */
const DRIVER_OPTIONS = new Map([
  ...each(
    `allowPublicKeyRetrieval bigNumberStrings compress dateStrings debug decimalNumbers disableEval
     enableCleartextPlugin enableKeepAlive gracefulEnd insecureAuth jsonStrings multipleStatements namedPlaceholders
     noBackslashEscapes rowsAsArray stringifyObjects supportBigNumbers trace typeCast`,
    unlessBlank(flag),
  ),
  ...each(
    'charsetNumber connectTimeout keepAliveInitialDelay maxAllowedPacket maxPreparedStatements port',
    unlessBlank(count(0)),
  ),
  ...each('nestTables', flag.or(z.string())),
  // `checkOptions` checks it, whether or not it is text.
  ...each('timezone', z.unknown()),
  ...each(
    `charset database flags host localAddress password password1 password2 password3 passwordSha1 serverPublicKey
     socketPath user`,
    z.string(),
  ),
  ...each('ssl', unlessBlank(z.literal(TLS_PROFILE, `expected an object, or '${TLS_PROFILE}'`))),
  ...each(
    'authPlugins authSwitchHandler connectAttributes infileStreamFactory queryFormat stream',
    unlessBlank(z.never('it cannot be text. Give it in "connection", as an object or a function')),
  ),
]);

/** The options of mysql2's pool, and those of `createDatabase` that replace them. */
export const POOL_EQUIVALENTS: ReadonlyMap<string, string> = new Map([
  ['connectionLimit', 'poolSize'],
  ['queueLimit', 'maxWaiting'],
  ['waitForConnections', 'maxWaiting'],
  ['idleTimeout', 'idleTimeoutMs'],
  ['maxIdle', 'minIdle'],
]);
const OUR_EQUIVALENTS = new Map([
  ...POOL_EQUIVALENTS,
  ['acquireTimeout', 'acquireTimeoutMs'],
  ['pipelining', 'mode'],
  ['serverTimezone', 'timezone'],
  ['uri', 'url'],
]);

/** A URL turns `+` into a space. For any other value mysql2 logs a warning, and uses UTC. */
const TIME_ZONE = /^(?:local|Z|[ +-]\d\d:\d\d|)$/;

const MANAGED_VARIABLES = new Set(['autocommit', 'completion_type', 'session_track_state_change']);

export const { ConnectionConfig } = mysql as unknown as {
  ConnectionConfig: (new (options: ConnectionOptions) => { ssl: Tls }) & { parseUrl(url: string): ConnectionOptions };
};

export const bad = (problem: string): Error => invalid('createDatabase', problem);

export function isKnownOption(key: string): boolean {
  return DRIVER_OPTIONS.has(key) || OUR_EQUIVALENTS.has(key);
}

export function profileOf(ssl: string): Tls {
  return new ConnectionConfig({ ssl }).ssl;
}

/** `given` wins. Its `ssl` keeps the files and checks that it does not mention, so that adding a CA drops no check. */
export function overridden(base: ConnectionOptions, given: ConnectionOptions): ConnectionOptions {
  const {
    rejectUnauthorized: _check,
    ifOffered: _fallback,
    ...kept
  } = (typeof base.ssl === 'object' ? { ...base.ssl } : {}) as Tls;
  // mysql2 caches a TLS context for each object, so the given one is copied only if it must be.
  if (!given.ssl || Object.keys(kept).length === 0) return { ...base, ...given };
  return { ...base, ...given, ssl: { ...kept, ...(typeof given.ssl === 'string' ? profileOf(given.ssl) : given.ssl) } };
}

export function checkOptions(options: object, source: 'url' | 'connection'): ConnectionOptions {
  if (typeof options !== 'object' || options === null) throw bad('the "connection" function must return options');
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const checked: ConnectionOptions = Object.fromEntries(given.map(([key, value]) => [key, read(key, value, source)]));
  if (checked.multipleStatements || /(?<!-)MULTI_STATEMENTS/i.test(String(checked.flags))) {
    throw bad('"multipleStatements" could hide a COMMIT. Send statements one by one; Promise.all pipelines them');
  }
  if (!TIME_ZONE.test(String(checked.timezone ?? ''))) {
    throw bad(`"timezone" in "${source}": expected local, Z for UTC, or an offset such as +02:00`);
  }
  if (checked.ssl && typeof checked.ssl === 'object') checkTls(checked.ssl, source);
  try {
    new ConnectionConfig(checked);
  } catch (error) {
    throw bad(`"${source}": ${(error as Error).message}`);
  }
  return checked;
}

/** mysql2 would find out in the middle of each handshake. Node's message is left out: it can quote the passphrase. */
function checkTls(tls: Tls, source: string): void {
  try {
    // A bundle of CAs takes milliseconds to parse, and Node skips what it cannot read in one.
    createSecureContext({ ...tls, ca: undefined } as SecureContextOptions);
  } catch (error) {
    const remedy = "Check the client's certificate, its key and password, the ciphers and the versions";
    throw bad(`the TLS options in "${source}" cannot be used (${errorType(error)}). ${remedy}`);
  }
}

function read(key: string, value: unknown, source: string): unknown {
  const where = `${quoted(key)} in "${source}"`;
  const asText = DRIVER_OPTIONS.get(key);
  // A number in place of text would fail in each handshake, with an error that quotes it.
  const isChecked = typeof value === 'string' || (typeof value === 'number' && asText instanceof z.ZodString);
  if (asText) return isChecked ? parseOptions(asText, value, `createDatabase: ${where}`) : value;
  const ours = OUR_EQUIVALENTS.get(key);
  throw bad(
    `${where} is ${ours ? `replaced by the option "${ours}"` : 'not an option of mysql2. Check its spelling, or remove it'}`,
  );
}

/** `name = value` clauses with a placeholder for each value. */
export interface Assignments {
  readonly clauses: readonly string[];
  readonly values: readonly unknown[];
}

export function assignmentsOf(variables: Readonly<Record<string, unknown>>): Assignments {
  const entries = Object.entries(variables);
  for (const [name] of entries) {
    const key = quoted(`sessionVariables.${name}`);
    if (!/^[a-z]\w*$/i.test(name)) throw bad(`${key} is not the name of a system variable`);
    if (MANAGED_VARIABLES.has(name.toLowerCase())) throw bad(`${key} is managed by txbound`);
  }
  return {
    clauses: entries.map(([name]) => `@@SESSION.${name} = ?`),
    // MySQL refuses '5' for a number and 'false' for a switch, and that is how the environment spells them.
    values: entries.map(([, value]) =>
      typeof value === 'string' && /^\s*(?:\d+(?:\.\d+)?|true|false)\s*$/i.test(value) ? mysql.raw(value) : value,
    ),
  };
}
