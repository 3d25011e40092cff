import type { ConnectionOptions } from 'mysql2';
import { z } from 'zod';
import { count, parseOptions } from '../options.js';
import { quoted } from '../text.js';
import { bad, checkOptions, ConnectionConfig, isKnownOption } from './connection-options.js';
import { isTlsParameter, tlsFromUrl } from './url-tls.js';

/** Stands for "no limit" in the options that must have one. A timer can count little more. */
const WEEKS_MS = 21 * 24 * 3_600_000;

/** Prisma counts in seconds, and 0 turns a limit off. */
const seconds = (unlimited: number): z.ZodType<number> =>
  count(0).transform((value) => (value === 0 ? unlimited : Math.min(value * 1000, WEEKS_MS)));

const socketPath = z.string().transform((path) => path.replace(/^\((.*)\)$/, '$1'));

/** For each parameter of another client's URLs: the option that it sets here, and how to read it. */
type Translations = ReadonlyMap<string, readonly [option: string, schema: z.ZodType]>;

const FOR_CONNECTION: Translations = new Map<string, [string, z.ZodType]>([
  ['socket', ['socketPath', socketPath]],
  ['unix_socket', ['socketPath', socketPath]],
  ['connect_timeout', ['connectTimeout', seconds(WEEKS_MS)]],
  ['statement_cache_size', ['maxPreparedStatements', count(0).transform((size) => Math.max(size, 1))]],
]);

const FOR_DATABASE: Translations = new Map<string, [string, z.ZodType]>([
  ['connection_limit', ['poolSize', count(1)]],
  ['pool_timeout', ['acquireTimeoutMs', seconds(WEEKS_MS)]],
  ['max_connection_lifetime', ['connectionLifetimeMs', seconds(Infinity)]],
  ['max_idle_connection_lifetime', ['idleTimeoutMs', seconds(Infinity)]],
  [
    'socket_timeout',
    ['maxAgeMs', z.never('it has no equal. Set the option "maxAgeMs", which also limits whole transactions')],
  ],
]);

/** These ask for what happens anyway, or mean nothing for MySQL where they come from. */
const WITHOUT_EFFECT = new Set(['reconnect', 'autoReconnect', 'useUnicode', 'prefer_socket', 'schema']);

/** mysql2 drops these from a query string in silence. */
const ADDRESS_PARTS = new Set(['host', 'port', 'user', 'password', 'database']);

const ADVICE =
  'Expected mysql://user:password@host:3306/schema, with any of @ : / ? # % in the password percent-encoded';

/** mysql2's options for a URL. No message repeats the URL or a value in it: they hold passwords. */
export function optionsFromUrl(url: string): ConnectionOptions {
  const query = queryOf(url);
  const options = parsedByDriver(url);
  let afterPassword = false;
  for (const [name, text] of query) {
    if (isTlsParameter(name) || FOR_CONNECTION.has(name) || FOR_DATABASE.has(name) || WITHOUT_EFFECT.has(name)) {
      delete options[name];
    } else if (ADDRESS_PARTS.has(name)) {
      if (options[name] && String(options[name]) !== text) throw bad(`"url" gives ${quoted(name)} twice. Remove one`);
      options[name] = text;
    } else if (afterPassword && !isKnownOption(name)) {
      // Its name may be the rest of that password.
      throw bad('"url" has an unknown parameter after a password. Remove it, or write & in the password as %26');
    }
    afterPassword ||= /pass(?:word|phrase)/i.test(name + text);
  }
  return checkOptions({ ...options, ...translate(query, FOR_CONNECTION, {}), ssl: tlsFromUrl(query) }, 'url');
}

/** The options of `createDatabase`, with what their URL says about the pool in place of those that are not given. */
export function withPoolOptionsOfUrl<Options extends { url?: string | undefined }>(options: Options): Options {
  const url = typeof options?.url === 'string' && options.url.trim();
  return url ? { ...options, ...translate(queryOf(url), FOR_DATABASE, options) } : options;
}

function translate(query: URLSearchParams, table: Translations, given: Record<string, unknown>): object {
  const options: Record<string, unknown> = {};
  for (const [name, text] of query) {
    const [option, schema] = table.get(name) ?? [];
    if (!option || !schema || given[option] !== undefined) continue;
    options[option] = parseOptions(schema, text, `createDatabase: ${quoted(name)} in "url"`);
  }
  return options;
}

function queryOf(url: string): URLSearchParams {
  const parsed = URL.parse(url);
  // An unencoded / ? or # in a password moves the rest of it, and the @, out of the authority.
  const misplaced = parsed && (parsed.hash !== '' || (parsed.pathname + parsed.search).includes('@'));
  if (!parsed?.hostname || misplaced || !/^(?:mysql2?|mariadb):$/.test(parsed.protocol)) {
    throw bad(`"url" is not a MySQL URL. ${ADVICE}`);
  }
  return parsed.searchParams;
}

function parsedByDriver(url: string): Record<string, unknown> {
  try {
    return { ...ConnectionConfig.parseUrl(url) };
  } catch {
    throw bad(`"url" has a stray percent sign. ${ADVICE}`);
  }
}
