import { setImmediate as nextTurn } from 'node:timers/promises';
import { TxboundError } from 'txbound';
import type { Context, Scope } from 'txbound/adapter';
import type { SavepointControl } from './control.js';
import { onSettled } from './on-settled.js';
import { Savepoints } from './savepoints.js';
import type { Call, Result, Sender } from './sender.js';

/** What a library began with BEGIN, until its COMMIT or ROLLBACK. */
export abstract class LibraryTransaction {
  /** Where its statements run, unless their caller is in another scope of the same transaction. */
  readonly context: Context;

  protected readonly scope: Scope;
  protected readonly savepoints: Savepoints;

  readonly #sender: Sender;
  #running = 0;
  #ended = false;

  constructor(sender: Sender, context: Context, scope: Scope) {
    this.context = context;
    this.scope = scope;
    this.savepoints = new Savepoints(scope, (sql, from) => this.sendOwn(sql, from));
    this.#sender = sender;
  }

  get busy(): boolean {
    return this.#running > 0;
  }

  /** True after a failed COMMIT, too. */
  get ended(): boolean {
    return this.#ended;
  }

  /** Resolves when BEGIN may be answered. */
  abstract begin(): Promise<unknown>;
  /** Ends it without COMMIT or ROLLBACK, and without waiting. */
  protected abstract drop(reason: Error): void;
  protected abstract keep(): Promise<void>;
  /** Never rejects. */
  protected abstract undo(): Promise<void>;
  protected onIdle(): void {}

  send(context: Context, call: Call): Promise<Result> {
    this.#checkOpen();
    return this.savepoints.cover(() => this.#counted(this.#sender.send(context, call)));
  }

  async control({ is, name }: SavepointControl, context: Context): Promise<void> {
    // After a deadlock too: the library would report a failure here in place of the error that caused the rollback.
    if (is === 'rollback to' && !this.#ended) return this.savepoints.rollBackTo(name);
    this.#checkOpen();
    if (is === 'savepoint') this.savepoints.add(name, context);
    else this.savepoints.release(name);
  }

  async commit(): Promise<void> {
    // On a real connection COMMIT queues behind earlier statements. So does this, and it hurries an open stream.
    if (this.busy) await this.sendOwn('DO 0').catch(() => undefined);
    if (this.#ended) this.#checkOpen();
    this.#ended = true;
    await this.keep();
  }

  async rollBack(): Promise<void> {
    if (this.#ended) return;
    const { busy } = this;
    this.#ended = true;
    await this.undo();
    // Code that was awaiting those statements must make its next move before the library hears that it is over.
    if (busy) await nextTurn();
  }

  abandon(reason: Error): void {
    if (this.#ended) return;
    this.#ended = true;
    this.drop(reason);
  }

  protected sendOwn(sql: string, context = this.context): Promise<Result> {
    return this.#counted(this.#sender.attachment.sendUnchecked(context, sql));
  }

  /** Why it takes no more statements, if it does not. */
  protected refusal(): Error | undefined {
    return this.scope.refusal() ?? (this.#ended ? transactionEnded() : undefined);
  }

  #checkOpen(): void {
    const refusal = this.refusal();
    if (refusal) throw refusal;
  }

  #counted(result: Promise<Result>): Promise<Result> {
    this.#running++;
    return onSettled(result, () => --this.#running === 0 && this.onIdle());
  }
}

/** A copy, since libraries write their SQL into the errors that they are given. */
export function anew(error: Error): Error {
  return error instanceof TxboundError ? new TxboundError(error.code, error.message, { cause: error.cause }) : error;
}

export function transactionEnded(): TxboundError {
  const message =
    "The query builder's transaction on this connection has failed or is rolling back, so it takes no more work. " +
    'Await everything that belongs inside it.';
  return new TxboundError('TX_CLOSED', message);
}
