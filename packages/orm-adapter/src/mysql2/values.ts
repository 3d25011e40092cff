import { isDate, isUint8Array } from 'node:util/types';
import { escape, type PoolOptions, type QueryOptions } from 'mysql2';
import type { Call, Sender } from './sender.js';

/** mysql2's defaults for the options that shape values. The database's own must not apply to a library that has these. */
export const VALUE_OPTIONS = {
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

/** Makes each statement read and write values as a pool with `theirs` would. `ours` is the database's, if known. */
export function valueAdapter(sender: Sender, theirs: PoolOptions, ours: PoolOptions | undefined): (call: Call) => Call {
  const { timezone = 'local', typeCast = true } = theirs;
  // mysql2 is slow to copy options, so statements carry only those that differ.
  const options: Omit<QueryOptions, 'sql'> = {};
  for (const [key, usual] of Object.entries(VALUE_OPTIONS) as [keyof typeof VALUE_OPTIONS, unknown][]) {
    const wanted = theirs[key] ?? usual;
    if (!ours || wanted !== (ours[key] ?? usual)) Object.assign(options, { [key]: wanted });
  }
  if (!/^(?:local|Z|[+-]\d\d:\d\d)$/.test(String(timezone))) {
    throw sender.invalid(`"timezone" must be 'local', 'Z' or an offset such as '+02:00'`);
  }
  // A connection's typeCast function gives way only to another function.
  if (typeof ours?.typeCast === 'function' && typeof typeCast !== 'function') {
    options.typeCast = typeCast ? (_field, next) => next() : (field) => field.buffer();
  }

  // mysql2 writes dates and objects by its connection's options, but lets a value write itself for the session's mode.
  const asText = (value: unknown): unknown => ({
    toSqlString: (mode: Parameters<typeof escape>[3]) => escape(value as never, true, timezone, mode),
  });
  const inZone = (value: unknown): unknown => {
    if (isDate(value)) return asText(value);
    if (Array.isArray(value)) return value.map(inZone);
    // By name, since under Jest the objects that Node makes are of another realm.
    return (value as object | undefined)?.constructor?.name === 'Object' ? mapValues(value as object, inZone) : value;
  };
  const written = (value: unknown): unknown => {
    if (isSimple(value) || (Array.isArray(value) && value.every(isSimple))) return value;
    return theirs.stringifyObjects ? asText(value) : inZone(value);
  };
  const bound = (value: unknown): unknown =>
    isDate(value) && !Number.isNaN(value.getTime()) ? escape(value, true, timezone).slice(1, -1) : value;

  const writesAlike = !theirs.stringifyObjects && !('timezone' in options);
  const allWritten = (values: unknown, write: (value: unknown) => unknown): unknown => {
    if (writesAlike || isSimple(values)) return values;
    if (Array.isArray(values)) return values.map(write);
    return theirs.namedPlaceholders ? mapValues(values as object, write) : write(values);
  };

  return ({ via, sql, values }) => ({
    via,
    sql: typeof sql === 'string' ? { sql, ...options } : Object.assign({}, options, sql),
    values: allWritten(values, via === 'execute' ? bound : written),
  });
}

function isSimple(value: unknown): boolean {
  return typeof value !== 'object' || value === null || isUint8Array(value);
}

function mapValues(record: object, map: (value: unknown) => unknown): object {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, map(value)]));
}
