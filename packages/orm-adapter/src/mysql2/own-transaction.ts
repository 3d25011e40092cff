import { TxboundError } from 'txbound';
import type { ManualTransaction } from 'txbound/adapter';
import { anew, LibraryTransaction } from './library-transaction.js';
import { formatSql } from './pool-options.js';
import { RolledBack } from './rolled-back.js';
import type { Call, Sender } from './sender.js';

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

  /** Rejects if the server cannot parse `call`. Such a statement commits nothing, whatever its first word. */
  async checkSyntax({
    via,
    sql,
    values = typeof sql === 'string' ? undefined : (sql.values as unknown),
  }: Call): Promise<void> {
    // Named placeholders are filled in by the driver, so their text is not known here.
    if (values?.constructor === Object) return;
    const text = typeof sql === 'string' ? sql : sql.sql;
    const whole = via === 'execute' ? text : formatSql(this.sender, text, values);
    await this.sendOwn(formatSql(this.sender, 'PREPARE txbound_syntax FROM ?', [whole])).then(
      () => this.sendOwn('DEALLOCATE PREPARE txbound_syntax'),
      (error: { code?: string }) => error.code === 'ER_PARSE_ERROR' && Promise.reject(error),
    );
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
