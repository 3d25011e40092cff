import { withoutContext } from '../context.js';
import { after } from '../waiting.js';

const TRUSTED_FOR_MS = 500;
const FIRST_BACKOFF_MS = 50;
const LONGEST_BACKOFF_MS = 1000;

/** What a pool keeps. */
export interface Resource {
  /** `dirty` needs `refresh` before its next use; `spent` must be closed. */
  readonly condition: 'clean' | 'dirty' | 'spent';
  /** The most that the resource itself allows for. */
  readonly maxLifetimeMs: number;
  /** How long it may now sit idle before it needs `refresh`. */
  readonly refreshAfterMs: number;
  /** Makes it clean and proves it alive, in bounded time, or rejects. */
  refresh(): Promise<void>;
  /** Ends in bounded time and never rejects. */
  close(): Promise<void>;
}

export interface StockOptions<R> {
  readonly size: number;
  readonly minIdle: number;
  readonly lifetimeMs: number;
  readonly idleTimeoutMs: number;
  /** Ends in bounded time, and soon after `signal` aborts. `onLost` is for a resource that dies by itself. */
  readonly open: (signal: AbortSignal, onLost: () => void) => Promise<R>;
}

export interface Slot<R> {
  readonly resource: R;
  retireAt: number;
  usedAt: number;
  /** When it was last known to be alive. */
  provenAt: number;
}

/**
 * A pool's resources, without its borrowers: opens, checks, retires and closes them. A slot's state is the collection
 * that it sits in, so the counts cannot drift. An opened resource belongs to no waiter; it goes to whoever is next.
 */
export class Stock<R extends Resource> {
  /** Set from a failed open until the next success. */
  failure: { readonly error: unknown; readonly count: number; readonly retryAt: number } | undefined;
  everOpened = false;

  readonly #options: StockOptions<R>;
  readonly #onChange: () => void;
  readonly #onOpenFailed: (error: unknown) => void;
  /** Most recently used last, so that the rest can time out. */
  #idle: Slot<R>[] = [];
  readonly #taken: Slot<R>[] = [];
  readonly #refreshing = new Set<Slot<R>>();
  readonly #opening = new Set<Promise<void>>();
  readonly #closing = new Set<Promise<void>>();
  readonly #shutdown = new AbortController();
  #sweep: { readonly at: number; readonly timer: NodeJS.Timeout | undefined } | undefined;

  constructor(options: StockOptions<R>, onChange: () => void, onOpenFailed: (error: unknown) => void) {
    this.#options = options;
    this.#onChange = onChange;
    this.#onOpenFailed = onOpenFailed;
  }

  get idle(): number {
    return this.#idle.length;
  }

  get taken(): number {
    return this.#taken.length;
  }

  get preparing(): number {
    return this.#refreshing.size + this.#opening.size;
  }

  /** Resources that exist, in any state. */
  get open(): number {
    return this.#idle.length + this.#taken.length + this.#refreshing.size;
  }

