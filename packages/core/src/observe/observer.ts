import type { Config } from '../config.js';
import { TxboundError } from '../errors.js';
import { PROCESS_ID } from '../ids.js';
import { List } from '../list.js';
import { quoted } from '../text.js';
import { withStackDepth } from './call-site.js';
import { reportTo, type Report, type TxboundEvent } from './events.js';
import { connectFailure, identify, refusalError, type Address, type Refusal } from './messages.js';
import { PoolMetrics } from './metrics.js';
import { RouteTallies } from './route-usage.js';
import type { Holder, PoolCounts, Snapshot, WaiterGroup } from './snapshot.js';
import type { Attributes } from './spans.js';

const MOST_REMEMBERED_WARNINGS = 1000;

/** A borrow from the pool, as the snapshot lists it. */
export interface Listed {
  readonly route: string;
  readonly since: number;
  describe(): Holder;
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
  #queueFull: Error | undefined;

  constructor(
    readonly config: Config,
    private readonly counts: () => PoolCounts,
    private readonly address: () => Address,
  ) {
    this.#deliver = reportTo(config.onEvent);
    this.#noteServer();
    this.metrics = new PoolMetrics(config.name, () => ({
      ...counts(),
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

  /** Returns the error for `who`. */
  refused(refusal: Refusal, who: Listed): Error {
    const explain = (subject: string): Error =>
      refusalError(refusal, subject, this.config, this.address(), this.#describeHolders());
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
      pool: this.counts(),
      holders: this.#describeHolders(),
      waiters: [...waiters.values()],
      routes: this.routes.describe(),
    };
  }

  #describeHolders(): Holder[] {
    return [...this.holders].map((holder) => holder.describe()).sort((a, b) => b.ageMs - a.ageMs);
  }

  #noteServer(): void {
    const { host, port, schema } = this.address();
    this.server = { 'db.system.name': 'mysql', 'db.namespace': schema, 'server.address': host, 'server.port': port };
  }
}
