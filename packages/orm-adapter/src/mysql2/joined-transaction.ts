import type { Context, Scope, StandInScope } from 'txbound/adapter';
import { LibraryTransaction } from './library-transaction.js';
import type { Sender } from './sender.js';

/** No savepoint of the library's can have this name. */
const START = '';

/** A library's transaction inside `withTransaction`: a savepoint, which never commits anything. */
export class JoinedTransaction extends LibraryTransaction {
  readonly #joined: Promise<void>;
  #leaveScope!: () => void;

  /** One that has a callback has a nested scope, `standIn`, for its savepoint. */
  constructor(sender: Sender, context: Context, scope: Scope, standIn: StandInScope | undefined) {
    super(sender, context, scope, false);
    // While it is open the scope cannot succeed.
    this.#joined = scope.join(() => new Promise((resolve) => (this.#leaveScope = resolve)));
    this.savepoints.add(START, undefined, standIn);
  }

  protected keep(): Promise<void> {
    const refusal = this.scope.refusal();
    const left = this.#leave();
    return refusal ? Promise.reject(refusal) : left;
  }

  protected async undo(): Promise<void> {
    await this.savepoints.rollBackTo(START);
    await this.#leave();
  }

  protected drop(reason: Error): void {
    if (this.wrote) this.scope.doom("a connection's transaction was left without COMMIT or ROLLBACK", reason);
    void this.#leave();
  }

  #leave(): Promise<void> {
    this.savepoints.release(START);
    this.#leaveScope();
    return this.#joined;
  }
}
