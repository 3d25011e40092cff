import { performance } from '../clock.js';
import type { Frame } from '../context/frame.js';
import { Deadline } from '../deadline.js';
import type { Query } from '../mysql/command.js';
import { Effect } from '../mysql/effects.js';
import type { Session } from '../mysql/session.js';
import type { CallSite } from '../observe/call-site.js';
import type { Transaction } from '../transaction/transaction.js';
import type { SessionLease } from './lease.js';
import type { PoolSource } from './pool-source.js';
import { Reservation } from './reservation.js';
import { sourceFor } from './source.js';

const MAY_TAKE_NAMED_LOCK = Effect.TakesNamedLock | Effect.RunsProcedure | Effect.CallsFunction;

/**
 * A reservation with no callback, as from `getConnection()`. Nothing ensures its release, so it is reclaimed when it
 * has been unused for the age limit. Each statement and transaction on it has that limit too.
 */
export class TakenConnection extends Reservation {
  override readonly limitsStatements = true;
  override keepsHistory = false;
  readonly sharedCallSite: CallSite;

  #mayHaveNamedLock = false;

  constructor(home: PoolSource, frame: Frame, name: string, callSite: CallSite) {
    super(home, frame, name, home.config.maxAgeMs, callSite);
    this.sharedCallSite = callSite;
  }

  /** Lends its session to `transaction` if that would otherwise borrow a second one. */
  offerTo(transaction: Transaction): void {
    if (transaction.lease || !transaction.running || this.busy || !this.open) return;
    if (sourceFor(this.home, transaction.frame) === this.home) transaction.enlist(this.lend(transaction));
  }

  /** Takes the session back from a holder that is out of time. */
  reclaim(error: Error): void {
    if (!this.#mustStay) this.interrupt(error);
  }

  override takeBack(lease: SessionLease): void {
    this.#mayHaveNamedLock ||= (lease.effects & MAY_TAKE_NAMED_LOCK) !== 0;
    // A transaction that was opened with `autocommit = 0` has no limit but this one.
    if (!this.manual.isOpen) this.ageLimit?.postpone(performance.now() + this.maxAgeMs);
    super.takeBack(lease);
  }

  /** It may well serve one statement. That has its comment for a tag, which saves the server a SET. */
  override prepare(session: Session, query: Query): void {
    const { statement } = query;
    this.#mayHaveNamedLock ||= statement.has(MAY_TAKE_NAMED_LOCK);
    if (this.hasDiagnostics || statement.changesSession || this.#mayHaveNamedLock) return super.prepare(session, query);
    this.home.prepare(session, query);
    this.hasDiagnostics = true;
  }

  protected override get silenceMs(): number {
    return this.#mustStay ? Infinity : this.maxAgeMs;
  }

  protected override expire(): void {
    if (this.manual.isOpen || !(this.busy || this.#mustStay)) return super.expire();
    if (!this.busy) this.lease.watch.reportSlow();
    this.ageLimit = new Deadline(performance.now() + this.maxAgeMs, () => this.expire());
  }

  /** A named lock's holder would not notice its loss, and would carry on beside the next holder. */
  get #mustStay(): boolean {
    return this.#mayHaveNamedLock && !this.manual.isOpen;
  }
}
