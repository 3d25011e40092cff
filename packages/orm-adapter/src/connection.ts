import type { Readable } from 'node:stream';
import type { Handle } from './handle.js';
import { answer, CallbackClient, PromiseClient, type Callback } from './queryable.js';

/** A handle in the shape of mysql2's `PoolConnection`. */
export class Connection extends CallbackClient {
  readonly #handle: Handle;
  /** The connection's latest stream. */
  #rows: Readable | undefined;
  #promised: PromiseConnection | undefined;

  constructor(handle: Handle) {
    super((call) => {
      if (typeof call.via === 'object') this.#rows = call.via;
      return handle.run(call);
    });
    this.#handle = handle;
  }

  get connection(): this {
    return this;
  }

  get threadId(): number | undefined {
    return this.#handle.threadId;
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
    answer(this.promise().query('ROLLBACK'), callback);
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
}

/** The same handle in the shape of `mysql2/promise`. */
export class PromiseConnection extends PromiseClient {
  readonly connection: Connection;

  constructor(connection: Connection, handle: Handle) {
    super((call) => handle.run(call));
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

  async rollback(): Promise<void> {
    await this.query('ROLLBACK');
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
