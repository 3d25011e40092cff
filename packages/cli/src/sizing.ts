import { admission } from 'txbound/adapter';
import type { Snapshot } from './evidence/schema.js';
import { sum } from './lists.js';

/** What one instance asks of its pool. */
export interface Load {
  /** Borrows a second. */
  readonly rate: number;
  readonly holdMs: number;
  /** Whether most of that time is of work that calls out while it holds a connection. */
  readonly calls?: boolean;
}

export interface Fleet {
  readonly instances: number;
  readonly headroom: number;
  readonly reserve: number;
  readonly maxConnections: number;
}

export interface Plan extends Load, Fleet {
  /** Connections in use on average, in one instance. */
  readonly busy: number;
  readonly poolSize: number;
  /** How much of the pool this load may use. */
  readonly usable: number;
  readonly needed: number;
  readonly fits: boolean;
  readonly largestPoolSize: number;
  readonly mostInstances: number;
}

/** Little's law. */
export function busyUnder({ rate, holdMs }: Load): number {
  return (rate * holdMs) / 1000;
}

/** Work that is slow or calls out is kept from a part of the pool. */
export function usableUnder({ holdMs, calls }: Load, poolSize: number): number {
  return calls || holdMs > admission.stalledAfterMs ? admission.unreservedIn(poolSize) : poolSize;
}

export function planFor(load: Load, fleet: Fleet): Plan {
  const { instances, headroom, reserve, maxConnections } = fleet;
  const busy = busyUnder(load);
  // With random arrivals the number in use strays by its square root, which in a small pool is more than any factor.
  const wanted = Math.max(busy * headroom, busy + 3 * Math.sqrt(busy));
  const usable = Math.max(2, Math.ceil(Number(wanted.toFixed(6))));
  let poolSize = usable;
  while (usableUnder(load, poolSize) < usable) poolSize += usable - usableUnder(load, poolSize);
  const available = Math.max(0, maxConnections - reserve);
  const needed = instances * poolSize + reserve;
  return {
    ...load,
    ...fleet,
    busy,
    poolSize,
    usable,
    needed,
    fits: needed <= maxConnections,
    largestPoolSize: Math.floor(available / instances),
    mostInstances: Math.floor(available / poolSize),
  };
}

/** Between two snapshots of one pool, or since its start. Borrows that have not ended count for their time so far. */
export function loadBetween(earlier: Snapshot | undefined, later: Snapshot): Load {
  const grown = (read: (snapshot: Snapshot) => number): number => read(later) - (earlier ? read(earlier) : 0);
  const borrows = Math.max(
    grown(({ routes, holders }) => sum(routes, (route) => route.borrows) + holders.length),
    later.holders.length,
  );
  const heldMs = grown(
    ({ routes, holders }) => sum(routes, (route) => route.totalHoldMs) + sum(holders, (holder) => holder.heldMs),
  );
  const callers = new Set(later.routes.flatMap(({ route, calls }) => (calls?.length ? route : [])));
  const callingMs = grown(({ routes }) =>
    sum(routes, ({ route, totalHoldMs }) => (callers.has(route) ? totalHoldMs : 0)),
  );
  const elapsedMs = grown(({ uptimeMs }) => uptimeMs);
  return borrows > 0 && elapsedMs > 0
    ? { rate: (borrows * 1000) / elapsedMs, holdMs: heldMs / borrows, calls: callingMs > heldMs / 2 }
    : { rate: 0, holdMs: 0 };
}
