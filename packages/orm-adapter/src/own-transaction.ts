import { Transaction, type Frame, type Plan } from '../../core/dist/internal.js';
import type { Settings } from './control.js';
import { anew, LibraryTransaction } from './library-transaction.js';
import type { Sender } from './sender.js';

/** A library's transaction outside `withTransaction`: a real one, whose callback ends at COMMIT or ROLLBACK. */
export class OwnTransaction extends LibraryTransaction {
  /** Resolves once it has let go of the connection, for whatever reason. */
  readonly settled: Promise<void>;

  readonly #settings: Settings;
  readonly #outcome: Promise<void>;
  #succeed: (() => void) | undefined;
  #fail: ((reason: unknown) => void) | undefined;

  /** `frame` is outside every scope, and has the pin to run on. */
  constructor(sender: Sender, frame: Frame, plan: Plan & { options: Settings }) {
    const transaction = new Transaction(plan, frame, performance.now());
    super(sender, { ...frame, scope: transaction.root }, transaction.root);
    this.#settings = plan.options;
    this.#outcome = transaction.run(
      () => new Promise<void>((succeed, fail) => void ([this.#succeed, this.#fail] = [succeed, fail])),
    );
    this.settled = this.#outcome.catch(() => undefined);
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
    this.#succeed?.();
    return this.#outcome;
  }

  protected undo(): Promise<void> {
    this.drop(new RolledBack());
    return this.settled;
  }

  protected drop(reason: Error): void {
    this.#fail?.(reason);
  }
}

/** Stands in for the application's error, which the library keeps to itself. */
class RolledBack extends Error {
  override readonly name = 'ROLLBACK';
  override readonly message = 'The query builder rolled its transaction back.';
}
