import { Deadline } from '../deadline.js';
import type { Refusal } from '../observe/messages.js';
import type { Admission, Place } from './admission.js';
import { Slots, type Pooled, type Slot, type SlotOptions } from './slots.js';

/** Hears exactly one of `granted` and `refused`, unless it is released first. Either may come during `borrow`. */
export interface Borrower<S> {
  /** What admission knows it by. */
  readonly route: string;
  /** For the pool alone. In a Map, each discarded table would carry its borrowers into the old generation. */
  borrow?: Borrow<S> | undefined;
  /** Whether it would rather have this session than another. */
  suits(session: S): boolean;
  /** A `stale` session has been idle for so long that it may have died unnoticed. */
  granted(session: S, stale: boolean): void;
  refused(refusal: Refusal): void;
}

export interface Borrow<S> {
  borrower: Borrower<S>;
  /** The holders that cannot finish until this one has, outermost first. */
  readonly above: readonly Borrow<S>[];
  waitingBelow: number;
  place?: Place<Borrow<S>>;
  slot: Slot<S> | undefined;
  /** Set while it waits. */
  deadline: Deadline | undefined;
}

export interface PoolOptions<S> extends SlotOptions<S> {
  readonly acquireTimeoutMs: number;
  readonly maxWaiting: number;
  readonly admission: Admission<Borrow<S>>;
  /** Whether an error from `open` will stay until somebody changes something. */
  readonly isPermanent: (error: unknown) => boolean;
}

/** Lends a bounded number of sessions, with a bounded wait. It knows nothing of what they are. */
export class Pool<S extends Pooled> {
  readonly slots: Slots<S>;
  readonly #admission: Admission<Borrow<S>>;
  readonly #holders: Borrow<S>[] = [];
  /** The waiters that have a holder above them, oldest first. */
  readonly #secondBorrows = new Set<Borrow<S>>();
  #dispatching = false;

  constructor(private readonly options: PoolOptions<S>) {
    this.#admission = options.admission;
    this.slots = new Slots(options, () => this.#dispatch(), this.#openFailed.bind(this));
  }

  get counts(): { size: number; held: number; idle: number; preparing: number; waiting: number } {
    const { idle, preparing } = this.slots;
    return { size: this.options.size, held: this.#holders.length, idle, preparing, waiting: this.#admission.waiting };
  }

  /** The wait counts from `since`. The borrowers `over` it cannot finish until it has. */
  borrow(borrower: Borrower<S>, since: number, over?: readonly Borrower<S>[]): void {
    const above = over ? this.#holders.filter((holder) => over.includes(holder.borrower)) : [];
    const borrow: Borrow<S> = { borrower, above, waitingBelow: 0, slot: undefined, deadline: undefined };
    for (const holder of above) holder.waitingBelow++;
    if (above.length > 0) this.#secondBorrows.add(borrow);
    const place = (borrow.place = this.#admission.join(borrow, borrower.route, above.length > 0, since));
    borrower.borrow = borrow;

    this.#dispatch();
    if (borrow.slot || borrower.borrow !== borrow) return;
    borrow.deadline = new Deadline(since + this.options.acquireTimeoutMs, () => this.#refuse(borrow, this.#whyLate()));
    if (this.#admission.waiting - this.slots.preparing > this.options.maxWaiting) {
      this.#refuse(this.#admission.surplus(place).borrow, { reason: 'queue-full' });
    }
  }

  /** Gives the session of `from` to `to`, with no reset. Returns false if `from` has none. */
  handOver(from: Borrower<S>, to: Borrower<S>): boolean {
    const { borrow } = from;
    if (!borrow?.slot) return false;
    [from.borrow, to.borrow, borrow.borrower] = [undefined, borrow, to];
    to.granted(borrow.slot.session, false);
    return true;
  }

  /** Takes back the borrower's session, or its place in the queue. A second call does nothing. */
  release(borrower: Borrower<S>): void {
    const { borrow } = borrower;
    if (!borrow?.place) return;
    borrower.borrow = undefined;
    this.#admission.leave(borrow.place);
    if (!borrow.slot) return this.#stopWaiting(borrow);
    this.#holders.splice(this.#holders.indexOf(borrow), 1);
    this.slots.putBack(borrow.slot, performance.now());
    this.#dispatch();
  }

  #dispatch(): void {
    // A borrower may release or borrow from inside its callback; the loop below then sees to it.
    if (this.#dispatching) return;
    this.#dispatching = true;
    try {
      while (this.#admission.waiting > 0) {
        const borrow = this.#serveNext();
        if (borrow?.slot) borrow.borrower.granted(borrow.slot.session, borrow.slot.stale);
        else if (!this.#breakDeadlock()) break;
      }
    } finally {
      this.#dispatching = false;
    }
  }

  #serveNext(): Borrow<S> | undefined {
    const free = this.options.size - this.#holders.length;
    if (free === 0) return undefined;
    const now = performance.now();
    const next = this.#admission.next(free, now);
    const slot = next && this.slots.take(next.borrow.borrower, now);
    if (!slot) return void (next && this.slots.prepare(Math.min(free, this.#admission.waiting), now));
    // Under load there is one session to choose from, so the choice is among the waiters.
    const fits = ({ borrower }: Borrow<S>): boolean => borrower.suits(slot.session);
    const place = fits(next.borrow) ? next : this.#admission.insteadOf(next, fits, free, now);
    this.#admission.serve(place);
    this.#stopWaiting(place.borrow);
    this.#holders.push(place.borrow);
    place.borrow.slot = slot;
    return place.borrow;
  }

  /** When every slot's holder waits for another slot, the holder that asked last gives way. */
  #breakDeadlock(): boolean {
    if (this.#secondBorrows.size === 0 || this.#holders.length < this.options.size) return false;
    if (!this.#holders.every((holder) => holder.waitingBelow > 0)) return false;
    const waiters = [...this.#secondBorrows];
    const holder = waiters.at(-1)?.above.at(-1);
    for (const waiter of waiters) if (waiter.above.at(-1) === holder) this.#refuse(waiter, { reason: 'deadlock' });
    return true;
  }

  /** Waiters ride out a restart or a failover. They are told at once when waiting cannot help. */
  #openFailed(error: unknown): void {
    if (this.slots.open > 0 || this.slots.preparing > 0) return;
    if (this.slots.everOpened && !this.options.isPermanent(error)) return;
    for (let left = this.#admission.waiting; left > 0; left--) {
      const place = this.#admission.next(Infinity, performance.now());
      if (place) this.#refuse(place.borrow, { reason: 'unavailable', error, final: true });
    }
  }

  #whyLate(): Refusal {
    const hadRoom = this.#admission.next(this.options.size - this.#holders.length, performance.now());
    return hadRoom ? { reason: 'unavailable', error: this.slots.failure?.error, final: false } : { reason: 'timeout' };
  }

  #refuse(borrow: Borrow<S>, refusal: Refusal): void {
    if (borrow.slot || borrow.borrower.borrow !== borrow) return;
    this.release(borrow.borrower);
    borrow.borrower.refused(refusal);
  }

  #stopWaiting(borrow: Borrow<S>): void {
    borrow.deadline?.cancel();
    if (borrow.above.length > 0) this.#secondBorrows.delete(borrow);
    for (const holder of borrow.above) holder.waitingBelow--;
  }
}
