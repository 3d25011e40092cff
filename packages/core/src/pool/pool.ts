import { performance } from '../clock.js';
import { Deadline } from '../deadline.js';
import type { Refusal } from '../observe/messages.js';
import { Admission, type Applicant, type Place, type Stall } from './admission/admission.js';
import { Slots, type Pooled, type Slot, type SlotOptions } from './slots.js';

/** Admission's answers change with time, so they are asked for this often while anyone waits. */
const REVIEW_EVERY_MS = 100;

/** Hears exactly one of `granted` and `refused`, unless it is released first. Either may come during `borrow`. */
export interface Borrower<S> extends Applicant {
  /** Whether it ended by itself, and not by a time limit or an abort. Read at its release. */
  readonly finished: boolean;
  /** For the pool alone. In a Map, each discarded table would carry its borrowers into the old generation. */
  borrow?: Borrow<S, this> | undefined;
  /** Whether it would rather have this session than another. */
  suits(session: S): boolean;
  /** A `stale` session has been idle for so long that it may have died unnoticed. */
  granted(session: S, stale: boolean): void;
  refused(refusal: Refusal<this>): void;
}

export interface Borrow<S, B extends Applicant> {
  readonly place: Place<B>;
  /** The holders that cannot finish until this one has, outermost first. */
  readonly above: readonly Borrow<S, B>[];
  waitingBelow: number;
  slot: Slot<S> | undefined;
  /** Set while it waits. */
  deadline: Deadline | undefined;
}

export interface PoolOptions<S> extends SlotOptions<S> {
  readonly acquireTimeoutMs: number;
  readonly maxWaiting: number;
  readonly fairShare: boolean;
  /** Whether an error from `open` will stay until somebody changes something. */
  readonly isPermanent: (error: unknown) => boolean;
  /** Called now and then while anyone waits, and once more after that. */
  readonly onReview: () => void;
}

/** Lends a bounded number of sessions, with a bounded wait. It knows nothing of what they are. */
export class Pool<S extends Pooled, B extends Borrower<S>> {
  readonly slots: Slots<S>;
  readonly #admission: Admission<B>;
  readonly #holders: Borrow<S, B>[] = [];
  /** The waiters that have a holder above them, oldest first. */
  readonly #secondBorrows = new Set<Borrow<S, B>>();
  #review: Deadline | undefined;
  #dispatching = false;

