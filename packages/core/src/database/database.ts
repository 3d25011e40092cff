import type { Readable } from 'node:stream';
import type { ExecuteValues, FieldPacket, QueryOptions, QueryResult, QueryValues, RowDataPacket } from 'mysql2';
import { z } from 'zod';
import { CallSite } from '../call-site.js';
import { parseConfig, type DatabaseOptions } from '../config.js';
import { attempt, currentFrame, runIn } from '../context.js';
import { TxboundError } from '../errors.js';
import { noticeHttp } from '../guard/notice-http.js';
import { RowStream } from '../mysql/row-stream.js';
import { isConnectionLost, isFromServer } from '../mysql/server-errors.js';
import type { Job } from '../mysql/session.js';
import { Statement } from '../mysql/statement.js';
import { duration, invalid, label, limit, parseOptions, requireFunction } from '../options.js';
import type { Snapshot } from '../snapshot.js';
import { UNNAMED } from '../transaction/with-transaction.js';
import { copyOf } from './copy-values.js';
import { Lending } from './lending.js';
import { Pin } from './pin.js';
import { submit } from './submit.js';

/** mysql2's options for one statement. Its `timeout` means the same as `maxAgeMs`. */
export interface StatementOptions extends QueryOptions {
  /** Replaces the database's limit for a plain statement. In a transaction, reaching it ends the transaction. */
  maxAgeMs?: number | undefined;
}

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

const statementSchema = z.object({ maxAgeMs: limit });
const connectionSchema = z.strictObject({ name: label.optional(), maxAgeMs: limit.default(Infinity) });
const closeSchema = z.strictObject({ graceMs: duration(0).default(10_000) });

/** Checks the options and connects on first use. */
export function createDatabase(options: DatabaseOptions): Database {
  return new Database(options);
}

/** What `txbound/orm` needs of a database, beyond its public methods. */
export interface DatabaseInternals {
  readonly lending: Lending;
  /** Like `stream`, into rows that the caller has made. Throws if the statement is refused. */
  stream(rows: RowStream, sql: string | StatementOptions, values: unknown, reply: Job['reply']): void;
}

/** Undefined for anything but a database of this copy of the library. */
export let internalsOf: (db: unknown) => DatabaseInternals | undefined;

/** A pool of connections to one MySQL server. Its statements join the caller's transaction, if there is one. */
export class Database {
  readonly #lending: Lending;
  #closing: Promise<void> | undefined;

