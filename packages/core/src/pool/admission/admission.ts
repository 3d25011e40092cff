import { List, type Link } from '../../list.js';
import { memoize } from '../../memoize.js';
import { Trend } from './trend.js';
import { Trust, type Hold, type Limit } from './trust.js';
import { Work } from './work.js';

/** How often one waiter may be passed over for a better fit. */
const MOST_PASSES = 32;
/** How many lines one decision moves out of a limit's lane. */
const MOST_MOVES = 8;
const MOST_LINES = 5000;

/** What the policy needs to know of a borrower. */
export interface Applicant extends Pick<Hold, 'openCalls'> {
  readonly route: string;
  /** Tells apart the kinds of work on one route. */
  readonly name: string;
  readonly isStatement?: boolean;
}

/** The waiters of one kind of work, oldest first. */
class Line<T extends Applicant> extends Work {
  readonly waiting = new List<Place<T>>();
  route = '';
  held = 0;
  /** Set while it waits and holds nothing. */
  filed: { readonly lane: List<Line<T>>; readonly link: Link<Line<T>> } | undefined;
}

/** One borrow, from joining the queue to giving its slot back. */
export class Place<T extends Applicant> implements Hold {
  turn = 0;
  since = 0;
  passedOver = 0;
  /** Undefined once it has been served. */
  link: Link<Place<T>> | undefined;

  constructor(
    public borrower: T,
    readonly work: Line<T>,
    readonly number: number,
    readonly list: List<Place<T>>,
  ) {
    this.link = list.push(this);
  }

  get openCalls(): Hold['openCalls'] {
    return this.borrower.openCalls;
  }
}

/** Some work of `route` gets no more connections, because of the `stalled` holders. */
export interface Stall<T> {
  readonly route: string;
  readonly waiters: readonly T[];
  readonly stalled: readonly T[];
}

/**
 * Decides which waiter gets the next free slot: among those that `Trust` allows, the oldest, or under overload the
 * newest. It has no clock or timer. No decision's cost grows with the number of waiters or routes: at most a pool's
 * worth of lines hold anything, and each of the others sits in the lane of whatever last stopped it.
 */
export class Admission<T extends Applicant> {
  waiting = 0;

  readonly #trust: Trust<Place<T>>;
  readonly #line = memoize(() => new Line<T>(), MOST_LINES);
  readonly #urgent = new List<Place<T>>();
  readonly #holding: Line<T>[] = [];
  readonly #open = new List<Line<T>>();
  readonly #stopped = new Map<Limit, List<Line<T>>>();
  /** Apart, so that the callers of a hung dependency do not make an overload for everyone. */
  readonly #trustedTrend: Trend;
  readonly #otherTrend: Trend;
  /** As of its latest arrival. */
  #longest = new Line<T>();
  #issued = 0;

  /** Without `keepsReserve`, any waiter may take any slot. */
  constructor(
    private readonly size: number,
    private readonly keepsReserve = true,
  ) {
    this.#trust = new Trust(size);
    this.#trustedTrend = new Trend(Math.max(10, size));
    this.#otherTrend = new Trend(Math.max(10, size));
  }

