import { TxboundError } from 'txbound';
import type { Statement } from 'txbound/adapter';
import type { Result } from './sender.js';

/**
 * A connection's first statement, where that changes only the session. If a library took the connection for it alone,
 * the release undoes it. Nothing shows that before the release, which each library makes in a `finally` of the query,
 * so an error thrown there reaches the query's caller.
 */
export class LoneStatement {
  readonly #operation: string;
  #justAnswered = false;

  /** Call before anything else waits for `result`. */
  constructor({ operation }: Statement, result: Promise<Result>) {
    this.#operation = operation;
    // A microtask later than the connection's own caller hears: thrown in its callback, an error would end the process.
    void result.then(
      ([rows]) => tookEffect(rows) && queueMicrotask(() => this.#markAnswered()),
      () => undefined,
    );
  }

  /** Throws if the connection is being released straight after the answer. */
  checkRelease(): void {
    if (!this.#justAnswered) return;
    throw new TxboundError(
      'STATEMENT_REFUSED',
      `This ${this.#operation} statement only changed its session, which was then released and reset, so it has no ` +
        'effect. Use the option sessionVariables for settings, withTransaction() for transactions, and ' +
        'db.withConnection() for named locks and other session state.',
    );
  }

  #markAnswered(): void {
    this.#justAnswered = true;
    setImmediate(() => (this.#justAnswered = false));
  }
}

/** Rows come from GET_LOCK, and whoever did not get the lock has good reason to let go of the connection. */
function tookEffect(rows: unknown): boolean {
  return !Array.isArray(rows) || Number(Object.values((rows[0] ?? {}) as object)[0]) === 1;
}
