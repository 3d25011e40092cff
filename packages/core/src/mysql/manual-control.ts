import { Effect } from './effects.js';
import type { Session } from './session.js';
import type { Statement } from './statement.js';
import { Status } from './wire.js';

/** What plain statements have left open on a pinned session, where the user may control transactions by hand. */
export class ManualControl {
  /** The reset after the pin would roll these back. */
  hasUncommittedWrites = false;
  #hasTableLocks = false;

  /** Call for each statement that succeeded, with the status flags of its reply. */
  note(statement: Statement, status: number): void {
    const control = statement.has(Effect.EndsTransaction) ? statement.operation : undefined;
    const begins = control === 'BEGIN' || control === 'START';
    // With AND CHAIN, the flag stays up after a COMMIT.
    if (!(status & Status.InTransaction) || begins || control === 'COMMIT') this.hasUncommittedWrites = false;
    else if (statement.has(Effect.Writes)) this.hasUncommittedWrites = true;

    if (control === 'LOCK') this.#hasTableLocks = true;
    else if (begins || control === 'UNLOCK') this.#hasTableLocks = false;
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
