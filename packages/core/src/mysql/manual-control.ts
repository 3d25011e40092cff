import { Effect } from './effects.js';
import { failedAfterParsing } from './server-errors.js';
import type { Session } from './session.js';
import type { Statement } from './statement.js';
import { Status } from './wire.js';

/** What plain statements have left open on a pinned session, where the user may control transactions by hand. */
export class ManualControl {
  /** Whether a write would now wait for a COMMIT. */
  open = false;
  /** The reset after the pin would roll these back. */
  hasUncommittedWrites = false;
  #hasTableLocks = false;

  /** `status` is the flags of its reply. */
  noteSuccess(statement: Statement, status: number): void {
    this.open = (status & (Status.InTransaction | Status.Autocommit)) !== Status.Autocommit;
    const control = statement.has(Effect.EndsTransaction) ? statement.operation : undefined;
    const begins = control === 'BEGIN' || control === 'START';
    // With AND CHAIN, the flag stays up after a COMMIT.
    if (!(status & Status.InTransaction) || begins || control === 'COMMIT') this.hasUncommittedWrites = false;
    else if (statement.has(Effect.Writes)) this.hasUncommittedWrites = true;

    if (control === 'LOCK') this.#hasTableLocks = true;
    else if (begins || control === 'UNLOCK') this.#hasTableLocks = false;
  }

  /** An error has no flags. DDL commits before it runs, so it has done that unless it could not be parsed. */
  noteFailure(statement: Statement, error: Error): void {
    const isDdl = statement.has(Effect.EndsTransaction) && statement.has(Effect.Writes);
    if (isDdl && failedAfterParsing(error)) this.hasUncommittedWrites = false;
  }

  /** Why the library cannot begin a transaction on `session`, if it cannot, and what to do. */
  obstacleToTransaction({ wire, settings }: Session): string | undefined {
    if (wire.status & Status.InTransaction || (settings.autocommits && !(wire.status & Status.Autocommit))) {
      return 'one that was started by hand, or by autocommit = 0, is open on the pinned connection. End that first';
    }
    return this.#hasTableLocks && !wire.pipelines
      ? "in proxy mode its START TRANSACTION would release the pinned connection's table locks. Unlock them first"
      : undefined;
  }
}
