import mysql, { type ConnectionOptions } from 'mysql2';
import { z } from 'zod';
import type { SessionVariables } from '../config.js';
import { count, flag, invalid, parseOptions } from '../options.js';
import { quoted } from '../text.js';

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
  ...each(
    `authPlugins authSwitchHandler charset connectAttributes database flags host infileStreamFactory localAddress
     password password1 password2 password3 passwordSha1 queryFormat serverPublicKey socketPath ssl stream timezone user`,
    z.string(),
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
const OUR_EQUIVALENTS = new Map([...POOL_EQUIVALENTS, ['pipelining', 'mode'], ['uri', 'url']]);

const MANAGED_VARIABLES = new Set(['autocommit', 'completion_type', 'session_track_state_change']);

const { ConnectionConfig } = mysql as unknown as {
  ConnectionConfig: (new (options: ConnectionOptions) => unknown) & { parseUrl(url: string): ConnectionOptions };
};

const bad = (problem: string): Error => invalid('createDatabase', problem);

/** No message repeats the URL: it holds the password. */
export function optionsFromUrl(url: string): ConnectionOptions {
  const advice =
    'Expected mysql://user:password@host:3306/schema, with any of @ : / ? # % in the password percent-encoded';
  const parsed = URL.parse(url);
  // An unencoded / ? or # in a password moves the rest of it, and the @, out of the authority.
  const misplaced = parsed && (parsed.hash !== '' || (parsed.pathname + parsed.search).includes('@'));
  if (!parsed?.hostname || misplaced || !/^(?:mysql2?|mariadb):$/.test(parsed.protocol)) {
    throw bad(`"url" is not a MySQL URL. ${advice}`);
  }
  let options: ConnectionOptions;
  try {
    options = ConnectionConfig.parseUrl(url);
  } catch {
    throw bad(`"url" has a stray percent sign. ${advice}`);
  }
  return checkOptions(options, 'url');
}

export function checkOptions(options: ConnectionOptions, source: 'url' | 'connection'): ConnectionOptions {
  if (typeof options !== 'object' || options === null) throw bad('the "connection" function must return options');
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const checked: ConnectionOptions = Object.fromEntries(given.map(([key, value]) => [key, read(key, value, source)]));
  if (checked.multipleStatements || /(?<!-)MULTI_STATEMENTS/i.test(String(checked.flags))) {
    throw bad('"multipleStatements" could hide a COMMIT. Send statements one by one; Promise.all pipelines them');
  }
  try {
    new ConnectionConfig(checked);
  } catch (error) {
    throw bad(`"${source}": ${(error as Error).message}`);
  }
  return checked;
}

function read(key: string, value: unknown, source: string): unknown {
  const where = `${quoted(key)} in "${source}"`;
  const asText = DRIVER_OPTIONS.get(key);
  if (asText) return typeof value === 'string' ? parseOptions(asText, value, `createDatabase: ${where}`) : value;
  const ours = OUR_EQUIVALENTS.get(key);
  throw bad(`${where} is ${ours ? `replaced by the option "${ours}"` : 'not an option of mysql2'}`);
}

/** `name = value` clauses with a placeholder for each value. */
export interface Assignments {
  readonly clauses: readonly string[];
  readonly values: readonly unknown[];
}

export function assignmentsOf(variables: SessionVariables): Assignments {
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
