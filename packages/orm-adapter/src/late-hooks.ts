import { afterCommit, afterRollback } from 'txbound';
import type { Context } from 'txbound/adapter';

export type Fate = 'committed' | 'rolled back';

/**
 * For a library's transaction that began in `joinedIn`, and that the library believes to have met `fate`. It was only
 * a savepoint, so `announce` waits for the real transaction to end, and hears what became of the work.
 */
export function announceLater(joinedIn: Context, fate: Fate, announce: (fate: Fate) => unknown): unknown {
  const state = joinedIn.scope?.transaction.state.is;
  if (state !== 'open' && state !== 'doomed') return announce('rolled back');
  return joinedIn.run(() => {
    afterCommit(() => announce(fate));
    afterRollback(() => announce('rolled back'));
  });
}