  /** An `urgent` waiter holds a slot already, and frees nothing until it is served. It goes first, past every limit. */
  join(borrower: T, urgent: boolean, now: number): Place<T> {
    const { route, name } = borrower;
    const line = this.#line(`${route}\n${name}`);
    line.route = route;
    line.isStatement = borrower.isStatement === true;
    if (this.keepsReserve) this.#trust.saw(route, now);
    const place = new Place(borrower, line, this.#issued++, urgent ? this.#urgent : line.waiting);
    const trend = this.#trendOf(line);
    trend.joined();
    this.waiting++;
    if (line.waiting.size > this.#longest.waiting.size) this.#longest = line;
    if (trend.overloaded) this.#file(line, line.filed?.lane, 'unshift');
    else if (!line.filed) this.#file(line);
    return place;
  }

  /** Who may take a free slot, if anyone. With `fits`, only a waiter that fits. */
  next(now: number, fits?: (borrower: T) => boolean): Place<T> | undefined {
    if (this.waiting === 0 || this.#trust.holds.length === this.size) return undefined;
    if (this.#urgent.first) return this.#urgent.first;
    const shared = this.#trust.isShared(now);
    if (shared) this.#trust.survey(now);

    let best: Place<T> | undefined;
    // The line that has just given its last connection back is the likeliest to fit it.
    for (const line of fits && this.#open.last ? [...this.#holding, this.#open.last] : this.#holding) {
      if (line.waiting.size > 0 && !(shared && this.#trust.limitOn(line))) best = this.#better(best, line, fits);
    }
    best = this.#better(best, this.#firstAllowed(this.#open, shared, Infinity), fits);
    if (this.#stopped.size === 0) return best;
    for (const [limit, lane] of this.#stopped) {
      best = this.#better(best, this.#firstAllowed(lane, shared, MOST_MOVES), fits);
      if (lane.size === 0) this.#stopped.delete(limit);
    }
    return best;
  }

  /** A waiter that `fits` the free slot and may go in place of `next`, else `next` itself. */
  insteadOf(next: Place<T>, fits: (borrower: T) => boolean, now: number): Place<T> {
    return (next.passedOver++ < MOST_PASSES && this.next(now, fits)) || next;
  }

  serve(place: Place<T>, now: number): void {
    const line = place.work;
    this.#stopWaiting(place, true);
    if (line.held++ === 0) this.#holding.push(line);
    this.#trust.start(place, now);
    this.#file(line);
  }

  /** Notes that a holder has called `dependency`. */
  called(place: Place<T>, dependency: string): void {
    this.#trust.called(place, dependency);
  }

  /** Ends a borrow, whether it waits or holds. One that was ended from outside has not `finished`. */
  leave(place: Place<T>, finished: boolean, now: number): void {
    const line = place.work;
    if (place.link) this.#stopWaiting(place, false);
    else {
      this.#trust.end(place, finished, now);
      if (!finished) this.#trendOf(line).wasted();
      if (--line.held === 0) this.#holding.splice(this.#holding.indexOf(line), 1);
    }
    if (!line.filed || line.waiting.size === 0) this.#file(line);
  }

  /** Who makes room in a full queue: the newest waiter of the longest line, so a sick route cannot keep others out. */
  surplus(newcomer: Place<T>): Place<T> {
    let longest = newcomer.list;
    for (const { waiting } of [...this.#holding, this.#longest]) if (waiting.size > longest.size) longest = waiting;
    return longest.last ?? newcomer;
  }

  /** The stalled holders that keep `place` waiting. */
  stalledAhead(place: Place<T>, now: number): T[] {
    return this.#surveyForStalls(now) ? this.#stalledAhead(place.work) : [];
  }

  /** All the work that is held back. Unlike a decision, this looks at every line. */
  stalls(now: number): Stall<T>[] {
    if (!this.#surveyForStalls(now)) return [];
    const lines = [this.#holding, this.#open, ...this.#stopped.values()].flatMap((lane) => [...lane]);
    return lines.flatMap((line) => {
      const stalled = this.#stalledAhead(line);
      if (stalled.length === 0) return [];
      return { route: line.route, waiters: Array.from(line.waiting, ({ borrower }) => borrower), stalled };
    });
  }

  #surveyForStalls(now: number): boolean {
    this.#trust.survey(now);
    return this.#trust.isShared(now) || this.#trust.holds.length === this.size;
  }

  #stalledAhead(line: Line<T>): T[] {
    return this.#trust.stalledAhead(line).map(({ borrower }) => borrower);
  }

  /** Lines at the front that another limit stops move to its lane. One that stays shows that the whole lane is stopped. */
  #firstAllowed(lane: List<Line<T>>, shared: boolean, moves: number): Line<T> | undefined {
    for (let line = lane.first; line && moves-- > 0; line = lane.first) {
      const limit = shared && this.#trust.limitOn(line);
      if (!limit) return line;
      const other = this.#stopped.get(limit) ?? new List();
      if (other === lane) break;
      this.#stopped.set(limit, other);
      this.#file(line, other);
    }
    return undefined;
  }

  /** Under overload some will not be served at all, so the work that holds less comes first. */
  #better(best: Place<T> | undefined, line?: Line<T>, fits?: (borrower: T) => boolean): Place<T> | undefined {
    if (!line) return best;
    const { overloaded } = this.#trendOf(line);
    const place = (overloaded ? line.waiting.last : line.waiting.first) as Place<T>;
    if (fits && !fits(place.borrower)) return best;
    if (!best) return place;
    const bestOverloaded = this.#trendOf(best.work).overloaded;
    const byHeld = overloaded || bestOverloaded ? line.held - best.work.held : 0;
    const byAge = overloaded && bestOverloaded ? best.number - place.number : place.number - best.number;
    return (byHeld || byAge) < 0 ? place : best;
  }

  #trendOf({ trust, calls, holders, stalled }: Line<T>): Trend {
    return trust > 0 && calls.size === 0 && (stalled === 0 || stalled < holders)
      ? this.#trustedTrend
      : this.#otherTrend;
  }

  #stopWaiting(place: Place<T>, served: boolean): void {
    if (place.link) place.list.remove(place.link);
    place.link = undefined;
    this.#trendOf(place.work).left(served);
    if (--this.waiting > 0) return;
    this.#trustedTrend.startPeriod(0);
    this.#otherTrend.startPeriod(0);
  }

  /** Takes a line out of its lane, and puts it at one `end` of `lane` if it waits and holds nothing. */
  #file(line: Line<T>, lane = this.#open, end: 'push' | 'unshift' = 'push'): void {
    line.filed?.lane.remove(line.filed.link);
    line.filed = line.held === 0 && line.waiting.size > 0 ? { lane, link: lane[end](line) } : undefined;
  }
}
