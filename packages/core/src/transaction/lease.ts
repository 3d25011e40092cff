import type { Observer } from '../observe/observer.js';
import type { Watch } from '../observe/watch.js';

export type Outcome = 'committed' | 'rolled back' | 'unknown';

/** What a transaction needs of its lease: all that this folder knows of SQL, sessions and pools. */
export interface TransactionLease {
  /** Its database. `waitFor` makes `close()` wait for work that holds no session, such as a hook or a retry. */
  readonly home: { readonly observer: Observer; waitFor(work: Promise<void>): void };
  readonly watch: Watch;
  /** Undefined until it has a session. */
  readonly threadId: number | undefined;
  /** The rows of its latest `stream`. */
  readonly lastStream: { readonly readable: boolean } | undefined;
  /** Whether only the rollback can tell if something has committed, as after a procedure. */
  readonly inDoubt: boolean;

  /** Hears of each outbound call that its transaction may be waiting for. */
  called(dependency: string): void;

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
}
