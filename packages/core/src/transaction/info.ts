import type { Transaction } from './transaction.js';

/** What the application sees of a transaction. There is no commit or rollback here to forget. */
export class TransactionInfo {
  readonly id: string;
  readonly #transaction: Transaction;
  // Made on demand: few callers read `signal`, and a controller is costly.
  #controller: AbortController | undefined;

  /** @internal */
  constructor(transaction: Transaction) {
    this.id = transaction.id;
    this.#transaction = transaction;
  }

  get name(): string {
    return this.#transaction.plan.name;
  }

  /** The id that `SHOW PROCESSLIST` and `innodb_trx` show. Undefined before the first statement. */
  get threadId(): number | undefined {
    return this.#transaction.resource?.threadId;
  }

  /** Aborts when the transaction fails, with the caller's error as its reason. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      const { state } = this.#transaction;
      if (state.is === 'failed') this.#controller.abort(state.error);
    }
    return this.#controller.signal;
  }

  /** @internal */
  static abort(info: TransactionInfo, reason: unknown): void {
    info.#controller?.abort(reason);
  }
}
