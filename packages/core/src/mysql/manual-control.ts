import { Effect } from './effects.js';
import { failedAfterParsing } from './server-errors.js';
import type { Session } from './session.js';
import type { Statement } from './statement.js';
import { Status } from './wire.js';

const KEEP_THE_TRANSACTION = ['SAVEPOINT', 'RELEASE', 'SET'];

/** What plain statements have left open on a pinned session, where the user may control transactions by hand. */
export class ManualControl {
  /** The reset after the pin would roll these back. False in doubt: an error would invite a second run. */
  hasUncommittedWrites = false;
  #hasTableLocks = false;

  /** `status` is the flags of its reply. */
  noteSuccess(statement: Statement, result: unknown, status: number): void {
    const control = statement.has(Effect.EndsTransaction) ? statement.operation : undefined;
    // The flag stays up when one transaction gives way to the next, as at BEGIN, LOCK TABLES or AND CHAIN.
    const ended = !(status & Status.InTransaction) || (control && !KEEP_THE_TRANSACTION.includes(control));
    const wrote = (result as { affectedRows?: number } | undefined)?.affectedRows && !statement.has(Effect.SessionOnly);
    if (ended) this.hasUncommittedWrites = false;
    else if (wrote) this.hasUncommittedWrites = true;

    if (control === 'LOCK') this.#hasTableLocks = true;
    else if (control === 'UNLOCK' || control === 'BEGIN' || control === 'START') this.#hasTableLocks = false;
  }

  /** An error has no flags. DDL commits before it runs, so it has done that unless it could not be parsed. */
  noteFailure(statement: Statement, error: Error): void {
    if (statement.isDdl && failedAfterParsing(error)) this.hasUncommittedWrites = false;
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
