import { holdsRows, type Wait } from '../evidence/schema.js';
import { indexBy, largestFirst } from '../lists.js';
import { ageS, awaitedLock, type Scene, type Suspect } from './scene.js';

/** A transaction between statements has no table open, so it is not what these wait for. */
const HELD_BY_A_STATEMENT = /table (?:flush|level lock)$/;

export interface Chain {
  /** A session id, or `NO_SESSION`. */
  readonly root: number;
  /** The wait through which each waiter was reached, nearest first. */
  readonly waits: readonly Wait[];
  /** Whether the root is a guess. */
  readonly inferred: boolean;
}

/** Row and metadata locks form one graph: DDL may wait for a transaction that waits for a row. */
export function chainsOf(scene: Scene): { chains: Chain[]; untraced: Suspect[] } {
  const waiting = scene.sessions.filter(awaitedLock);
  const waitingIds = new Set(waiting.map(({ id }) => id));
  const known = scene.waits.filter(({ waiter }) => waitingIds.has(waiter));
  const traced = new Set(known.map(({ waiter }) => waiter));
  const guessed = new Set(
    guessWaits(
      waiting.filter(({ id }) => !traced.has(id)),
      known,
      scene,
    ),
  );
  const waitsFor = indexBy([...known, ...guessed], ({ blocker }) => blocker);

  const chains: Chain[] = [];
  const reached = new Set<number>();
  const follow = (root: number): void => {
    const found = new Map<number, Wait | undefined>([[root, undefined]]);
    for (const [id] of found) {
      reached.add(id);
      for (const wait of waitsFor.get(id) ?? []) if (!found.has(wait.waiter)) found.set(wait.waiter, wait);
    }
    const waits = [...found.values()].filter((wait) => wait !== undefined);
    if (waits.length > 0) chains.push({ root, waits, inferred: guessed.has(waits[0] as Wait) });
  };
  for (const id of waitsFor.keys()) if (!waitingIds.has(id)) follow(id);
  // What is left is a cycle, or hangs on a wait that nothing explains. Its oldest member stands for the root.
  for (const { id } of largestFirst(waiting, ageS)) if (!reached.has(id) && waitsFor.has(id)) follow(id);
  return { chains, untraced: waiting.filter(({ id }) => !reached.has(id)) };
}

export function waitS({ transaction, timeS }: Suspect): number {
  return transaction?.lockWaitS ?? timeS;
}

/**
 * For waits that the server did not explain. One that runs the same statement as an explained one is in its queue.
 * Any other is put down to the oldest session that could hold such a lock, preferring the waiter's own schema.
 */
function guessWaits(waiters: readonly Suspect[], known: readonly Wait[], { sessions, byId }: Scene): Wait[] {
  const place = (session: Suspect | undefined, lock: string): string =>
    `${lock} ${session?.schema} ${session?.statement}`;
  const queues = indexBy(known, ({ waiter, lock }) => place(byId.get(waiter), lock));
  const active = sessions.filter((session) => session.transaction || session.activity === 'running');
  const oldestFirst = largestFirst(active, ageS);
  const candidates = {
    row: oldestFirst.filter(
      (session) => !awaitedLock(session) && session.transaction && holdsRows(session.transaction),
    ),
    metadata: oldestFirst.filter((session) => !awaitedLock(session) || awaitedLock(session) === 'row'),
    named: [],
  };
  return waiters.flatMap((waiter) => {
    const lock = awaitedLock(waiter) as Wait['lock'];
    const [sibling] = queues.get(place(waiter, lock)) ?? [];
    if (sibling && sibling.blocker !== waiter.id) return [{ ...sibling, waiter: waiter.id }];
    const needsOpenTable = HELD_BY_A_STATEMENT.test(waiter.state ?? '');
    const couldBeIt = (session: Suspect): boolean =>
      predates(ageS(session), waitS(waiter)) && (!needsOpenTable || session.activity === 'running');
    const blocker =
      candidates[lock].find((session) => couldBeIt(session) && session.schema === waiter.schema) ??
      candidates[lock].find(couldBeIt);
    return blocker ? [{ lock, waiter: waiter.id, blocker: blocker.id }] : [];
  });
}

/** Whether work of this age was there when a wait began. Both are in whole seconds. */
export function predates(workS: number, waitedS: number): boolean {
  return workS >= waitedS - 1;
}
