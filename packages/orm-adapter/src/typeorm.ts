import { isDeepStrictEqual } from 'node:util';
import { escape, type Pool, type PoolOptions, type QueryOptions } from 'mysql2';
import type { Database } from 'txbound';
import { check, mysql2Options, text } from 'txbound/adapter';
import { poolOf } from './pool.js';
import { Sender, type Call } from './sender.js';

/** The part of the `mysql2` module that TypeORM uses. */
export interface TypeormDriver {
  createPool(options: PoolOptions): Pool;
  createPoolCluster(): never;
}

/** mysql2's defaults for the options that shape values. The database's own must not apply to TypeORM. */
const VALUE_OPTIONS = {
  supportBigNumbers: false,
  bigNumberStrings: false,
  decimalNumbers: false,
  jsonStrings: false,
  dateStrings: false,
  timezone: 'local',
  typeCast: true,
  rowsAsArray: false,
  nestTables: false,
  namedPlaceholders: false,
} as const satisfies Partial<QueryOptions>;

/** What mysql2 assumes for the connection options that are often spelt out. */
const CONNECTION_DEFAULTS: PoolOptions = { host: 'localhost', port: 3306, trace: true, stringifyObjects: true };

const REPLACEMENTS = new Map([...mysql2Options.poolEquivalents, ['acquireTimeout', 'acquireTimeoutMs']]);

/**
 * The `driver` option of a TypeORM data source. Inside `withTransaction` its queries join it, and its own transactions
 * become savepoints. Destroying the data source leaves `db` open.
 */
export function typeormDriver(db: Database): TypeormDriver {
  const newSender = (): Sender => new Sender(db, 'TypeORM', 'typeormDriver');
  const { url, connection, poolSize } = newSender().attachment.options;
  const ours: PoolOptions = {
    ...CONNECTION_DEFAULTS,
    ...(url ? mysql2Options.fromUrl(url) : {}),
    ...(typeof connection === 'object' ? defined(connection) : {}),
    connectionLimit: poolSize,
    stringifyObjects: true,
  };

  return {
    // For txbound/nest, which warns of a data source without it.
    ...{ [Symbol.for('txbound.driver')]: true },
    createPool(given) {
      const theirs = defined(given);
      checkConnectionOptions(theirs, ours);
      const sender = newSender();
      sender.adapt = valueAdapter(theirs, typeof connection === 'function' ? undefined : ours);
      return poolOf(sender);
    },
    createPoolCluster() {
      throw bad('"replication" is not supported. Make a database and a data source for the replicas');
    },
  };
}

/** The database's connections are shared, so TypeORM may only repeat what it says. No message holds a value. */
function checkConnectionOptions(theirs: PoolOptions, ours: PoolOptions): void {
  if (ours.queryFormat)
    throw bad(`the database's "queryFormat" would rewrite TypeORM's SQL. Use a database without it`);
  for (const [key, value] of Object.entries(theirs)) {
    if (key in VALUE_OPTIONS || isSame(value, ours[key as keyof PoolOptions])) continue;
    if (key === 'multipleStatements') throw bad('"multipleStatements" could hide a COMMIT. Send statements one by one');
    if (key === 'stringifyObjects') throw bad('"stringifyObjects" is always on, as TypeORM sets it. Remove it');
    const replacement = REPLACEMENTS.get(key);
    throw bad(
      `the data source's ${text.quoted(key === 'connectionLimit' ? 'poolSize' : key)} cannot be honoured, since the ` +
        `connections are the database's. Move it to createDatabase(), ${replacement ? `as ${replacement}` : 'in url or connection'}`,
    );
  }
}

/** Ports come as numbers or as text, and an option that is off may be left out. */
function isSame(theirs: unknown, ours: unknown): boolean {
  if (!theirs || !ours) return !theirs && !ours;
  return typeof theirs === 'object' ? isDeepStrictEqual(theirs, ours) : String(theirs) === String(ours);
}

/** Makes each statement read and write values as a pool with `theirs` would. `ours` is the database's, if known. */
function valueAdapter(theirs: PoolOptions, ours: PoolOptions | undefined): (call: Call) => Call {
  const { timezone = 'local', typeCast = true, namedPlaceholders } = theirs;
  // mysql2 is slow to copy options, so statements carry only those that differ.
  const options: Omit<QueryOptions, 'sql'> = {};
  for (const [key, usual] of Object.entries(VALUE_OPTIONS) as [keyof typeof VALUE_OPTIONS, unknown][]) {
    const wanted = theirs[key] ?? usual;
    if (!ours || wanted !== (ours[key] ?? usual)) Object.assign(options, { [key]: wanted });
  }
  if (!/^(?:local|Z|[+-]\d\d:\d\d)$/.test(String(timezone))) {
    throw bad(`"timezone" must be 'local', 'Z' or an offset such as '+02:00'`);
  }
  // A connection's typeCast function gives way only to another function.
  if (typeof ours?.typeCast === 'function' && typeof typeCast !== 'function') {
    options.typeCast = typeCast ? (_field, next) => next() : (field) => field.buffer();
  }

  // mysql2 writes dates and objects by its connection's options, but lets a value write itself for the session's mode.
  const written = (value: unknown): unknown =>
    isPlain(value) || (Array.isArray(value) && value.every(isPlain))
      ? value
      : { toSqlString: (mode: Parameters<typeof escape>[3]) => escape(value as never, true, timezone, mode) };
  const allWritten = (values: unknown): unknown => {
    if (Array.isArray(values)) return values.map(written);
    if (!namedPlaceholders || isPlain(values)) return written(values);
    return Object.fromEntries(Object.entries(values as object).map(([name, value]) => [name, written(value)]));
  };

  return ({ via, sql, values }) => ({
    via,
    sql: typeof sql === 'string' ? { sql, ...options } : Object.assign({}, options, sql),
    values: allWritten(values),
  });
}

function isPlain(value: unknown): boolean {
  return typeof value !== 'object' || value === null || value instanceof Uint8Array;
}

function defined<T extends object>(options: T): T {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as T;
}

function bad(problem: string): Error {
  return check.invalid('typeormDriver', problem);
}
