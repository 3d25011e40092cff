import { after } from '../waiting.js';
import { FairQueue, type Ticket } from './fair-queue.js';
import { Stock, type Resource, type Slot, type StockOptions } from './stock.js';

export type Refusal =
  | { readonly reason: 'timeout' | 'queue-full' | 'deadlock' }
  /** No resource could be opened. `final`: waiting would not help. There is no `error` until an attempt has failed. */
  | { readonly reason: 'unavailable'; readonly error: unknown; readonly final: boolean };

/** Hears exactly one of `granted` and `refused`, unless it is released first. Either may come during `borrow`. */
export interface Borrower<R> {
  /** The unit of fair share. */
  readonly share: string;
  /** Borrowers that cannot finish until this one has. */
  readonly above: readonly Borrower<R>[];
  /** For the pool alone. In a Map, each discarded table would carry its borrowers into the old generation. */
  ticket?: Ticket<Loan<R>> | undefined;
  /** Whether it would rather have this resource than another. */
  suits(resource: R): boolean;
  granted(resource: R): void;
  refused(refusal: Refusal): void;
}

export interface PoolOptions<R> extends StockOptions<R> {
  readonly acquireTimeoutMs: number;
  readonly maxWaiting: number;
  readonly fairShare: boolean;
  /** Whether an error from `open` will stay until somebody changes something. */
  readonly isPermanent: (error: unknown) => boolean;
}

interface Loan<R> {
  readonly borrower: Borrower<R>;
  /** The loans that hold a slot while this one waits. */
  readonly above: readonly Loan<R>[];
  waitingBelow: number;
  slot: Slot<R> | undefined;
  deadline: NodeJS.Timeout | undefined;
}

/** Lends a bounded number of resources, with a bounded wait. It knows nothing of what they are. */
export class Pool<R extends Resource> {
  readonly #options: PoolOptions<R>;
  readonly #stock: Stock<R>;
  readonly #queue = new FairQueue<Loan<R>>();
  readonly #holders: Loan<R>[] = [];
  #dispatching = false;

  constructor(options: PoolOptions<R>) {
    this.#options = options;
    this.#stock = new Stock(
      options,
      () => this.#dispatch(),
      (error) => this.#openFailed(error),
    );
  }

  get counts(): { size: number; held: number; idle: number; preparing: number; waiting: number } {
    const { taken: held, idle, preparing } = this.#stock;
    return { size: this.#options.size, held, idle, preparing, waiting: this.#queue.waiting };
  }

  borrow(borrower: Borrower<R>): void {
    const { fairShare, maxWaiting, acquireTimeoutMs } = this.#options;
    const above =
      borrower.above.length > 0 ? this.#holders.filter((loan) => borrower.above.includes(loan.borrower)) : [];
    for (const holder of above) holder.waitingBelow++;
    const loan: Loan<R> = { borrower, above, waitingBelow: 0, slot: undefined, deadline: undefined };
    const ticket = this.#queue.join(loan, fairShare ? borrower.share : '', above.length > 0, performance.now());
    borrower.ticket = ticket;

    this.#dispatch();
    if (!ticket.place) return;
    loan.deadline = after(acquireTimeoutMs, () => this.#refuse(ticket, this.#whyLate()));
    if (this.#queue.waiting - this.#stock.preparing > maxWaiting) {
      this.#refuse(this.#queue.surplus(ticket), { reason: 'queue-full' });
    }
  }

  /** Takes back the borrower's resource, or its place in the queue. A second call does nothing. */
  release(borrower: Borrower<R>): void {
    const { ticket } = borrower;
    if (!ticket) return;
    borrower.ticket = undefined;
    this.#queue.leave(ticket);
    const loan = ticket.value;
    if (!loan.slot) return stopWaiting(loan);
    this.#holders.splice(this.#holders.indexOf(loan), 1);
    this.#stock.putBack(loan.slot, performance.now());
    this.#dispatch();
  }

  /** Replaces every resource: idle ones now, the others as they come back. */
  retireAll(): void {
    this.#stock.retireAll();
  }

  /** Call once every borrower has been released. */
  close(): Promise<void> {
    return this.#stock.close();
  }

  #dispatch(): void {
    // A borrower may release or borrow from inside its callback; the loop below then sees to it.
    if (this.#dispatching || this.#queue.waiting === 0) return;
    this.#dispatching = true;
    try {
      while (this.#serveNext() || this.#breakDeadlock());
    } finally {
      this.#dispatching = false;
    }
  }

  #serveNext(): boolean {
    const now = performance.now();
    const free = this.#options.size - this.#holders.length;
    const next = this.#queue.next(free, now);
    if (!next) return false;
    const slot = this.#stock.take(next.value.borrower, now);
    if (!slot) {
      this.#stock.prepare(Math.min(free, this.#queue.waiting), now);
      return false;
    }
    // Under load there is one resource to choose from, so the choice is among the waiters.
    const fits = ({ borrower }: Loan<R>): boolean => borrower.suits(slot.resource);
    const ticket = fits(next.value) ? next : this.#queue.insteadOf(next, fits, free, now);
    const loan = ticket.value;
    loan.slot = slot;
    this.#queue.serve(ticket);
    stopWaiting(loan);
    this.#holders.push(loan);
    loan.borrower.granted(slot.resource);
    return true;
  }

  /** When every slot's holder waits for another slot, the holder that asked last gives way. */
  #breakDeadlock(): boolean {
    const { urgent } = this.#queue;
    const newest = urgent.last;
    if (!newest || this.#holders.length < this.#options.size) return false;
    if (!this.#holders.every((holder) => holder.waitingBelow > 0)) return false;
    const holder = newest.value.above.at(-1);
    for (const ticket of [...urgent].filter(({ value }) => value.above.at(-1) === holder)) {
      this.#refuse(ticket, { reason: 'deadlock' });
    }
    return true;
  }

  /** Waiters ride out a restart or a failover. They are told at once when waiting cannot help. */
  #openFailed(error: unknown): void {
    if (this.#stock.open > 0 || this.#stock.preparing > 0) return;
    if (this.#stock.everOpened && !this.#options.isPermanent(error)) return;
    for (let left = this.#queue.waiting; left > 0; left--) {
      const ticket = this.#queue.next(Infinity, performance.now());
      if (ticket) this.#refuse(ticket, { reason: 'unavailable', error, final: true });
    }
  }

  #whyLate(): Refusal {
    const free = this.#options.size - this.#holders.length;
    const hadRoom = this.#queue.next(free, performance.now()) !== undefined;
    return hadRoom ? { reason: 'unavailable', error: this.#stock.failure?.error, final: false } : { reason: 'timeout' };
  }

  #refuse(ticket: Ticket<Loan<R>>, refusal: Refusal): void {
    if (!ticket.place) return;
    const { borrower } = ticket.value;
    this.release(borrower);
    borrower.refused(refusal);
  }
}

function stopWaiting(loan: Loan<unknown>): void {
  clearTimeout(loan.deadline);
  for (const holder of loan.above) holder.waitingBelow--;
}
