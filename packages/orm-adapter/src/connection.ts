import { Transform } from 'node:stream';
import { RowStream } from 'txbound/adapter';
import type { Handle } from './handle.js';
import { answer, CallbackClient, PromiseClient, type Callback } from './queryable.js';
import type { Result } from './sender.js';

/** A handle in the shape of mysql2's `PoolConnection`. */
export class Connection extends CallbackClient {
  readonly #handle: Handle;
  /** The connection's latest stream. */
  #rows: RowStream | undefined;
  #promised: PromiseConnection | undefined;
  #knexUid: unknown;

  constructor(handle: Handle) {
    super((call) => handle.run(call));
    this.#handle = handle;
  }

  get connection(): this {
    return this;
  }

  get threadId(): number | undefined {
    return this.#handle.threadId;
  }

  get __knexUid(): unknown {
    return this.#knexUid;
  }

  /** Knex marks each connection that it takes. It takes them from a promise callback, far from the application's code. */
  set __knexUid(uid: unknown) {
    this.#knexUid = uid;
    this.#handle.blamesFirstStatement = true;
  }

  promise(): PromiseConnection {
    return (this.#promised ??= new PromiseConnection(this, this.#handle));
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
    this.#handle.release();
  }

  /** Drizzle's iterator ends with this, and leaves its stream paused if the loop stopped early. */
  end(callback?: Callback): void {
    this.#rows?.destroy();
    this.release();
    if (callback) process.nextTick(callback, null);
  }

  destroy(): void {
    this.#rows?.destroy();
    this.#handle.destroy();
  }

  [Symbol.dispose](): void {
    this.release();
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
  readonly connection: Connection;
  readonly #handle: Handle;

  constructor(connection: Connection, handle: Handle) {
    super((call) => handle.run(call));
    this.#handle = handle;
    this.connection = connection;
  }

  get threadId(): number | undefined {
    return this.connection.threadId;
  }

  async beginTransaction(): Promise<void> {
    await this.query('START TRANSACTION');
  }

  async commit(): Promise<void> {
    await this.query('COMMIT');
  }

  /** A `catch` calls this even if its error came before `beginTransaction`, and that error must survive. */
  async rollback(): Promise<void> {
    if (!this.#handle.untouched) await this.query('ROLLBACK');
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

  async [Symbol.asyncDispose](): Promise<void> {
    this.release();
  }
}
