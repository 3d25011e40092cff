import { clearTimeout, performance } from '../clock.js';
import { withoutContext } from '../context/frame.js';
import { after } from '../waiting.js';

const STALE_AFTER_MS = 500;
const FIRST_BACKOFF_MS = 50;
const LONGEST_BACKOFF_MS = 1000;

/** What the pool needs of a session. */
export interface Pooled {
  /** `dirty` needs `refresh` before its next use; `spent` must be closed. */
  readonly condition: 'clean' | 'dirty' | 'spent';
  /** The most that the session itself allows for. */
  readonly maxLifetimeMs: number;
  /** How long it may now sit idle before it needs `refresh`. */
  readonly refreshAfterMs: number;
  /** Makes it clean and proves it alive, in bounded time, or rejects. */
  refresh(): Promise<void>;
  close(): void;
}

export interface SlotOptions<S> {
  readonly size: number;
  readonly minIdle: number;
  readonly lifetimeMs: number;
  readonly idleTimeoutMs: number;
  /** Ends in bounded time, and soon after `signal` aborts. `onLost` is for a session that dies by itself. */
  readonly open: (signal: AbortSignal, onLost: () => void) => Promise<S>;
}

export interface Slot<S> {
  readonly session: S;
  retireAt: number;
  usedAt: number;
  /** When it was last known to be alive. */
  provenAt: number;
  /** Whether that was long ago, when it was last taken. */
  stale: boolean;
}

/**
 * A pool's sessions, without its borrowers: opens, refreshes, retires and closes them. A slot's state is the collection
 * that it sits in, so the counts cannot drift. An opened session belongs to no waiter; it goes to whoever is next.
 */
export class Slots<S extends Pooled> {
  /** Set from a failed open until the next success. */
  failure: { readonly error: unknown; readonly count: number; readonly retryAt: number } | undefined;
  everOpened = false;

  /** Most recently used last, so that the rest can time out. */
  #idle: Slot<S>[] = [];
  readonly #taken: Slot<S>[] = [];
  readonly #refreshing = new Set<Slot<S>>();
  readonly #opening = new Set<Promise<void>>();
  readonly #shutdown = new AbortController();
  #sweep: { readonly at: number; readonly timer: NodeJS.Timeout | undefined } | undefined;

  constructor(
    private readonly options: SlotOptions<S>,
    private readonly onChange: () => void,
    private readonly onOpenFailed: (error: unknown) => void,
  ) {}

  get idle(): number {
    return this.#idle.length;
  }

  get preparing(): number {
    return this.#refreshing.size + this.#opening.size;
  }

  /** Sessions that exist, in any state. */
  get open(): number {
    return this.#idle.length + this.#taken.length + this.#refreshing.size;
  }

