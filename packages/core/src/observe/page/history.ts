import type { PoolCounts, Snapshot } from '../snapshot.js';
import { after } from '../../waiting.js';

/** One sample a second. */
const HISTORY_S = 300;

interface Source {
  snapshot(): Snapshot;
}

const histories = new WeakMap<Source, PoolCounts[]>();

/** A live list of the pool's recent counts, oldest first. Sampling keeps neither `db` nor the process alive. */
export function historyOf(db: Source): readonly PoolCounts[] {
  let history = histories.get(db);
  if (!history) {
    histories.set(db, (history = []));
    keepSampling(new WeakRef(db), history);
  }
  return history;
}

function keepSampling(source: WeakRef<Source>, history: PoolCounts[]): void {
  const db = source.deref();
  if (!db) return;
  if (history.push(db.snapshot().pool) > HISTORY_S) history.shift();
  after(1000, () => keepSampling(source, history))?.unref();
}
