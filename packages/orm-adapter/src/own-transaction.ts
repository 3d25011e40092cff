import type { ManualTransaction, Settings } from 'txbound/adapter';
import { anew, LibraryTransaction } from './library-transaction.js';
import type { Sender } from './sender.js';

/** A library's transaction outside `withTransaction`: a real one, whose callback ends at COMMIT or ROLLBACK. */
export class OwnTransaction extends LibraryTransaction {
  /** Resolves once it has let go of the connection, for whatever reason. */
  readonly settled: Promise<void>;

  readonly #settings: Settings;
  readonly #transaction: ManualTransaction;

  constructor(sender: Sender, transaction: ManualTransaction, settings: Settings) {
    super(sender, transaction.context, transaction.scope);
    this.#settings = settings;
    this.#transaction = transaction;
    this.settled = transaction.outcome.catch(() => undefined);
  }

  begin(): Promise<unknown> {
    // The first statement is what starts it on the server.
    return this.#settings.consistentSnapshot ? this.sendOwn('DO 0') : Promise.resolve();
  }

  /** A library's callback cannot be rejected from outside, so its next statement brings the news of a timeout. */
  protected override refusal(): Error | undefined {
    const { state } = this.scope.transaction;
    return state.is === 'failed' && !this.ended ? anew(state.error as Error) : super.refusal();
  }

  protected keep(): Promise<void> {
    this.#transaction.commit();
    return this.#transaction.outcome;
  }

  protected undo(): Promise<void> {
    this.drop(new RolledBack());
    return this.settled;
  }

  protected drop(reason: Error): void {
    this.#transaction.rollBack(reason);
  }
}

/** Stands in for the application's error, which the library keeps to itself. */
class RolledBack extends Error {
  override readonly name = 'ROLLBACK';
  override readonly message = 'The query builder rolled its transaction back.';
}
