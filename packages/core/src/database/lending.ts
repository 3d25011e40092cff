import type { Config } from '../config.js';
import { hasCode, TxboundError } from '../errors.js';
import { reportTo, type Report, type TxboundEvent } from '../events.js';
import { PROCESS_ID } from '../ids.js';
import { Connector } from '../mysql/connector.js';
import { isRejectedLogin } from '../mysql/server-errors.js';
import type { Session } from '../mysql/session.js';
import { List } from '../pool/list.js';
import { Pool, type Refusal } from '../pool/pool.js';
import type { Holder, Snapshot, WaiterGroup } from '../snapshot.js';
import { PoolMetrics } from '../telemetry/metrics.js';
import type { Attributes } from '../telemetry/spans.js';
import { quoted } from '../text.js';
import { within } from '../waiting.js';
import type { Borrow } from './borrow.js';
import { connectFailure, refusalError } from './messages.js';
import { RouteTallies } from './route-usage.js';

const MOST_REMEMBERED_WARNINGS = 1000;
/** A server may stay read-only, and each refused write must not cost a pool of new connections. */
const FAILOVER_PAUSE_MS = 1000;

/** What the borrows of one database share: its pool, its books and its end. */
export class Lending {
  readonly config: Config;
  readonly pool: Pool<Session>;
  readonly metrics: PoolMetrics;
  readonly routes = new RouteTallies();
  /** Every borrow that waits or holds, oldest first. */
  readonly borrows = new List<Borrow>();
  /** Those that hold a slot of the pool. */
  readonly holders = new List<Borrow>();
  state: 'open' | 'draining' | 'closed' = 'open';
  /** The attributes that say which server this is. */
  server: Attributes;

  readonly #connector: Connector;
  readonly #deliver: Report;
  readonly #createdAt = performance.now();
  readonly #warned = new Set<string>();
  #awaited = 0;
  #failedOverAt = -Infinity;
  readonly #onProgress: (() => void)[] = [];

  constructor(config: Config) {
    this.config = config;
    this.#deliver = reportTo(config.onEvent);
    this.#connector = new Connector(config, this.#deliver, () => this.#failOver());
    this.server = this.#describeServer();
    this.pool = new Pool({
      ...config,
      size: config.poolSize,
      lifetimeMs: config.connectionLifetimeMs,
      open: (signal, onLost) => this.#open(signal, onLost),
      isPermanent: (error) => isRejectedLogin(error) || hasCode(error, 'INVALID_CONFIG'),
    });
    this.metrics = new PoolMetrics(config.name, () => ({
      ...this.pool.counts,
      oldestTransactionMs: this.#describeHolders().find(({ kind }) => kind === 'transaction')?.ageMs ?? 0,
    }));
  }

  /** A call that is only warned about is reported once per transaction name and target. */
  report(event: TxboundEvent): void {
    if (event.type === 'outbound-http' || (event.type === 'slow-dependency' && !event.refused)) {
      const key = `${event.type} ${event.transaction} ${event.type === 'outbound-http' ? event.host : event.dependency}`;
      if (this.#warned.has(key)) return;
      if (this.#warned.size === MOST_REMEMBERED_WARNINGS) this.#warned.clear();
      this.#warned.add(key);
    }
    this.#deliver(event);
  }

  refusalError(refusal: Refusal, who: string): Error {
    const { name, poolSize: size, acquireTimeoutMs, maxWaiting } = this.config;
    const { endpoint } = this.#connector;
    const error = refusalError(refusal, who, {
      name,
      size,
      acquireTimeoutMs,
      maxWaiting,
      endpoint,
      holders: this.#describeHolders(),
    });
    if (refusal.reason === 'timeout' || (refusal.reason === 'unavailable' && !refusal.final)) {
      this.metrics.count('poolTimeouts');
      this.report({ type: 'pool-timeout', message: error.message.replace(/\n\s*/g, ' | ') });
    }
    return error;
  }

  closedError(): TxboundError {
    const message = `Database ${quoted(this.config.name)} is closing or closed, so this work did not finish. Close it after its last use.`;
    return new TxboundError('POOL_CLOSED', message);
  }

  /** Makes `close` wait for work that holds no session, such as a hook. */
  waitFor(work: Promise<void>): void {
    this.#awaited++;
    void work.then(() => {
      this.#awaited--;
      this.progressed();
    });
  }

  /** Call when a borrow has ended. */
  progressed(): void {
    while (this.#onProgress.length > 0) this.#onProgress.pop()?.();
  }

  snapshot(): Snapshot {
    const now = performance.now();
    const waiters = new Map<string, WaiterGroup>();
    for (const { share: route, waitingSince } of this.borrows) {
      if (waitingSince === undefined) continue;
      const group = waiters.get(route) ?? { route, count: 0, longestWaitMs: Math.round(now - waitingSince) };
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
      routes: this.routes.describe(),
    };
  }

  async close(graceMs: number): Promise<void> {
    this.state = 'draining';
    await within(
      graceMs,
      this.#until(() => this.borrows.size === 0 && this.#awaited === 0),
      () => undefined,
    );
    this.state = 'closed';
    // Newest first, so that no waiter is served by a holder's end.
    for (const borrow of [...this.borrows].reverse()) borrow.interrupt(this.closedError());
    await this.#until(() => this.borrows.size === 0);
    await this.pool.close();
    await this.#connector.settled();
    this.metrics.close();
  }

  async #until(isDone: () => boolean): Promise<void> {
    while (!isDone()) await new Promise<void>((resolve) => this.#onProgress.push(resolve));
  }

  async #open(signal: AbortSignal, onLost: () => void): Promise<Session> {
    const startedAt = performance.now();
    try {
      const session = await this.#connector.open(signal, onLost);
      this.server = this.#describeServer();
      this.metrics.time('create', performance.now() - startedAt);
      return session;
    } catch (error) {
      if (!signal.aborted)
        this.report({ type: 'connect-failed', error, message: connectFailure(this.#connector.endpoint, error) });
      throw error;
    }
  }

  #failOver(): void {
    if (performance.now() - this.#failedOverAt < FAILOVER_PAUSE_MS) return;
    this.#failedOverAt = performance.now();
    this.report({
      type: 'failover',
      message: `The server of database ${quoted(this.config.name)} is read-only. Replacing its connections.`,
    });
    this.pool.retireAll();
  }

  #describeHolders(): Holder[] {
    return [...this.holders].map((borrow) => borrow.describe()).sort((a, b) => b.ageMs - a.ageMs);
  }

  #describeServer(): Attributes {
    const { host, port, schema } = this.#connector.endpoint;
    return { 'db.system.name': 'mysql', 'db.namespace': schema, 'server.address': host, 'server.port': port };
  }
}
