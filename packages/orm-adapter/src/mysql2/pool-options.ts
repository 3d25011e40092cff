import { isDeepStrictEqual } from 'node:util';
import { format, type PoolOptions } from 'mysql2';
import type { DatabaseOptions } from 'txbound';
import { mysql2Options, text } from 'txbound/adapter';
import type { Sender } from './sender.js';
import { VALUE_OPTIONS, valueAdapter } from './values.js';

/** What mysql2 assumes for the connection options that are often spelt out. */
const CONNECTION_DEFAULTS: PoolOptions = { host: 'localhost', port: 3306, trace: true };

const known = new WeakMap<Sender, PoolOptions>();

/** The options of the database's connections, as far as they are known without calling a `connection` function. */
export function databaseOptions(sender: Sender): PoolOptions {
  let options = known.get(sender);
  if (!options) {
    const { url, connection } = sender.attachment.options;
    const given = typeof connection === 'object' ? defined(connection) : {};
    known.set(sender, (options = { ...CONNECTION_DEFAULTS, ...(url ? mysql2Options.fromUrl(url) : {}), ...given }));
  }
  return options;
}

/** `sql` with `values` written in, as the database's connections would write them. */
export function formatSql(sender: Sender, sql: string, values: unknown): string {
  const { stringifyObjects, timezone = 'local', noBackslashEscapes } = databaseOptions(sender);
  const mode = { noBackslashEscapes: noBackslashEscapes || !sender.attachment.backslashEscapes };
  return format(sql, values as never, stringifyObjects, timezone, mode);
}

/**
 * Takes the options that a library would give mysql2. Those that shape values apply to its statements. The database's
 * connections are shared, so the rest may only repeat what it says. No message holds a value.
 */
export function adoptConnectionOptions(sender: Sender, { uri, ...given }: PoolOptions): void {
  const theirs = { ...(uri ? mysql2Options.fromUrl(uri) : {}), ...defined(given) };
  const ours = databaseOptions(sender);
  const isKnown = typeof sender.attachment.options.connection !== 'function';
  if (ours.queryFormat) {
    throw sender.invalid(`the database's "queryFormat" would rewrite the library's SQL. Use a database without it`);
  }
  for (const [key, value] of Object.entries(theirs)) {
    const own = ours[key as keyof PoolOptions];
    if (key in VALUE_OPTIONS || isSame(value, own) || (key === 'stringifyObjects' && value)) continue;
    // Libraries need the schema's name, which a `connection` function does not tell.
    if (key === 'database' && !isKnown && !own) continue;
    if (key === 'multipleStatements') {
      throw sender.invalid('"multipleStatements" could hide a COMMIT. Send statements one by one');
    }
    const replacement = key === 'acquireTimeout' ? 'acquireTimeoutMs' : mysql2Options.poolEquivalents.get(key);
    if (replacement) checkPoolOption(sender, key, value, replacement as keyof DatabaseOptions);
    else throw misplaced(sender, key, 'in url or connection');
  }
  sender.adapt = valueAdapter(sender, theirs, isKnown ? ours : undefined);
}

/** Refuses each of `given` that differs from the option of `createDatabase` that `replacements` names for it. */
export function checkPoolOptions(
  sender: Sender,
  given: object | undefined,
  replacements: Readonly<Record<string, keyof DatabaseOptions>>,
): void {
  for (const [key, value] of Object.entries(defined(given ?? {}))) {
    checkPoolOption(sender, `pool.${key}`, value, replacements[key]);
  }
}

export function checkPoolOption(
  sender: Sender,
  key: string,
  value: unknown,
  replacement: keyof DatabaseOptions | undefined,
): void {
  if (value === undefined || (replacement && String(value) === String(sender.attachment.options[replacement]))) return;
  throw misplaced(sender, key, replacement && `as ${replacement}`);
}

function misplaced(sender: Sender, key: string, where: string | undefined): Error {
  const remedy = where ? `Move it to createDatabase(), ${where}` : 'Remove it';
  return sender.invalid(`${text.quoted(key)} cannot be honoured, since the connections are the database's. ${remedy}`);
}

/** Ports come as numbers or as text, and an option that is off may be left out. */
function isSame(theirs: unknown, ours: unknown): boolean {
  if (!theirs || !ours) return !theirs && !ours;
  return typeof theirs === 'object' ? isDeepStrictEqual(theirs, ours) : String(theirs) === String(ours);
}

function defined<T extends object>(options: T): T {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value != null && value !== '')) as T;
}
