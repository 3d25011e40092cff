/** The shapes that `db.snapshot()` returns and `monitor(db)` serves. They are plain JSON and hold no statement's values. */

export interface Snapshot {
  readonly service: string;
  /** The database's `name` option; the `app_pool` connection attribute. */
  readonly name: string;
  /** `host:pid:worker thread id`; the `app_thread` connection attribute. */
  readonly process: string;
  /** ISO 8601. */
  readonly takenAt: string;
  /** Time since `createDatabase`: the period that `routes` covers. */
  readonly uptimeMs: number;
  readonly pool: PoolCounts;
  /** Oldest first. */
  readonly holders: readonly Holder[];
  /** Longest wait first. */
  readonly waiters: readonly WaiterGroup[];
  readonly heldBack: readonly HeldBack[];
  /** Most connection time first. */
  readonly routes: readonly RouteUsage[];
}

export interface PoolCounts {
  readonly size: number;
  readonly held: number;
  readonly idle: number;
  /** Connections being opened, checked or reset. */
  readonly preparing: number;
  readonly waiting: number;
}

export interface Holder {
  /** The `tx` value of its tag. */
  readonly id: string;
  /** `connection` is `db.withConnection`, or one that a data layer has taken. */
  readonly kind: 'transaction' | 'statement' | 'stream' | 'connection';
  readonly name: string;
  readonly route: string | undefined;
  readonly requestId: string | undefined;
  readonly traceId: string | undefined;
  /** Undefined while it still waits for a connection. */
  readonly threadId: number | undefined;
  /** Since it began, which may be before it borrowed. */
  readonly ageMs: number;
  readonly heldMs: number;
  /** Null when there is no limit. */
  readonly maxAgeMs: number | null;
  readonly callSite: string;
  /** The application's frames, starting with `callSite`. */
  readonly stack: readonly string[];
  readonly statementCount: number;
  readonly lastStatement: string | undefined;
  /** `a connection`, `MySQL`, `its stream's reader`, `application code`, or the open calls, such as `HTTP api.example.com`. */
  readonly awaiting: string;
  /** The line that made the oldest of those calls. */
  readonly awaitingAt: string | undefined;
}

export interface WaiterGroup {
  /** The route, else the transaction's name, else `(unnamed)`. */
  readonly route: string;
  readonly count: number;
  readonly longestWaitMs: number;
}

/** Work that gets no more connections for now, because holders have stalled. */
export interface HeldBack {
  /** As in `WaiterGroup`. */
  readonly route: string;
  /** What those holders wait on, as in `Holder.awaiting`. */
  readonly dependency: string;
  /** Their ids, oldest first. */
  readonly holders: readonly string[];
  readonly waiting: number;
}

export interface RouteUsage {
  /** As in `WaiterGroup`. Routes past the first 200 are added up as `(other)`. */
  readonly route: string;
  /** Borrows that have ended. */
  readonly borrows: number;
  readonly totalHoldMs: number;
  readonly maxHoldMs: number;
  /** The first eight hosts and dependencies that it called while it held a connection. */
  readonly calls: readonly string[];
  /** Slowest first, at most three. */
  readonly slowestStatements: readonly { readonly statement: string; readonly durationMs: number }[];
}
