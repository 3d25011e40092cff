import type * as mysql2 from 'mysql2';
import type { Database } from 'txbound';
import { check, currentContext } from 'txbound/adapter';
import { poolConfig } from './config.js';
import { Connection, type PromiseConnection } from './connection.js';
import { PlainHandle } from './handle.js';
import { CallbackClient, PromiseClient, type Callback } from './queryable.js';
import { Sender, type Call, type Result } from './sender.js';
import { SessionHandle } from './session-handle.js';

/** mysql2's `Pool`, with `end` also typed as Knex asks. */
export type Mysql2Pool = mysql2.Pool & { end(callback?: (error?: Error) => void): void };

/**
 * A drop-in for mysql2's pool, in callback style, with `promise()` for the other. Inside `withTransaction` its queries
 * join that, and transactions on its connections become savepoints. Ending it leaves `db` open.
 */
export function mysql2Pool(db: Database): Mysql2Pool {
  return poolOf(new Sender(db, 'mysql2', 'mysql2Pool'));
}

/** Gives a connection. `entry` is the method that was called. */
type Connect = (sender: Sender, entry: (...args: never[]) => unknown) => Promise<Connection>;

export function poolOf(sender: Sender, connect: Connect = takeConnection): Mysql2Pool {
  // Callers ask for the whole of mysql2's type. What cannot be honoured throws, and names the alternative.
  return new Pool(sender, connect) as unknown as Mysql2Pool;
}

const takeConnection: Connect = async (sender, entry) =>
  new Connection(sender, await SessionHandle.take(sender, entry));

/** For a library that releases a callback's connection with its transaction. That needs no session but the transaction's. */
export const connectSparingly: Connect = (sender, entry) =>
  sender.attachment.isOpening(currentContext())
    ? Promise.resolve(new Connection(sender, new SessionHandle(sender)))
    : takeConnection(sender, entry);

class Pool extends CallbackClient {
  readonly #promised = new PromisePool(this.sender, this);

  constructor(
    sender: Sender,
    readonly connect: Connect,
  ) {
    super(sender);
    this.on('newListener', refusePoolEvents);
  }

  get config(): object {
    return poolConfig(this.sender);
  }

  promise(): PromisePool {
    return this.#promised;
  }

  getConnection(callback: (error: Error | null, connection?: Connection) => void): void {
    void this.connect(this.sender, this.getConnection).then((connection) => callback(null, connection), callback);
  }

  releaseConnection(connection: Connection | PromiseConnection): void {
    connection.release();
  }

  /** The database belongs to whoever created it, and may serve others. */
  end(callback?: Callback): void {
    if (callback) process.nextTick(callback);
  }

  [Symbol.dispose](): void {}

  protected run(call: Call): Promise<Result> {
    return new PlainHandle(this.sender).run(call);
  }
}

class PromisePool extends PromiseClient {
  constructor(
    sender: Sender,
    readonly pool: Pool,
  ) {
    super(sender);
    this.on('newListener', refusePoolEvents);
  }

  getConnection(): Promise<PromiseConnection> {
    return this.pool.connect(this.sender, this.getConnection).then((connection) => connection.promise());
  }

  releaseConnection(connection: PromiseConnection): void {
    connection.release();
  }

  async end(): Promise<void> {}

  async [Symbol.asyncDispose](): Promise<void> {}

  protected run(call: Call): Promise<Result> {
    return new PlainHandle(this.sender).run(call);
  }
}

function refusePoolEvents(event: string | symbol): void {
  if (event === 'connection') {
    throw check.invalid(
      'mysql2Pool',
      "a 'connection' listener would never run. Give its settings to createDatabase() as sessionVariables",
    );
  }
  if (event === 'acquire' || event === 'release' || event === 'enqueue') {
    throw check.invalid(
      'mysql2Pool',
      `there is no '${event}' event. Watch the pool with db.snapshot(), onEvent or its metrics`,
    );
  }
}
