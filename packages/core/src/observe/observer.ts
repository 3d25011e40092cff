import { performance, queueMicrotask } from '../clock.js';
import type { Config } from '../config.js';
import { TxboundError } from '../errors.js';
import { PROCESS_ID } from '../ids.js';
import { List } from '../list.js';
import { quoted } from '../text.js';
import { withStackDepth } from './call-site.js';
import { reportTo, type Report, type TxboundEvent } from './events.js';
import {
  connectFailure,
  heldBackBy,
  identify,
  refusalError,
  stalledOn,
  type Address,
  type Refusal,
} from './messages.js';
import { PoolMetrics } from './metrics.js';
import { RouteTallies } from './route-usage.js';
import type { HeldBack, Holder, PoolCounts, Snapshot, WaiterGroup } from './snapshot.js';
import type { Attributes } from './spans.js';

const MOST_REMEMBERED_WARNINGS = 1000;

/** A borrow from the pool, as the snapshot lists it. */
export interface Listed {
  readonly route: string;
  readonly since: number;
  /** Whether it has been counted as held back. */
  heldBack: boolean;
  describe(): Holder;
}

interface Watched {
  readonly watch: Listed;
}

interface Stall<T> {
  readonly route: string;
  readonly waiters: readonly Watched[];
  readonly stalled: readonly T[];
}

interface ObservedPool {
  readonly counts: PoolCounts;
  readonly stalls: readonly Stall<Watched>[];
}

/** Hears what happens to one database, and makes the events, metrics, messages and snapshot. It decides nothing. */
export class Observer {
  readonly metrics: PoolMetrics;
  readonly routes = new RouteTallies();
  readonly waiters = new List<Listed>();
  readonly holders = new List<Listed>();
  /** The attributes that say which server this is. */
  server: Attributes = {};

  readonly #deliver: Report;
  readonly #createdAt = performance.now();
  readonly #warned = new Set<string>();
  /** The routes and dependencies of the latest `reportHeldBack`. */
  #heldBack = new Set<string>();
  #queueFull: Error | undefined;

  constructor(
    readonly config: Config,
    private readonly pool: ObservedPool,
    private readonly address: () => Address,
  ) {
    this.#deliver = reportTo(config.onEvent);
    this.#noteServer();
    this.metrics = new PoolMetrics(config.name, () => ({
      ...pool.counts,
      oldestTransactionMs: this.#describeHolders().find(({ kind }) => kind === 'transaction')?.ageMs ?? 0,
    }));
  }

  /** A call that is only warned about is reported once per transaction name, target and line. */
  report(event: TxboundEvent): void {
    if (event.type === 'outbound-http' || (event.type === 'slow-dependency' && !event.refused)) {
      const target = event.type === 'outbound-http' ? event.host : event.dependency;
      const key = `${event.type} ${event.transaction} ${target} ${event.callSite}`;
      if (this.#warned.has(key)) return;
      if (this.#warned.size === MOST_REMEMBERED_WARNINGS) this.#warned.clear();
      this.#warned.add(key);
    }
    this.#deliver(event);
  }

  connected(durationMs: number): void {
    this.#noteServer();
    this.metrics.time('create', durationMs);
  }

  connectFailed(error: unknown): void {
    this.report({ type: 'connect-failed', error, message: connectFailure(this.address(), error) });
  }

  failedOver(): void {
    const message = `The server of database ${quoted(this.config.name)} is read-only. Replacing its connections.`;
    this.report({ type: 'failover', message });
  }

  /** Counts each waiter once, and reports a route once for as long as the same dependency holds it back. */
  reportHeldBack(): void {
    const reported = this.#heldBack;
    this.#heldBack = new Set();
    for (const { route, waiters, stalled } of this.#describeStalls()) {
      const dependency = stalledOn(stalled);
      const key = `${route} ${dependency}`;
      for (const { watch } of waiters) this.#countHeldBack(watch, dependency);
      if (reported.has(key)) this.#heldBack.add(key);
      if (waiters.length === 0 || this.#heldBack.has(key)) continue;
      this.#heldBack.add(key);
      const message = `Route ${quoted(route)} ${heldBackBy(stalled, this.config)}. The oldest: ${identify(stalled[0] as Holder)}.`;
      this.report({ type: 'held-back', route, dependency, holders: stalled, message });
    }
  }

  /** Returns the error for `who`. */
  refused(refusal: Refusal<Watched>, who: Listed): Error {
    const stalled = refusal.stalled?.map(({ watch }) => watch.describe()) ?? [];
    if (stalled.length > 0) this.#countHeldBack(who, stalledOn(stalled));
    const explain = (subject: string): Error =>
      refusalError({ ...refusal, stalled }, subject, this.config, this.address(), this.#describeHolders());
    if (refusal.reason === 'queue-full') {
      // These come in floods, so those of one tick share a message, and get no stack.
      if (!this.#queueFull) queueMicrotask(() => (this.#queueFull = undefined));
      const { message } = (this.#queueFull ??= explain('A caller'));
      return withStackDepth(0, () => new TxboundError('POOL_QUEUE_FULL', message));
    }
    const error = explain(identify(who.describe()));
    if (refusal.reason === 'timeout' || refusal.final === false) {
      this.metrics.count('poolTimeouts');
      this.report({ type: 'pool-timeout', message: error.message.replace(/\n\s*/g, ' | ') });
    }
    return error;
  }

  snapshot(): Snapshot {
    const now = performance.now();
    const waiters = new Map<string, WaiterGroup>();
    for (const { route, since } of this.waiters) {
      const group = waiters.get(route) ?? { route, count: 0, longestWaitMs: Math.round(now - since) };
      waiters.set(route, { ...group, count: group.count + 1 });
    }
    return {
      service: this.config.service,
      name: this.config.name,
      process: PROCESS_ID,
      takenAt: new Date().toISOString(),
      uptimeMs: Math.round(now - this.#createdAt),
      pool: this.pool.counts,
      holders: this.#describeHolders(),
      waiters: [...waiters.values()],
      heldBack: this.#describeStalls().map(({ route, waiters, stalled }): HeldBack => ({
        route,
        dependency: stalledOn(stalled),
        holders: stalled.map(({ id }) => id),
        waiting: waiters.length,
      })),
      routes: this.routes.describe(),
    };
  }

  #countHeldBack(waiter: Listed, dependency: string): void {
    if (!waiter.heldBack) this.metrics.heldBack(dependency);
    waiter.heldBack = true;
  }

  #describeStalls(): Stall<Holder>[] {
    const described = new Map<Listed, Holder>();
    const describe = ({ watch }: Watched): Holder =>
      described.get(watch) ?? (described.set(watch, watch.describe()).get(watch) as Holder);
    return this.pool.stalls.map((stall) => ({ ...stall, stalled: stall.stalled.map(describe) }));
  }

  #describeHolders(): Holder[] {
    return [...this.holders].map((holder) => holder.describe()).sort((a, b) => b.ageMs - a.ageMs);
  }

  #noteServer(): void {
    const { host, port, schema } = this.address();
    this.server = { 'db.system.name': 'mysql', 'db.namespace': schema, 'server.address': host, 'server.port': port };
  }
}
