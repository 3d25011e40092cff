import type * as mysql2 from 'mysql2';
import type { Database } from 'txbound';
import { check, currentContext } from 'txbound/adapter';
import { Connection, type PromiseConnection } from './connection.js';
import { Handle } from './handle.js';
import { CallbackClient, PromiseClient, type Callback, type Run } from './queryable.js';
import { Sender } from './sender.js';
import { avoidOccupied } from './occupied-sessions.js';

/** mysql2's `Pool`, with `end` also typed as Knex asks. */
export type Mysql2Pool = mysql2.Pool & { end(callback?: (error?: Error) => void): void };

/**
 * A stand-in for mysql2's pool, for Kysely, Drizzle and Knex. Inside `withTransaction` their queries join it, and
 * their own transactions become savepoints. Ending it leaves `db` open.
 */
export function mysql2Pool(db: Database): Mysql2Pool {
  return poolOf(new Sender(db, 'query builder', 'mysql2Pool'));
}

export function poolOf(sender: Sender): Mysql2Pool {
  // Drizzle asks for the whole of mysql2's type. What cannot be honoured throws, and names the alternative.
  return new Pool(sender) as unknown as Mysql2Pool;
}

class Pool extends CallbackClient {
  readonly #sender: Sender;
  readonly #promised: PromisePool;

  constructor(sender: Sender) {
    super((call) => {
      try {
        return sender.send(avoidOccupied(currentContext(), sender), call);
      } catch (error) {
        return Promise.reject(error);
      }
    });
    this.#sender = sender;
    this.#promised = new PromisePool(this, sender, this.run);
    this.on('newListener', refusePoolEvents);
  }

  promise(): PromisePool {
    return this.#promised;
  }

  getConnection(callback: (error: Error | null, connection?: Connection) => void): void {
    void Handle.take(this.#sender, this.getConnection).then(
      (handle) => callback(null, new Connection(handle)),
      callback,
    );
  }

  releaseConnection(connection: Connection | PromiseConnection): void {
    connection.release();
  }

  /** The database belongs to whoever created it, and may serve others. */
  end(callback?: Callback): void {
    if (callback) process.nextTick(callback);
  }

  [Symbol.dispose](): void {}
}

class PromisePool extends PromiseClient {
  readonly pool: Pool;
  readonly #sender: Sender;

  constructor(pool: Pool, sender: Sender, run: Run) {
    super(run);
    this.pool = pool;
    this.#sender = sender;
    this.on('newListener', refusePoolEvents);
  }

  getConnection(): Promise<PromiseConnection> {
    return Handle.take(this.#sender, this.getConnection).then((handle) => new Connection(handle).promise());
  }

  releaseConnection(connection: PromiseConnection): void {
    connection.release();
  }

  async end(): Promise<void> {}

  async [Symbol.asyncDispose](): Promise<void> {}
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
