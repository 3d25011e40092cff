import type { QueryRunner } from 'typeorm';
import { setMethod } from 'txbound/adapter';
import { announceLater, type Fate } from '../late-hooks.js';
import type { Connection } from '../mysql2/connection.js';

export type Runner = Omit<QueryRunner, 'isReleased'> & {
  isReleased: boolean;
  readonly transactionDepth: number;
  databaseConnection: Connection | undefined;
  databaseConnectionPromise: unknown;
};

const EVENTS: Record<Fate, string> = { committed: 'AfterTransactionCommit', 'rolled back': 'AfterTransactionRollback' };

/**
 * TypeORM announces a commit at the end of each savepoint. This holds such an event back until the work has committed,
 * and turns it into a rollback event if the work is undone. Subscribers still hear one end for each start.
 */
export function holdBackCommitEvents(runner: Runner): void {
  const broadcaster = runner.broadcaster as unknown as { broadcast(event: string, ...args: unknown[]): unknown };
  const broadcast = broadcaster.broadcast.bind(broadcaster);
  /** For each depth, how many savepoints inside it have ended well. */
  const held: number[] = [];
  let lastLate: Promise<unknown> = Promise.resolve();

  const announce = async (fate: Fate, times: number): Promise<void> => {
    for (let left = times; left > 0; left--) await broadcast(EVENTS[fate]);
  };

  setMethod(broadcaster, 'broadcast', (event, ...args) => {
    if (event !== EVENTS.committed && event !== EVENTS['rolled back']) return broadcast(event, ...args);
    const fate = event === EVENTS.committed ? 'committed' : 'rolled back';
    const depth = Math.max(0, runner.transactionDepth);
    const times = 1 + (held.splice(depth + 1)[0] ?? 0);
    if (depth > 0 && fate === 'committed') return void (held[depth] = (held[depth] ?? 0) + times);

    const joinedIn = depth === 0 && runner.databaseConnection?.handle.joinedIn;
    if (!joinedIn) return announce(fate, times);
    const { data } = runner;
    return announceLater(joinedIn, fate, (actual) => {
      const work = (): Promise<void> => revived(runner, data, () => announce(actual, times));
      return (lastLate = lastLate.then(work, work));
    });
  });
}

/** Subscribers know a transaction by its runner, read its `data` and query through it, though it is released by now. */
async function revived(runner: Runner, data: Runner['data'], work: () => Promise<void>): Promise<void> {
  if (!runner.isReleased) return work();
  Object.assign(runner, {
    isReleased: false,
    databaseConnection: undefined,
    databaseConnectionPromise: undefined,
    data,
  });
  try {
    await work();
  } finally {
    await runner.release();
  }
}
