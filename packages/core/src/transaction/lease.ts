import type { TxboundEvent } from '../observe/events.js';

export type Outcome = 'committed' | 'rolled back' | 'unknown';

/** What a transaction needs of its lease: all that this folder knows of SQL, sessions and pools. */
export interface TransactionLease {
  /** Undefined until it has a session. */
  readonly threadId: number | undefined;
  /** The rows of its latest `stream`. */
  readonly lastStream: { readonly readable: boolean } | undefined;
  /** Whether only the rollback can tell if something has committed, as after a procedure. */
  readonly inDoubt: boolean;

  /** Savepoints nest strictly, so one that reuses a name replaces an ended one. A failure dooms the transaction. */
  setSavepoint(name: string): void;
  rollBackToSavepoint(name: string): void;

  /** Calls `done` once the session is returned. */
  commit(done: (outcome: Outcome, error?: unknown) => void): void;
  /** Makes a commit that is under way end soon, whatever its outcome. */
  hurryCommit(reason: Error): void;
  /**
   * Rejects running statements with `reason`, and calls `done` once the session is returned. It never fails, but
   * `doubt` says why some of the work may have stayed.
   */
  rollBack(reason: () => Error, done: (doubt?: string) => void): void;

  /** Reports that the age limit was reached, and returns the error for that. */
  timedOut(limitMs: number): Error;
  report(event: TxboundEvent): void;
  /** Makes the database's `close()` wait for a hook or a retry. */
  waitFor(work: Promise<void>): void;
}