  static {
    internalsOf = (db) =>
      db instanceof Database
        ? { lending: db.#lending, stream: (...args) => void db.#submit('stream', ...args) }
        : undefined;
  }

  /** @internal */
  constructor(options: DatabaseOptions) {
    this.#lending = new Lending(parseConfig(options));
    noticeHttp();
  }

  get name(): string {
    return this.#lending.config.name;
  }

  /** The age limit of work that sets none. */
  get maxAgeMs(): number {
    return this.#lending.config.maxAgeMs;
  }

  query<T extends QueryResult>(sql: string | StatementOptions, values?: QueryValues): Promise<[T, FieldPacket[]]> {
    return this.#run('query', sql, values);
  }

  /** Like `query`, as a prepared statement. */
  execute<T extends QueryResult>(sql: string | StatementOptions, values?: ExecuteValues): Promise<[T, FieldPacket[]]> {
    return this.#run('execute', sql, values);
  }

  /** The rows of a query as they arrive. Outside a transaction, the age limit applies between rows. */
  stream<Row = RowDataPacket>(sql: string | StreamOptions, values?: QueryValues): Rows<Row> {
    const rows = new RowStream(typeof sql === 'object' ? sql?.highWaterMark : undefined);
    try {
      this.#submit('stream', rows, sql, values, (error) => rows.finish(error));
    } catch (error) {
      rows.finish(error as Error);
    }
    return rows;
  }

  /**
   * Pins one connection for `fn`, with no transaction: for migrations, named locks and session variables. Statements
   * and transactions inside use that connection, and it is reset afterwards if they changed its session.
   */
  async withConnection<T>(fn: () => T | PromiseLike<T>, options: ConnectionScopeOptions = {}): Promise<T> {
    requireFunction(fn, 'withConnection');
    const { name = fn.name || UNNAMED, maxAgeMs } = parseOptions(connectionSchema, options, 'withConnection');
    const lending = this.#lending;
    const frame = currentFrame();
    const transaction = frame.scope?.transaction;
    if (transaction?.state.is === 'open') {
      const message = `withConnection() has no transaction, and was called inside ${transaction}. Call it outside, or in a scope with propagation 'not-supported'.`;
      throw new TxboundError('TX_PROPAGATION', message);
    }
    if (transaction && transaction.state.is !== 'committed') throw transaction.closed();

    const inside = { ...frame, scope: undefined };
    if (frame.sandbox || Pin.pinFor(frame, lending)?.open) return runIn(inside, () => attempt(() => fn(), undefined));
    const callSite = new CallSite(Database.prototype.withConnection);
    return new Pin(lending, frame, name, maxAgeMs, callSite).run(inside, fn);
  }

  /** Who holds the connections, who waits, and where the time has gone. It needs no connection. */
  snapshot(): Snapshot {
    return this.#lending.snapshot();
  }

  /** Refuses new work, lets running work and hooks finish within the grace period, and rolls back the rest. */
  async close(options: CloseOptions = {}): Promise<void> {
    const { graceMs } = parseOptions(closeSchema, options, 'close');
    await (this.#closing ??= this.#lending.close(graceMs));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #run<T>(method: 'query' | 'execute', sql: string | StatementOptions, values: unknown): Promise<[T, FieldPacket[]]> {
    let settle!: (result: [T, FieldPacket[]] | Promise<never>) => void;
    const promise = new Promise<[T, FieldPacket[]]>((resolve) => (settle = resolve));
    let joined = false;
    try {
      joined = this.#submit(method, method, sql, values, (error, result, fields) => {
        if (!error) return settle([result as T, fields as FieldPacket[]]);
        // Its transaction reports this failure too, so a statement that nobody awaits need not crash the process.
        if (joined && (error instanceof TxboundError || isConnectionLost(error))) promise.catch(() => undefined);
        settle(rejectFromCaller(error));
      });
    } catch (error) {
      settle(Promise.reject(error));
    }
    return promise;
  }

  #submit(
    method: 'query' | 'execute' | 'stream',
    via: Job['via'],
    sql: string | StatementOptions,
    values: unknown,
    reply: Job['reply'],
  ): boolean {
    const given = typeof sql === 'string' ? undefined : sql;
    const text = given ? given.sql : sql;
    if (typeof text !== 'string') throw invalid(method, 'expected SQL text, or options with "sql"');
    if (typeof values === 'function') throw invalid(method, 'it takes no callback');

    const bound = values === undefined ? given?.values : values;
    // Not a spread: V8 gives each object a new shape when keys are added after one.
    const options = Object.assign({}, given, {
      sql: text,
      values: copyOf(bound) as QueryValues,
      timeout: undefined,
    });
    const maxAgeMs = given?.maxAgeMs ?? (given?.timeout || undefined);
    const limitMs = maxAgeMs === undefined ? undefined : parseOptions(statementSchema, { maxAgeMs }, method).maxAgeMs;
    return submit(
      this.#lending,
      { statement: Statement.of(text), via, options, reply },
      limitMs,
      Database.prototype[method],
    );
  }
}

/**
 * Gives a server's error the stack of the code that awaits it, at no cost to statements that succeed. The two pauses
 * let the statement's promise adopt this one, which is how V8 finds the async frames.
 */
async function rejectFromCaller(error: Error): Promise<never> {
  await undefined;
  await undefined;
  if (isFromServer(error)) Error.captureStackTrace(error);
  throw error;
}
