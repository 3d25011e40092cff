import { Status, type Query } from './command.js';
import { failedAfterParsing } from './server-errors.js';

const KEEP_THE_TRANSACTION = ['SAVEPOINT', 'RELEASE', 'SET'];

/** What plain statements have left open on a reserved session, where the user may control transactions by hand. */
export class ManualControl {
  /** The reset at its end would roll these back. False in doubt: an error would invite a second run. */
  hasUncommittedWrites = false;
  #hasTableLocks = false;
  #status: number = Status.Autocommit;

  /** Whether it holds row or table locks, which others may be waiting for. */
  get isOpen(): boolean {
    return this.#hasTableLocks || (this.#status & Status.InTransaction) !== 0;
  }

  note({ statement, status = 0 }: Query, error: Error | undefined, result: unknown): void {
    // An error has no flags. DDL commits before it runs, so it has done that unless it could not be parsed.
    if (error) return void (this.hasUncommittedWrites &&= !(statement.isDdl && failedAfterParsing(error)));
    this.#status = status;
    const control = statement.endsTransaction ? statement.operation : undefined;
    // The flag stays up when one transaction gives way to the next, as at BEGIN, LOCK TABLES or AND CHAIN.
    const ended = !(status & Status.InTransaction) || (control && !KEEP_THE_TRANSACTION.includes(control));
    const wrote = (result as { affectedRows?: number } | undefined)?.affectedRows && !statement.onlyChangesSession;
    if (ended) this.hasUncommittedWrites = false;
    else if (wrote) this.hasUncommittedWrites = true;

    if (control === 'LOCK') this.#hasTableLocks = true;
    else if (control === 'UNLOCK' || control === 'BEGIN' || control === 'START') this.#hasTableLocks = false;
  }

  /** Why the library cannot begin a transaction here, if it cannot, and what to do. */
  obstacleToTransaction(beginsExplicitly: boolean): string | undefined {
    if ((this.#status & (Status.InTransaction | Status.Autocommit)) !== Status.Autocommit) {
      return 'one that was started by hand, or by autocommit = 0, is open on the pinned connection. End that first';
    }
    return this.#hasTableLocks && beginsExplicitly
      ? "in proxy mode its START TRANSACTION would release the pinned connection's table locks. Unlock them first"
      : undefined;
  }
}
