import type { TxboundEvent } from '../events.js';

export type Outcome = 'committed' | 'rolled back' | 'unknown';

/** A transaction's hold on a database: all that this folder knows of SQL, sessions and pools. */
export interface Resource {
  /** Undefined until a connection has been borrowed. */
  readonly threadId: number | undefined;
  /** Whether a procedure was sent that has not been shown to leave the transaction intact. */
  readonly inDoubt: boolean;

  /** Savepoints nest strictly, so their depth names them. A failure of either call dooms the transaction. */
  setSavepoint(depth: number): void;
  rollBackToSavepoint(depth: number): void;

  /** Calls `done` once the connection is returned. */
  commit(done: (outcome: Outcome, error?: unknown) => void): void;
  /** Makes a commit that is under way end soon, whatever its outcome. */
  hurryCommit(reason: Error): void;
  /** Rejects running statements with `reason`, and calls `done` once the connection is returned. Never fails. */
  rollBack(reason: Error, done: () => void): void;

  /** Reports that the transaction reached its age limit, and returns the error for that. */
  timedOut(limitMs: number): Error;
  report(event: TxboundEvent): void;
  /** Makes the database's `close()` wait for a hook or a retry. */
  waitFor(work: Promise<void>): void;
}
