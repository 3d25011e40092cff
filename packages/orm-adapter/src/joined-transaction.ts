import type { Context, Scope } from 'txbound/adapter';
import { LibraryTransaction } from './library-transaction.js';
import type { Sender } from './sender.js';
import { Turns } from './turns.js';

/** No savepoint of the library's can have this name. */
const START = '';

const turnsByScope = new WeakMap<Scope, Turns>();

/** A library's transaction inside `withTransaction`: a savepoint, which never commits anything. */
export class JoinedTransaction extends LibraryTransaction {
  readonly #turns: Turns;
  readonly #joined: Promise<void>;
  #leaveScope!: () => void;

  constructor(sender: Sender, context: Context, scope: Scope) {
    super(sender, context, scope);
    this.#turns = turnsByScope.get(scope) ?? new Turns();
    turnsByScope.set(scope, this.#turns);
    // While it is open the scope cannot succeed.
    this.#joined = scope.join(() => new Promise((resolve) => (this.#leaveScope = resolve)));
    this.savepoints.add(START);
  }

  begin(): Promise<void> {
    return this.#turns.take(this);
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
    this.scope.doom("a query builder's transaction was left without COMMIT or ROLLBACK", reason);
    void this.#leave();
  }

  protected override onIdle(): void {
    this.#turns.noticeIdle();
  }

  #leave(): Promise<void> {
    this.savepoints.release(START);
    this.#turns.leave(this);
    this.#leaveScope();
    return this.#joined;
  }
}