  /** An idle session that is fit for use, preferably one that `suits`. */
  take(wish: { suits(session: S): boolean }, now: number): Slot<S> | undefined {
    let index = this.#idle.findLastIndex((slot) => isFit(slot, now) && wish.suits(slot.session));
    if (index === -1) index = this.#idle.findLastIndex((slot) => isFit(slot, now));
    if (index === -1) return undefined;
    const slot = (index === this.#idle.length - 1 ? this.#idle.pop() : this.#idle.splice(index, 1)[0]) as Slot<S>;
    slot.stale = now - slot.provenAt >= STALE_AFTER_MS;
    this.#taken.push(slot);
    return slot;
  }

  putBack(slot: Slot<S>, now: number): void {
    this.#taken.splice(this.#taken.indexOf(slot), 1);
    slot.usedAt = slot.provenAt = now;
    if (slot.session.condition === 'dirty' && now < slot.retireAt) this.#refresh(slot);
    else this.#shelve(slot, now);
  }

  /** Opens sessions until `wanted` are on their way. */
  prepare(wanted: number, now: number): void {
    const { failure } = this;
    this.#discardIdle((slot) => !isFit(slot, now));
    if (this.#shutdown.signal.aborted || this.preparing >= wanted) return;
    if (failure && now < failure.retryAt) return this.#sweepBy(failure.retryAt, now);
    // A server in trouble gets one attempt at a time.
    const room = Math.min(failure ? 1 : Infinity, this.options.size - this.open);
    while (this.preparing < wanted && this.#opening.size < room) withoutContext(() => this.#openOne());
  }

  /** Call when a stale session was dead. Its neighbours probably are too, and trying each would outlast the waiters. */
  discardStale(): void {
    this.#discardIdle((slot) => performance.now() - slot.provenAt >= STALE_AFTER_MS);
  }

  /** Replaces every session: idle ones now, the others as they come back. */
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
  }

  #openOne(): void {
    const failuresBefore = this.failure?.count ?? 0;
    const opened = (session: S): void => {
      this.#opening.delete(opening);
      this.failure = undefined;
      this.everOpened = true;
      const now = performance.now();
      // The jitter keeps sessions that were opened together from retiring together.
      const lifetimeMs = Math.min(this.options.lifetimeMs, session.maxLifetimeMs) * (1 - Math.random() / 10);
      this.#shelve({ session, retireAt: now + Math.max(lifetimeMs, 1), usedAt: now, provenAt: now, stale: false }, now);
      this.onChange();
      this.#tidy();
    };
    const failed = (error: unknown): void => {
      this.#opening.delete(opening);
      if (this.#shutdown.signal.aborted) return;
      const backoffMs = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** failuresBefore) * (1 - Math.random() / 2);
      this.failure = { error, count: failuresBefore + 1, retryAt: performance.now() + backoffMs };
      this.onOpenFailed(error);
      this.#tidy();
    };
    const opening: Promise<void> = this.options.open(this.#shutdown.signal, () => this.#tidy()).then(opened, failed);
    this.#opening.add(opening);
  }

  #refresh(slot: Slot<S>): void {
    this.#refreshing.add(slot);
    const finish = (alive: boolean): void => {
      if (!this.#refreshing.delete(slot)) return;
      if (alive) this.#shelve(slot, (slot.provenAt = performance.now()));
      else {
        this.#discard(slot);
        this.discardStale();
      }
      this.onChange();
    };
    withoutContext(() => slot.session.refresh()).then(finish.bind(undefined, true), finish.bind(undefined, false));
  }

  #shelve(slot: Slot<S>, now: number): void {
    if (!isFit(slot, now) || this.#shutdown.signal.aborted) return this.#discard(slot);
    const { minIdle, idleTimeoutMs } = this.options;
    const shrinkAt = this.#idle.push(slot) > minIdle ? slot.usedAt + idleTimeoutMs : Infinity;
    this.#sweepBy(Math.min(slot.retireAt, shrinkAt, slot.provenAt + slot.session.refreshAfterMs), now);
  }

  #discard(slot: Slot<S>): void {
    this.#refreshing.delete(slot);
    withoutContext(() => slot.session.close());
    if (this.options.minIdle > 0) this.#sweepBy(0, 0);
  }

  #discardIdle(unwanted: (slot: Slot<S>) => boolean): void {
    this.#idle = this.#idle.filter((slot) => !unwanted(slot) || void this.#discard(slot));
  }

  /** Retires, shrinks, keeps alive and tops up the idle sessions. */
  #tidy(): void {
    if (this.#shutdown.signal.aborted) return;
    const now = performance.now();
    const { minIdle, idleTimeoutMs } = this.options;
    this.#discardIdle((slot) => !isFit(slot, now));
    let spare = this.#idle.length - minIdle;
    this.#discardIdle((slot) => now - slot.usedAt >= idleTimeoutMs && spare-- > 0);
    for (const slot of this.#idle.splice(0)) {
      if (now - slot.provenAt >= slot.session.refreshAfterMs) this.#refresh(slot);
      else this.#shelve(slot, now);
    }
    this.onChange();
    if (this.everOpened) this.prepare(minIdle - this.#idle.length, now);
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

function isFit(slot: Slot<Pooled>, now: number): boolean {
  return now < slot.retireAt && slot.session.condition === 'clean';
}
