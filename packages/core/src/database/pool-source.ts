import { performance } from '../clock.js';
import type { Frame } from '../context/frame.js';
import { hasCode, TxboundError } from '../errors.js';
import { List } from '../list.js';
import type { Query } from '../mysql/command.js';
import { Connector } from '../mysql/connector.js';
import { isRejectedLogin } from '../mysql/server-errors.js';
import type { Session } from '../mysql/session.js';
import { Observer } from '../observe/observer.js';
import { Pool } from '../pool/pool.js';
import { quoted } from '../text.js';
import { openTransactions } from '../transaction/propagation.js';
import { within } from '../waiting.js';
import type { Config } from '../config.js';
import { SessionLease, type Lender } from './lease.js';
import type { Client, Home } from './source.js';

/** A server may stay read-only, and each refused write must not cost a pool of new connections. */
const FAILOVER_PAUSE_MS = 1000;

/** Lends the pool's sessions, until the database closes. */
export class PoolSource implements Home, Lender {
  readonly keepsSession = false;
  readonly keepsHistory = false;
  readonly limitsStatements = true;
  readonly observer: Observer;
  /** As of the latest session to be opened. */
  backslashEscapes = true;

  readonly #connector: Connector;
  readonly #pool: Pool<Session, SessionLease>;
  /** Every lease that waits or holds, oldest first. */
  readonly #leases = new List<SessionLease>();
  #state: 'open' | 'draining' | 'closed' = 'open';
  #awaited = 0;
  #failedOverAt = -Infinity;
  #onProgress: (() => void) | undefined;

  constructor(readonly config: Config) {
    this.#connector = new Connector(config, (event) => this.observer.report(event), this.#failOver.bind(this));
    this.#pool = new Pool({
      ...config,
      size: config.poolSize,
      lifetimeMs: config.connectionLifetimeMs,
      open: (signal, onLost) => this.#open(signal, onLost),
      isPermanent: (error) => isRejectedLogin(error) || hasCode(error, 'INVALID_CONFIG'),
      onReview: () => this.observer.reportHeldBack(),
    });
    this.observer = new Observer(config, this.#pool, () => this.#connector.address);
  }

  lend(client: Client): SessionLease {
    return new SessionLease(this, this, client);
  }

  enqueue(lease: SessionLease, since: number, from?: SessionLease): void {
    const { frame } = lease.client;
    const above = frame.suspended && leasesAbove(frame, this).map((holder) => holder.lender.lease ?? holder);
    // Work that close() is waiting for may still borrow. So may work whose first session was dead.
    const awaited = frame.awaited || above?.length || lease.threadId !== undefined || from;
    if (this.#state !== 'open' && (this.#state === 'closed' || !awaited)) return lease.turnAway(this.#closedError());
    lease.link = this.#leases.push(lease);
    if (!from || !this.#pool.handOver(from, lease)) this.#pool.borrow(lease, since, above);
  }

  takeBack(lease: SessionLease): void {
    if (!lease.link) return;
    this.#leases.remove(lease.link);
    lease.link = undefined;
    if (lease.session?.unproven && lease.session.wire.lost) this.#pool.slots.discardStale();
    if (lease.state === 'ended' && lease.heir?.state === 'new') lease.heir.request(lease);
    this.#pool.release(lease);
    this.#onProgress?.();
  }

  called(lease: SessionLease, dependency: string): void {
    this.#pool.called(lease, dependency);
  }

  prepare(session: Session, query: Query): void {
    // A stream's limit is between rows, which the server cannot count.
    session.mode.prepare(undefined, query.stream && Infinity, true);
  }

  waitFor(work: Promise<void>): void {
    this.#awaited++;
    void work.then(() => {
      this.#awaited--;
      this.#onProgress?.();
    });
  }

  async close(graceMs: number): Promise<void> {
    this.#state = 'draining';
    const drained = this.#until(() => this.#state === 'closed' || this.#leases.size + this.#awaited === 0);
    await within(graceMs, drained, () => undefined);
    this.#state = 'closed';
    // Newest first, so that no waiter is served by a holder's end.
    for (const lease of [...this.#leases].reverse()) lease.client.interrupt(this.#closedError());
    await this.#until(() => this.#leases.size === 0);
    await this.#pool.close();
    await this.#connector.close();
    this.observer.metrics.close();
  }

  async #until(isDone: () => boolean): Promise<void> {
    while (!isDone()) await new Promise<void>((resolve) => (this.#onProgress = resolve));
  }

  async #open(signal: AbortSignal, onLost: () => void): Promise<Session> {
    const startedAt = performance.now();
    try {
      const session = await this.#connector.open(signal, onLost);
      this.observer.connected(performance.now() - startedAt);
      this.backslashEscapes = session.wire.backslashEscapes;
      return session;
    } catch (error) {
      if (!signal.aborted) this.observer.connectFailed(error);
      throw error;
    }
  }

  #failOver(): void {
    if (performance.now() - this.#failedOverAt < FAILOVER_PAUSE_MS) return;
    this.#failedOverAt = performance.now();
    this.observer.failedOver();
    this.#pool.slots.retireAll();
  }

  #closedError(): TxboundError {
    const message = `Database ${quoted(this.config.name)} is closing or closed, so this work did not finish. Close it after its last use.`;
    return new TxboundError('POOL_CLOSED', message);
  }
}

/** The leases on `home` of the transactions that cannot end before code in `frame` has. */
export function leasesAbove({ suspended }: Frame, home: Home): SessionLease[] {
  const leases = suspended ? openTransactions(suspended).map(({ lease }) => lease) : [];
  return leases.filter((lease): lease is SessionLease => lease instanceof SessionLease && lease.home === home);
}
