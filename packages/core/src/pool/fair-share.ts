import { List, type Link } from '../list.js';
import type { Admission } from './admission.js';

/** How long after a second route was last seen the pool still keeps room for it. */
const CONTESTED_FOR_MS = 60_000;
/** How far down a line the pool looks for a better fit, and how often one waiter may be passed over. */
const LOOK_AHEAD = 32;

/** One route's part of the pool. It exists while the route holds or waits. */
interface Share<T> {
  readonly route: string;
  readonly waiting: List<Place<T>>;
  held: number;
  /** Its place among the routes that wait and hold nothing. */
  starved: Link<Share<T>> | undefined;
}

/** One borrow, from joining the queue to giving its slot back. */
interface Place<T> {
  readonly borrow: T;
  readonly share: Share<T>;
  readonly number: number;
  /** The list that it waits in. */
  readonly line: List<Place<T>>;
  /** Undefined once it has been served. */
  link: Link<Place<T>> | undefined;
  passedOver: number;
}

/**
 * Oldest first, within each route's share. While routes compete, one that holds nothing may take any slot, and the others
 * only while `held < 4 * (free - 1)`: the more a route holds, the more it must leave. No operation's cost grows with
 * the number of waiters or routes, since at most a pool's worth of routes hold anything.
 */
export class FairShare<T> implements Admission<T> {
  waiting = 0;

  /** These go first, and are exempt from the rule. */
  readonly #urgent = new List<Place<T>>();
  readonly #shares = new Map<string, Share<T>>();
  readonly #starved = new List<Share<T>>();
  readonly #holding: Share<T>[] = [];
  #issued = 0;
  #lastRoute: string | undefined;
  #lastSeenAt = -Infinity;
  #otherSeenAt = -Infinity;

  join(borrow: T, route: string, urgent: boolean, now: number): Place<T> {
    if (route !== this.#lastRoute) this.#otherSeenAt = this.#lastSeenAt;
    this.#lastRoute = route;
    this.#lastSeenAt = now;

    let share = this.#shares.get(route);
    if (!share) this.#shares.set(route, (share = { route, waiting: new List(), held: 0, starved: undefined }));
    const line = urgent ? this.#urgent : share.waiting;
    const place: Place<T> = { borrow, share, number: this.#issued++, line, link: undefined, passedOver: 0 };
    place.link = line.push(place);
    this.waiting++;
    this.#file(share);
    return place;
  }

  next(free: number, now: number): Place<T> | undefined {
    if (free === 0 || this.waiting === 0) return undefined;
    if (this.#urgent.first) return this.#urgent.first;
    let oldest = this.#starved.first?.waiting.first;
    for (const share of this.#holding) {
      const { first } = share.waiting;
      if (first && (!oldest || first.number < oldest.number) && this.#mayTake(share, free, now)) oldest = first;
    }
    return oldest;
  }

  insteadOf(next: Place<T>, fits: (borrow: T) => boolean, free: number, now: number): Place<T> {
    if (next.line === this.#urgent || next.share.held === 0 || next.passedOver++ >= LOOK_AHEAD) return next;
    for (const share of this.#holding) {
      if (!this.#mayTake(share, free, now)) continue;
      let link = share.waiting.first?.link;
      for (let seen = 0; link && seen < LOOK_AHEAD; seen++, link = link.next) {
        if (fits(link.value.borrow)) return link.value;
      }
    }
    return next;
  }

  serve(place: Place<T>): void {
    this.#stopWaiting(place);
    if (place.share.held++ === 0) this.#holding.push(place.share);
    this.#file(place.share);
  }

  leave(place: Place<T>): void {
    const { share } = place;
    if (place.link) this.#stopWaiting(place);
    else if (--share.held === 0) this.#holding.splice(this.#holding.indexOf(share), 1);
    this.#file(share);
  }

  /** The newest waiter of the longest line, so a sick route cannot keep others out. */
  surplus(newcomer: Place<T>): Place<T> {
    let longest = newcomer.line;
    for (const { waiting } of this.#holding) if (waiting.size > longest.size) longest = waiting;
    return longest.last ?? newcomer;
  }

  #mayTake({ held }: Share<T>, free: number, now: number): boolean {
    const contested = this.#shares.size > 1 || now - this.#otherSeenAt < CONTESTED_FOR_MS;
    return !contested || held < 4 * (free - 1);
  }

  #stopWaiting(place: Place<T>): void {
    if (place.link) place.line.remove(place.link);
    place.link = undefined;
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