  constructor(private readonly options: PoolOptions<S>) {
    this.#admission = new Admission(options.size, options.fairShare);
    this.slots = new Slots(options, () => this.#dispatch(), this.#openFailed.bind(this));
  }

  get counts(): { size: number; held: number; idle: number; preparing: number; waiting: number } {
    const { idle, preparing } = this.slots;
    return { size: this.options.size, held: this.#holders.length, idle, preparing, waiting: this.#admission.waiting };
  }

  get stalls(): Stall<B>[] {
    return this.#admission.stalls(performance.now());
  }

  /** The wait counts from `since`. The borrowers `over` it cannot finish until it has. */
  borrow(borrower: B, since: number, over?: readonly B[]): void {
    const above = over ? this.#holders.filter(({ place }) => over.includes(place.borrower)) : [];
    const place = this.#admission.join(borrower, above.length > 0, since);
    const borrow: Borrow<S, B> = { place, above, waitingBelow: 0, slot: undefined, deadline: undefined };
    for (const holder of above) holder.waitingBelow++;
    if (above.length > 0) this.#secondBorrows.add(borrow);
    borrower.borrow = borrow;

    this.#dispatch();
    if (borrow.slot || borrower.borrow !== borrow) return;
    const late = (): void => {
      // Its limit may have lapsed since the last review.
      this.#dispatch();
      if (!borrow.slot) this.#refuse(place, this.#whyLate(place));
    };
    borrow.deadline = new Deadline(since + this.options.acquireTimeoutMs, late);
    this.#review ??= this.#reviewLater();
    if (this.#admission.waiting - this.slots.preparing > this.options.maxWaiting) {
      this.#refuse(this.#admission.surplus(place), { reason: 'queue-full' });
    }
  }

  /** Notes that `borrower` has called `dependency`, if it holds a session. */
  called({ borrow }: B, dependency: string): void {
    if (borrow?.slot) this.#admission.called(borrow.place, dependency);
  }

  /** Gives the session of `from` to `to`, with no reset. Returns false if `from` has none. */
  handOver(from: B, to: B): boolean {
    const { borrow } = from;
    if (!borrow?.slot) return false;
    [from.borrow, to.borrow, borrow.place.borrower] = [undefined, borrow, to];
    to.granted(borrow.slot.session, false);
    return true;
  }

  /** Takes back the borrower's session, or its place in the queue. A second call does nothing. */
  release(borrower: B): void {
    const { borrow } = borrower;
    if (!borrow) return;
    borrower.borrow = undefined;
    const now = performance.now();
    this.#admission.leave(borrow.place, borrower.finished, now);
    if (!borrow.slot) return this.#stopWaiting(borrow);
    this.#holders.splice(this.#holders.indexOf(borrow), 1);
    this.slots.putBack(borrow.slot, now);
    this.#dispatch();
  }

  /** Call once nobody waits or holds. */
  close(): Promise<void> {
    this.#review?.cancel();
    return this.slots.close();
  }

  #dispatch(): void {
    // A borrower may release or borrow from inside its callback; the loop below then sees to it.
    if (this.#dispatching) return;
    this.#dispatching = true;
    try {
      while (this.#admission.waiting > 0) {
        const borrow = this.#serveNext();
        if (borrow?.slot) borrow.place.borrower.granted(borrow.slot.session, borrow.slot.stale);
        else if (!this.#breakDeadlock()) break;
      }
    } finally {
      this.#dispatching = false;
    }
  }

  #serveNext(): Borrow<S, B> | undefined {
    const free = this.options.size - this.#holders.length;
    if (free === 0) return undefined;
    const now = performance.now();
    const next = this.#admission.next(now);
    const slot = next && this.slots.take(next.borrower, now);
    if (!slot) return void (next && this.slots.prepare(Math.min(free, this.#admission.waiting), now));
    // Under load there is one session to choose from, so the choice is among the waiters.
    const fits = (borrower: B): boolean => borrower.suits(slot.session);
    const place = fits(next.borrower) ? next : this.#admission.insteadOf(next, fits, now);
    const borrow = place.borrower.borrow as Borrow<S, B>;
    this.#admission.serve(place, now);
    this.#stopWaiting(borrow);
    this.#holders.push(borrow);
    borrow.slot = slot;
    return borrow;
  }

  #reviewLater(): Deadline {
    return new Deadline(performance.now() + REVIEW_EVERY_MS, () => {
      this.#review = this.#admission.waiting > 0 ? this.#reviewLater() : undefined;
      this.#dispatch();
      this.options.onReview();
    });
  }

  /** When every slot's holder waits for another slot, the holder that asked last gives way. */
  #breakDeadlock(): boolean {
    if (this.#secondBorrows.size === 0 || this.#holders.length < this.options.size) return false;
    if (!this.#holders.every((holder) => holder.waitingBelow > 0)) return false;
    const waiters = [...this.#secondBorrows];
    const holder = waiters.at(-1)?.above.at(-1);
    for (const { above, place } of waiters) if (above.at(-1) === holder) this.#refuse(place, { reason: 'deadlock' });
    return true;
  }

  /** Waiters ride out a restart or a failover. They are told at once when waiting cannot help. */
  #openFailed(error: unknown): void {
    if (this.slots.open > 0 || this.slots.preparing > 0) return;
    if (this.slots.everOpened && !this.options.isPermanent(error)) return;
    for (let left = this.#admission.waiting; left > 0; left--) {
      const place = this.#admission.next(performance.now());
      if (place) this.#refuse(place, { reason: 'unavailable', error, final: true });
    }
  }

  #whyLate(place: Place<B>): Refusal<B> {
    const now = performance.now();
    const stalled = this.#admission.stalledAhead(place, now);
    if (stalled.length > 0 || !this.#admission.next(now)) return { reason: 'timeout', stalled };
    return { reason: 'unavailable', error: this.slots.failure?.error, final: false };
  }

  #refuse(place: Place<B>, refusal: Refusal<B>): void {
    const { borrower } = place;
    if (borrower.borrow?.place !== place || borrower.borrow.slot) return;
    this.release(borrower);
    borrower.refused(refusal);
  }

  #stopWaiting(borrow: Borrow<S, B>): void {
    borrow.deadline?.cancel();
    if (borrow.above.length > 0) this.#secondBorrows.delete(borrow);
    for (const holder of borrow.above) holder.waitingBelow--;
  }
}
