import { List, type Link } from './list.js';

/** How long after a second route was last seen the pool still keeps room for it. */
const CONTESTED_FOR_MS = 60_000;
/** How far down a line the pool looks for a better fit, and how often one waiter may be passed over. */
const LOOK_AHEAD = 8;

/** One route's part of the pool. It exists while the route holds or waits. */
interface Share<T> {
  readonly route: string;
  readonly waiting: List<Ticket<T>>;
  held: number;
  /** Its place among the routes that wait and hold nothing. */
  starved: Link<Share<T>> | undefined;
}

/** One borrow, from joining the queue to giving its slot back. */
export interface Ticket<T> {
  readonly value: T;
  readonly share: Share<T>;
  readonly number: number;
  /** The list that it waits in. */
  readonly line: List<Ticket<T>>;
  /** Undefined once it has been served. */
  place: Link<Ticket<T>> | undefined;
  passedOver: number;
}

/**
 * Decides who gets the next free slot. While routes compete, one that holds nothing may take any slot, and the others
 * only while `held < 4 * (free - 1)`: the more a route holds, the more it must leave. No operation's cost grows with
 * the number of waiters or routes, since at most a pool's worth of routes hold anything.
 */
export class FairQueue<T> {
  /** Waiters that already hold a slot. They go first and are exempt, since they free nothing until served. */
  readonly urgent = new List<Ticket<T>>();
  waiting = 0;

  readonly #shares = new Map<string, Share<T>>();
  readonly #starved = new List<Share<T>>();
  readonly #holding: Share<T>[] = [];
  #issued = 0;
  #lastRoute: string | undefined;
  #lastSeenAt = -Infinity;
  #otherSeenAt = -Infinity;

  join(value: T, route: string, urgent: boolean, now: number): Ticket<T> {
    if (route !== this.#lastRoute) this.#otherSeenAt = this.#lastSeenAt;
    this.#lastRoute = route;
    this.#lastSeenAt = now;

    let share = this.#shares.get(route);
    if (!share) this.#shares.set(route, (share = { route, waiting: new List(), held: 0, starved: undefined }));
    const line = urgent ? this.urgent : share.waiting;
    const ticket: Ticket<T> = { value, share, number: this.#issued++, line, place: undefined, passedOver: 0 };
    ticket.place = line.push(ticket);
    this.waiting++;
    this.#file(share);
    return ticket;
  }

  /** The oldest waiter that may take one of `free` slots. */
  next(free: number, now: number): Ticket<T> | undefined {
    if (free === 0 || this.waiting === 0) return undefined;
    if (this.urgent.first) return this.urgent.first;
    let oldest = this.#starved.first?.waiting.first;
    for (const share of this.#holding) {
      const { first } = share.waiting;
      if (first && (!oldest || first.number < oldest.number) && this.#mayTake(share, free, now)) oldest = first;
    }
    return oldest;
  }

  /** A waiter near the front of its line that `fits` and may go in place of `next`, else `next` itself. */
  insteadOf(next: Ticket<T>, fits: (value: T) => boolean, free: number, now: number): Ticket<T> {
    if (next.line === this.urgent || next.share.held === 0 || next.passedOver++ >= LOOK_AHEAD) return next;
    for (const share of this.#holding) {
      if (!this.#mayTake(share, free, now)) continue;
      let link = share.waiting.first?.place;
      for (let seen = 0; link && seen < LOOK_AHEAD; seen++, link = link.next) {
        if (fits(link.value.value)) return link.value;
      }
    }
    return next;
  }

  serve(ticket: Ticket<T>): void {
    this.#stopWaiting(ticket);
    if (ticket.share.held++ === 0) this.#holding.push(ticket.share);
    this.#file(ticket.share);
  }

  /** Ends a ticket, whether it waits or holds. */
  leave(ticket: Ticket<T>): void {
    const { share } = ticket;
    if (ticket.place) this.#stopWaiting(ticket);
    else if (--share.held === 0) this.#holding.splice(this.#holding.indexOf(share), 1);
    this.#file(share);
  }

  /** Who makes room in a full queue: the newest waiter of the longest line, so a sick route cannot keep others out. */
  surplus(newcomer: Ticket<T>): Ticket<T> {
    let longest = newcomer.line;
    for (const { waiting } of this.#holding) if (waiting.size > longest.size) longest = waiting;
    return longest.last ?? newcomer;
  }

  #mayTake({ held }: Share<T>, free: number, now: number): boolean {
    const contested = this.#shares.size > 1 || now - this.#otherSeenAt < CONTESTED_FOR_MS;
    return !contested || held < 4 * (free - 1);
  }

  #stopWaiting(ticket: Ticket<T>): void {
    if (ticket.place) ticket.line.remove(ticket.place);
    ticket.place = undefined;
    this.waiting--;
  }

  /** Puts a share where its counts say that it belongs. */
  #file(share: Share<T>): void {
    const starved = share.held === 0 && share.waiting.size > 0;
    if (starved) share.starved ??= this.#starved.push(share);
    else if (share.starved) {
      this.#starved.remove(share.starved);
      share.starved = undefined;
    }
    if (share.held > 0 || starved) this.#shares.set(share.route, share);
    else if (this.#shares.get(share.route) === share) this.#shares.delete(share.route);
  }
}
