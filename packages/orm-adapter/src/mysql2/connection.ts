import { Transform } from 'node:stream';
import type { PoolOptions } from 'mysql2';
import { RowStream } from 'txbound/adapter';
import { connectionConfig, withConfig } from './config.js';
import type { Handle } from './handle.js';
import { answer, CallbackClient, PromiseClient, type Callback } from './queryable.js';
import type { Call, Result, Sender } from './sender.js';

/** A handle in the shape of mysql2's `PoolConnection`. */
export class Connection extends CallbackClient {
  /** The connection's latest stream. */
  #rows: RowStream | undefined;
  #promised: PromiseConnection | undefined;
  #config: PoolOptions | undefined;

  constructor(
    sender: Sender,
    readonly handle: Handle,
  ) {
    super(sender);
  }

  get connection(): this {
    return this;
  }

  get threadId(): number | undefined {
    return this.handle.threadId;
  }

  get config(): PoolOptions {
    return (this.#config ??= connectionConfig(this.sender));
  }

  /** A pooled connection is connected already. */
  connect(callback?: Callback): void {
    if (callback) process.nextTick(callback, null);
  }

  promise(): PromiseConnection {
    return (this.#promised ??= new PromiseConnection(this.sender, this));
  }

  beginTransaction(callback?: Callback): void {
    answer(this.promise().query('START TRANSACTION'), callback);
  }

  commit(callback?: Callback): void {
    answer(this.promise().query('COMMIT'), callback);
  }

  rollback(callback?: Callback): void {
    answer(this.promise().rollback().then(noRows), callback);
  }

  ping(callback?: Callback): void {
    answer(this.promise().query('SELECT 1'), callback);
  }

  release(): void {
    this.handle.release();
  }

  /** Drizzle's iterator ends with this, and leaves its stream paused if the loop stopped early. */
  end(callback?: Callback): void {
    this.#rows?.destroy();
    this.release();
    if (callback) process.nextTick(callback, null);
  }

  destroy(): void {
    this.#rows?.destroy();
    this.handle.cancel();
    this.release();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** `execute` prepares each text once for each session, so there is nothing to do yet. */
  prepare(sql: Call['sql'], callback: (error: null, statement: object) => void): void {
    const execute = (values: unknown, done?: Callback): unknown => this.execute(sql, values, done);
    process.nextTick(callback, null, { execute, close() {} });
  }

  unprepare(): void {}

  pause(): void {
    this.#rows?.pause();
  }

  resume(): void {
    this.#rows?.resume();
  }

  run(call: Call): Promise<Result> {
    return this.handle.run(this.#config ? withConfig(call, this.#config) : call);
  }

  protected override newRows(): RowStream {
    return (this.#rows = new ConnectionRows(undefined));
  }
}

/**
 * Knex pipes the rows into a stream of its own, and closes them only a tick after the reader has left that one. By
 * then the transaction's callback may have returned, and would be failed for a stream that nobody reads.
 */
class ConnectionRows extends RowStream {
  override pipe<T extends NodeJS.WritableStream>(destination: T, options?: { end?: boolean | undefined }): T {
    if (destination instanceof Transform) {
      const destroy = destination._destroy;
      destination._destroy = (error, done) => {
        this.onAbandoned?.();
        destroy.call(destination, error, done);
      };
    }
    return super.pipe(destination, options);
  }
}

function noRows(): Result {
  return [undefined, undefined];
}

/** The same handle in the shape of `mysql2/promise`. */
export class PromiseConnection extends PromiseClient {
  constructor(
    sender: Sender,
    readonly connection: Connection,
  ) {
    super(sender);
  }

  get threadId(): number | undefined {
    return this.connection.threadId;
  }

  get config(): PoolOptions {
    return this.connection.config;
  }

  async connect(): Promise<void> {}

  async beginTransaction(): Promise<void> {
    await this.query('START TRANSACTION');
  }

  async commit(): Promise<void> {
    await this.query('COMMIT');
  }

  /** A `catch` calls this even if its error came before `beginTransaction`, and that error must survive. */
  async rollback(): Promise<void> {
    if (!this.connection.handle.untouched) await this.query('ROLLBACK');
  }

  release(): void {
    this.connection.release();
  }

  async end(): Promise<void> {
    this.connection.end();
  }

  destroy(): void {
    this.connection.destroy();
  }

  async prepare(sql: Call['sql']): Promise<object> {
    return { execute: (values: unknown) => this.execute(sql, values), async close() {} };
  }

  unprepare(): void {}

  async [Symbol.asyncDispose](): Promise<void> {
    this.release();
  }

  protected run(call: Call): Promise<Result> {
    return this.connection.run(call);
  }
}
