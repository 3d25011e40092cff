import type { Readable } from 'node:stream';
import type { ExecuteValues, FieldPacket, QueryResult, QueryValues, RowDataPacket } from 'mysql2';
import { z } from 'zod';
import { currentFrame, promiseIn } from '../context/frame.js';
import { TxboundError } from '../errors.js';
import { noticeHttp } from '../guard/notice-http.js';
import { RowStream } from '../mysql/row-stream.js';
import { CallSite } from '../observe/call-site.js';
import type { Snapshot } from '../observe/snapshot.js';
import { duration, label, limit, parseOptions, requireFunction } from '../options.js';
import { UNNAMED } from '../text.js';
import { parseConfig, type DatabaseOptions } from '../config.js';
import type { Origin } from './plain-client.js';
import { PoolSource } from './pool-source.js';
import { Reservation } from './reservation.js';
import { submit, type StatementOptions } from './routing.js';
import { sourceFor } from './source.js';

export interface StreamOptions extends StatementOptions {
  /** Rows read ahead of the reader. Default 16. */
  highWaterMark?: number | undefined;
}

export interface Rows<Row> extends Readable {
  [Symbol.asyncIterator](): NodeJS.AsyncIterator<Row>;
}

export interface ConnectionScopeOptions {
  /** Appears in errors, tags and the snapshot. Default: the function's name. */
  readonly name?: string | undefined;
  /** Default: no limit. With one, the connection also reports itself at `slowMs`. */
  readonly maxAgeMs?: number | undefined;
}

export interface CloseOptions {
  /** How long running work and hooks get before they are rolled back or left. Default 10,000. */
  readonly graceMs?: number | undefined;
}

const connectionSchema = z.strictObject({ name: label.optional(), maxAgeMs: limit.default(Infinity) });
const closeSchema = z.strictObject({ graceMs: duration(0).default(10_000) });

/** Checks the options and connects on first use. */
export function createDatabase(options: DatabaseOptions): Database {
  return new Database(options);
}

/** Undefined for anything but a database of this copy of the library. */
export let homeOf: (db: unknown) => PoolSource | undefined;

/** A pool of connections to one MySQL server. Its statements join the caller's transaction, if there is one. */
export class Database {
  readonly #home: PoolSource;
  readonly #stopNoticing: () => void;
  #closing: Promise<void> | undefined;

  static {
    homeOf = (db) => (db instanceof Database ? db.#home : undefined);
  }

  /** @internal */
  constructor(options: DatabaseOptions) {
    this.#home = new PoolSource(parseConfig(options));
    this.#stopNoticing = noticeHttp();
  }

  get name(): string {
    return this.#home.config.name;
  }

  /** The age limit of work that sets none. */
  get maxAgeMs(): number {
    return this.#home.config.maxAgeMs;
  }

  query<T extends QueryResult>(sql: string | StatementOptions, values?: QueryValues): Promise<[T, FieldPacket[]]> {
    return submit(this.#home, 'query', sql, values, QUERY).result as Promise<[T, FieldPacket[]]>;
  }

  /** Like `query`, as a prepared statement. */
  execute<T extends QueryResult>(sql: string | StatementOptions, values?: ExecuteValues): Promise<[T, FieldPacket[]]> {
    return submit(this.#home, 'execute', sql, values, EXECUTE).result as Promise<[T, FieldPacket[]]>;
  }

  /** The rows of a query as they arrive. Outside a transaction, the age limit applies between rows. */
  stream<Row = RowDataPacket>(sql: string | StreamOptions, values?: QueryValues): Rows<Row> {
    const rows = new RowStream(typeof sql === 'object' ? sql?.highWaterMark : undefined);
    submit(this.#home, rows, sql, values, STREAM).result.then(() => rows.finish(), rows.finish.bind(rows));
    return rows;
  }

  /**
   * Pins one connection for `fn`, with no transaction: for migrations, named locks and session variables. Statements
   * and transactions inside use that connection, and it is reset afterwards if they changed its session.
   */
  async withConnection<T>(fn: () => T | PromiseLike<T>, options: ConnectionScopeOptions = {}): Promise<T> {
    requireFunction(fn, 'withConnection');
    const { name = fn.name || UNNAMED, maxAgeMs } = parseOptions(connectionSchema, options, 'withConnection');
    const caller = currentFrame();
    const transaction = caller.scope?.transaction;
    if (transaction?.running) {
      const message = `withConnection() has no transaction, and was called inside ${transaction}. Call it outside, or in a scope with propagation 'not-supported'.`;
      throw new TxboundError('TX_PROPAGATION', message);
    }
    if (transaction && transaction.state.is !== 'committed') throw transaction.refusal();

    const frame = { ...caller, scope: undefined };
    const source = sourceFor(this.#home, frame);
    if (source instanceof Reservation ? source.open : source.keepsSession) return promiseIn(frame, fn);
    const callSite = new CallSite(Database.prototype.withConnection);
    return new Reservation(this.#home, frame, name, maxAgeMs, callSite).run(fn);
  }

  /** Who holds the connections, who waits, and where the time has gone. It needs no connection. */
  snapshot(): Snapshot {
    return this.#home.observer.snapshot();
  }

  /** Refuses new work, lets running work and hooks finish within the grace period, and rolls back the rest. */
  async close(options: CloseOptions = {}): Promise<void> {
    const { graceMs } = parseOptions(closeSchema, options, 'close');
    await (this.#closing ??= this.#home.close(graceMs).finally(this.#stopNoticing));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Two stack frames are enough here, because the SQL text identifies the caller. */
const originAt = (entry: Origin['entry']): Origin => ({ entry, depth: 2 });
const QUERY = originAt(Database.prototype.query);
const EXECUTE = originAt(Database.prototype.execute);
const STREAM = originAt(Database.prototype.stream);
