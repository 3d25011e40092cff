import mysql, { type ConnectionOptions } from 'mysql2';
import { invalid } from '../options.js';
import { quoted } from '../text.js';

export type ConnectionSource = ConnectionOptions | (() => ConnectionOptions | Promise<ConnectionOptions>);
export type SessionVariables = Readonly<Record<string, string | number | boolean>>;

/** mysql2 only logs an option that it does not know, and then connects without it. */
const DRIVER_OPTIONS = new Set(
  `allowPublicKeyRetrieval authPlugins authSwitchHandler bigNumberStrings charset charsetNumber compress
   connectAttributes connectTimeout database dateStrings debug decimalNumbers disableEval enableCleartextPlugin
   enableKeepAlive flags gracefulEnd host infileStreamFactory insecureAuth jsonStrings keepAliveInitialDelay
   localAddress maxAllowedPacket maxPreparedStatements multipleStatements namedPlaceholders nestTables
   noBackslashEscapes password password1 password2 password3 passwordSha1 port queryFormat rowsAsArray serverPublicKey
   socketPath ssl stream stringifyObjects supportBigNumbers timezone trace typeCast user`.split(/\s+/),
);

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
  for (const [key] of given) {
    if (DRIVER_OPTIONS.has(key)) continue;
    const ours = OUR_EQUIVALENTS.get(key);
    throw bad(
      `${quoted(key)} in "${source}" is ${ours ? `replaced by the option "${ours}"` : 'not an option of mysql2'}`,
    );
  }
  if (options.multipleStatements || /(?<!-)MULTI_STATEMENTS/i.test(String(options.flags))) {
    throw bad('"multipleStatements" could hide a COMMIT. Send statements one by one; Promise.all pipelines them');
  }
  const checked = Object.fromEntries(given) as ConnectionOptions;
  try {
    new ConnectionConfig(checked);
  } catch (error) {
    throw bad(`"${source}": ${(error as Error).message}`);
  }
  return checked;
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
    // MySQL refuses '5' for a numeric variable, and that is how the environment spells 5.
    values: entries.map(([, value]) =>
      typeof value === 'string' && /^\s*\d+(?:\.\d+)?\s*$/.test(value) ? mysql.raw(value) : value,
    ),
  };
}
