import { TxboundError } from 'txbound';
import type { ManualTransaction } from 'txbound/adapter';
import { anew, LibraryTransaction } from './library-transaction.js';
import { RolledBack } from './rolled-back.js';
import type { Sender } from './sender.js';

/** A library's transaction outside `withTransaction`: a real one. */
export class OwnTransaction extends LibraryTransaction {
  readonly #transaction: ManualTransaction;
  /** Resolves once it has let go of the session, for whatever reason. */
  readonly #settled: Promise<void>;

  constructor(sender: Sender, transaction: ManualTransaction, onTimeout: (error: Error) => void) {
    super(sender, transaction.context, transaction.scope, true);
    this.#transaction = transaction;
    this.#settled = transaction.outcome.catch((error: unknown) => {
      if (error instanceof TxboundError && error.code === 'TX_TIMEOUT') onTimeout(error);
    });
  }

  /** The first statement is what starts it on the server. */
  startNow(): Promise<unknown> {
    return this.sendOwn('DO 0');
  }

  /** Code that goes on after a timeout gets that error from its next statement. */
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
    return this.#settled;
  }

  protected drop(reason: Error): void {
    this.#transaction.rollBack(reason);
  }
}
