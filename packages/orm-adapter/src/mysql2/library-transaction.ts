import { setImmediate as nextTurn } from 'node:timers/promises';
import { TxboundError } from 'txbound';
import { currentContext, type Context, type Scope, type Sent, type Statement } from 'txbound/adapter';
import type { SavepointControl } from './control.js';
import { Savepoints } from './savepoints.js';
import type { Call, Result, Sender } from './sender.js';

/** What a library began with BEGIN, until its COMMIT or ROLLBACK. */
export abstract class LibraryTransaction {
  readonly scope: Scope;

  protected readonly sender: Sender;
  protected readonly context: Context;
  protected readonly savepoints: Savepoints;
  /** Whether it has sent anything that may change a row. */
  protected wrote = false;

  /** Replies come in order, so the transaction is busy until this has settled. */
  #latest: Sent | undefined;
  #ended = false;

  /** `alone`: no statement but the library's can run in `scope`. */
  constructor(sender: Sender, context: Context, scope: Scope, alone: boolean) {
    this.context = context;
    this.scope = scope;
    this.savepoints = new Savepoints(scope, alone, (sql, from) => this.sendOwn(sql, from));
    this.sender = sender;
  }

  /** True after a failed COMMIT, too. */
  get ended(): boolean {
    return this.#ended;
  }

  /** Ends it without COMMIT or ROLLBACK, and without waiting. */
  protected abstract drop(reason: Error): void;
  protected abstract keep(): Promise<void>;
  /** Never rejects. */
  protected abstract undo(): Promise<void>;

  /** Its statements run in their caller's scope, if that is its own or lies inside that. */
  contextFor(caller: Context): Context {
    return this.scope.owner.contains(caller.scope) ? caller : this.context;
  }

  send(context: Context, call: Call, statement: Statement): Sent {
    this.#checkOpen();
    this.wrote ||= statement.writes;
    const sent = this.savepoints.cover(context, () => this.sender.send(context, call));
    if (!sent.settled) this.#latest = sent;
    return sent;
  }

  async control({ is, name }: SavepointControl, context: Context): Promise<void> {
    // After a deadlock too: the library would report a failure here in place of the error that caused the rollback.
    if (is === 'rollback to' && !this.#ended) return this.savepoints.rollBackTo(name);
    this.#checkOpen();
    if (is === 'savepoint') this.savepoints.add(name, context, this.sender.attachment.claim(currentContext()));
    else this.savepoints.release(name);
  }

  async commit(): Promise<void> {
    // On a real connection COMMIT queues behind earlier statements. So does this, and it hurries an open stream.
    if (this.#busy) await this.sendOwn('DO 0').catch(() => undefined);
    if (this.#ended) this.#checkOpen();
    this.#ended = true;
    await this.keep();
  }

  async rollBack(): Promise<void> {
    if (this.#ended) return;
    const busy = this.#busy;
    this.#ended = true;
    await this.undo();
    // Code that was awaiting those statements must make its next move before the library hears that it is over.
    if (busy) await nextTurn();
  }

  /** With no `reason`, its connection was released. */
  abandon(reason?: Error): void {
    if (this.#ended) return;
    this.#ended = true;
    const { transaction } = this.scope;
    if (!reason && this.wrote && transaction.state.is === 'open') {
      const message = `${transaction}, opened at ${transaction.plan.callSite}: ${RELEASED_OPEN}`;
      transaction.report({ type: 'left-open', transaction: transaction.info.name, message });
    }
    this.drop(reason ?? new TxboundError('TX_CLOSED', RELEASED_OPEN));
  }

  protected sendOwn(sql: string, context = this.context): Promise<Result> {
    return this.sender.attachment.sendUnchecked(context, sql);
  }

  /** Why it takes no more statements, if it does not. */
  protected refusal(): Error | undefined {
    return this.scope.refusal() ?? (this.#ended ? transactionEnded() : undefined);
  }

  get #busy(): boolean {
    return this.#latest?.settled === false;
  }

  #checkOpen(): void {
    const refusal = this.refusal();
    if (refusal) throw refusal;
  }
}

const RELEASED_OPEN =
  'A connection was released while its transaction was open, so its writes are rolled back. Commit or roll back first.';

/** A copy, since libraries write their SQL into the errors that they are given. */
export function anew(error: Error): Error {
  return error instanceof TxboundError ? new TxboundError(error.code, error.message, { cause: error.cause }) : error;
}

export function transactionEnded(): TxboundError {
  const message =
    'The transaction on this connection has failed or is rolling back, so it takes no more work. Await everything ' +
    'that belongs inside it.';
  return new TxboundError('TX_CLOSED', message);
}
