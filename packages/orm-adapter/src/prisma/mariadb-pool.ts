import { TypedParameter, type FieldPacket, type ResultSetHeader, type TypeCast } from 'mysql2';
import { PlainHandle, type Handle } from '../mysql2/handle.js';
import { adoptConnectionOptions } from '../mysql2/pool-options.js';
import type { Result, Sender } from '../mysql2/sender.js';
import { SessionHandle } from '../mysql2/session-handle.js';

/** The mariadb connector's names for the protocol's column types. */
const TYPES: Readonly<Record<number, string>> = {
  ...['DECIMAL', 'TINY', 'SHORT', 'INT', 'FLOAT', 'DOUBLE', 'NULL', 'TIMESTAMP', 'BIGINT', 'INT24', 'DATE', 'TIME'],
  ...{ 12: 'DATETIME', 13: 'YEAR', 14: 'NEWDATE', 15: 'VARCHAR', 16: 'BIT', 245: 'JSON', 246: 'NEWDECIMAL' },
  ...{ 247: 'ENUM', 248: 'SET', 249: 'TINY_BLOB', 250: 'MEDIUM_BLOB', 251: 'LONG_BLOB', 252: 'BLOB' },
  ...{ 253: 'VAR_STRING', 254: 'STRING', 255: 'GEOMETRY' },
};

const typeCast: TypeCast = (field, next) => (field.type === 'GEOMETRY' ? field.buffer() : next());

/** The part of a pool of the mariadb connector that `@prisma/adapter-mariadb` uses. */
export function mariadbPool(sender: Sender): object {
  const exact = { supportBigNumbers: true, bigNumberStrings: true, dateStrings: true, jsonStrings: true };
  adoptConnectionOptions(sender, { ...exact, rowsAsArray: true, typeCast });
  return {
    ...queryable(() => new PlainHandle(sender)),
    // It takes one only for a transaction.
    async getConnection() {
      const handle = new SessionHandle(sender);
      return { ...queryable(() => handle), release: () => handle.release(), on() {}, off() {} };
    },
  };
}

function queryable(handle: () => Handle): object {
  return {
    query: ({ sql }: { sql: string }) => handle().run({ via: 'query', sql, values: undefined }).then(resultOf),
    execute: ({ sql }: { sql: string }, values: unknown[]) =>
      handle()
        .run({ via: 'execute', sql, values: values.map(parameterOf) })
        .then(resultOf),
  };
}

/** mysql2 sends a number as a double and a bigint as text, and arithmetic on either is inexact. */
function parameterOf(value: unknown): unknown {
  if (typeof value === 'number') return Number.isSafeInteger(value) ? TypedParameter.BIGINT(value) : value;
  if (typeof value === 'bigint')
    return BigInt.asIntN(64, value) === value ? TypedParameter.BIGINT(value) : String(value);
  return typeof value === 'object' && value !== null && !Buffer.isBuffer(value) ? JSON.stringify(value) : value;
}

function resultOf([rows, fields = []]: Result): object {
  if (!Array.isArray(rows)) {
    const { affectedRows, insertId } = rows as ResultSetHeader;
    return { affectedRows, insertId };
  }
  // A procedure gives several results, which the connector describes no further.
  return Array.isArray(fields[0]) ? rows : Object.assign(rows, { meta: fields.map(columnOf) });
}

function columnOf(field: FieldPacket): object {
  return {
    name: () => field.name,
    type: TYPES[field.columnType as number],
    flags: field.flags,
    collation: { index: field.characterSet },
  };
}