  /** An idle resource that can be trusted without a check, preferably one that `suits`. */
  take(wish: { suits(resource: R): boolean }, now: number): Slot<R> | undefined {
    let chosen = -1;
    for (let index = this.#idle.length - 1; index >= 0; index--) {
      const slot = this.#idle[index] as Slot<R>;
      if (!isTrusted(slot, now)) continue;
      const suits = wish.suits(slot.resource);
      if (suits || chosen === -1) chosen = index;
      if (suits) break;
    }
    if (chosen === -1) return undefined;
    const slot = (chosen === this.#idle.length - 1 ? this.#idle.pop() : this.#idle.splice(chosen, 1)[0]) as Slot<R>;
    this.#taken.push(slot);
    return slot;
  }

  putBack(slot: Slot<R>, now: number): void {
    this.#taken.splice(this.#taken.indexOf(slot), 1);
    slot.usedAt = slot.provenAt = now;
    if (slot.resource.condition === 'dirty' && now < slot.retireAt) this.#refresh(slot);
    else this.#shelve(slot, now);
  }

  /** Starts checks and opens until `wanted` resources are on their way. Call when `take` found none. */
  prepare(wanted: number, now: number): void {
    while (this.#refreshing.size < wanted && this.#idle.length > 0) {
      const slot = this.#idle.pop() as Slot<R>;
      if (now < slot.retireAt) this.#refresh(slot);
      else this.#discard(slot);
    }
    this.#openUpTo(wanted, now);
  }

  /** Replaces every resource: idle ones now, the others as they come back. */
  retireAll(): void {
    for (const slot of [...this.#idle, ...this.#taken, ...this.#refreshing]) slot.retireAt = 0;
    this.#tidy();
  }

  /** Call once nothing is taken. */
  async close(): Promise<void> {
    this.#shutdown.abort();
    clearTimeout(this.#sweep?.timer);
    for (const slot of [...this.#idle.splice(0), ...this.#refreshing]) this.#discard(slot);
    await Promise.all(this.#opening);
    await Promise.all(this.#closing);
  }

  #openUpTo(wanted: number, now: number): void {
    const { failure } = this;
    if (this.#shutdown.signal.aborted || this.preparing >= wanted) return;
    if (failure && now < failure.retryAt) return this.#sweepBy(failure.retryAt, now);
    // A server in trouble gets one attempt at a time.
    const atOnce = failure ? 1 : Infinity;
    while (
      this.preparing < wanted &&
      this.#opening.size < atOnce &&
      this.open + this.#opening.size < this.#options.size
    ) {
      withoutContext(() => this.#openOne());
    }
  }

  #openOne(): void {
    const failuresBefore = this.failure?.count ?? 0;
    const opening: Promise<void> = this.#options
      .open(this.#shutdown.signal, () => this.#tidy())
      .then(
        (resource) => {
          this.#opening.delete(opening);
          this.failure = undefined;
          this.everOpened = true;
          const now = performance.now();
          // The jitter keeps resources that were opened together from retiring together.
          const lifetimeMs = Math.min(this.#options.lifetimeMs, resource.maxLifetimeMs) * (1 - Math.random() / 10);
          const retireAt = now + Math.max(lifetimeMs, 1);
          this.#shelve({ resource, retireAt, usedAt: now, provenAt: now }, now);
          this.#onChange();
          this.#tidy();
        },
        (error: unknown) => {
          this.#opening.delete(opening);
          if (this.#shutdown.signal.aborted) return;
          const backoffMs = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** failuresBefore);
          const retryAt = performance.now() + backoffMs * (1 - Math.random() / 2);
          this.failure = { error, count: failuresBefore + 1, retryAt };
          this.#onOpenFailed(error);
          this.#tidy();
        },
      );
    this.#opening.add(opening);
  }

  #refresh(slot: Slot<R>): void {
    this.#refreshing.add(slot);
    const finish = (alive: boolean): void => {
      if (!this.#refreshing.delete(slot)) return;
      const now = performance.now();
      if (alive) {
        slot.provenAt = now;
        this.#shelve(slot, now);
      } else {
        this.#discard(slot);
        // What killed one has probably killed its neighbours, and checking each in turn would outlast the waiters.
        this.#discardIdle((other) => !isTrusted(other, now));
      }
      this.#onChange();
    };
    withoutContext(() => slot.resource.refresh()).then(
      () => finish(true),
      () => finish(false),
    );
  }

  #shelve(slot: Slot<R>, now: number): void {
    if (slot.resource.condition !== 'clean' || now >= slot.retireAt || this.#shutdown.signal.aborted) {
      return this.#discard(slot);
    }
    this.#idle.push(slot);
    this.#sweepBy(this.#dueAt(slot), now);
  }

  #discard(slot: Slot<R>): void {
    this.#refreshing.delete(slot);
    const closing: Promise<void> = withoutContext(() => slot.resource.close()).then(() => {
      this.#closing.delete(closing);
    });
    this.#closing.add(closing);
    if (this.#options.minIdle > 0) this.#sweepBy(0, 0);
  }

  #discardIdle(unwanted: (slot: Slot<R>) => boolean): void {
    this.#idle = this.#idle.filter((slot) => !unwanted(slot) || void this.#discard(slot));
  }

  /** Retires, shrinks, keeps alive and tops up the idle resources. */
  #tidy(): void {
    if (this.#shutdown.signal.aborted) return;
    const now = performance.now();
    const { minIdle, idleTimeoutMs } = this.#options;
    this.#discardIdle((slot) => slot.resource.condition !== 'clean' || now >= slot.retireAt);
    let spare = this.#idle.length - minIdle;
    this.#discardIdle((slot) => now - slot.usedAt >= idleTimeoutMs && spare-- > 0);
    for (const slot of this.#idle.splice(0)) {
      if (now - slot.provenAt >= slot.resource.refreshAfterMs) this.#refresh(slot);
      else this.#shelve(slot, now);
    }
    this.#onChange();
    if (this.everOpened) this.#openUpTo(minIdle - this.#idle.length, now);
  }

  #dueAt({ resource, retireAt, usedAt, provenAt }: Slot<R>): number {
    const { minIdle, idleTimeoutMs } = this.#options;
    const shrinkAt = this.#idle.length > minIdle ? usedAt + idleTimeoutMs : Infinity;
    return Math.min(retireAt, shrinkAt, provenAt + resource.refreshAfterMs);
  }

  #sweepBy(at: number, now: number): void {
    if ((this.#sweep && this.#sweep.at <= at) || this.#shutdown.signal.aborted) return;
    clearTimeout(this.#sweep?.timer);
    const timer = after(at - now, () => {
      this.#sweep = undefined;
      this.#tidy();
    });
    this.#sweep = { at, timer: timer?.unref() };
  }
}

function isTrusted(slot: Slot<Resource>, now: number): boolean {
  return now - slot.provenAt < TRUSTED_FOR_MS && now < slot.retireAt && slot.resource.condition === 'clean';
}
