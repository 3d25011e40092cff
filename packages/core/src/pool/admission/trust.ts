import { memoize } from '../../memoize.js';

/** A hold is quick up to here, and stalled beyond. */
export const STALLED_AFTER_MS = 500;
/** How long another route, or a call to a dependency, is remembered. */
const LATELY_MS = 60_000;
/** How often a group that is at its limit may try one more connection, in case only its older calls are lost. */
const TRY_EVERY_MS = 1500;
const MOST_TRUST = 8;
const MOST_CALLS = 8;
/** This many kinds of work that get stuck together have a cause in common, which may take any other kind too. */
const EPIDEMIC = 3;

/** How much of a pool is open to work that is slow, unknown or calls out. The other three tenths need trust. */
export function unreservedIn(size: number): number {
  return size - Math.floor(0.3 * size);
}

/** Borrows that would hang together: those of one kind of work, or all that call one dependency. */
export class Group {
  held = 0;
  stalled = 0;
  /** How many connections it has lately held at once and got back from. */
  proven = 0;
  servedAt = -Infinity;

  /** One more than it has proven, so a group that keeps finishing doubles its part in each round. */
  get earned(): number {
    return Math.ceil(this.proven) + 1;
  }
}

/** The borrows of one route that have one name. */
export class Work extends Group {
  /** Earned by quick borrows, and lost by slow ones. Work that has never finished has none. */
  trust = 0;
  /** The dependencies that it calls while it holds a connection, each with the time of its latest call. */
  readonly calls = new Map<Group, number>();
  /** The latest turn to have started when one of its borrows last finished. */
  finishedAtTurn = 0;
  /** The longest of its recent holds. */
  longestMs = 0;
  /** Whether it is trusted, but has a hold that is overdue while other work goes on, and has not finished since. */
  stuck = false;
}

export interface Hold {
  readonly work: Work;
  /** Holds are numbered as they start. */
  turn: number;
  since: number;
  /** The calls that it waits for now. */
  readonly openCalls: readonly { readonly target: string }[];
}

/** What keeps some work from the free connections: a group's own limit, or one that all such work shares. */
export type Limit = Group | 'doubtful' | 'calling' | 'last';

/** Learns how each kind of work behaves, and keeps connections free for the kinds that give them back. */
export class Trust<H extends Hold> {
  readonly holds: H[] = [];

  readonly #unreserved: number;
  /** More holders than one unlucky request explains. */
  readonly #several: number;
  readonly #dependency = memoize(() => new Group());
  #turn = 0;
  #finishedTurn = 0;
  #lastRoute: string | undefined;
  #lastSeenAt = -Infinity;
  #otherSeenAt = -Infinity;

  /** What the latest survey found. */
  #now = 0;
  #doubtful = 0;
  #calling = 0;
  #stuckWorks = 0;
  #stuckSinceTurn = 0;
  readonly #surveyed: Group[] = [];

  constructor(private readonly size: number) {
    this.#unreserved = unreservedIn(size);
    this.#several = Math.min(size, Math.max(2, size - this.#unreserved));
  }

  saw(route: string, now: number): void {
    if (route !== this.#lastRoute) this.#otherSeenAt = this.#lastSeenAt;
    this.#lastRoute = route;
    this.#lastSeenAt = now;
  }

  /** A route that has the pool to itself needs no limits. */
  isShared(now: number): boolean {
    return now - this.#otherSeenAt < LATELY_MS;
  }

  start(hold: H, now: number): void {
    const { work } = hold;
    hold.turn = ++this.#turn;
    hold.since = work.servedAt = now;
    work.held++;
    if (work.calls.size > 0) for (const dependency of work.calls.keys()) dependency.servedAt = now;
    this.holds.push(hold);
  }

  called({ work: { calls }, since }: H, target: string, now: number): void {
    const dependency = this.#dependency(target);
    dependency.servedAt = Math.max(dependency.servedAt, since);
    calls.delete(dependency);
    if (calls.set(dependency, now).size > MOST_CALLS) calls.delete(calls.keys().next().value as Group);
  }

  /** A hold that was ended from outside has not `finished`. However short it was, it may have been hanging. */
  end(hold: H, finished: boolean, now: number): void {
    const { work } = hold;
    const slow = isStalled(hold, now);
    if (finished) {
      work.trust = slow ? Math.max(0, work.trust - 1) : Math.min(MOST_TRUST, work.trust + 1);
      work.longestMs = Math.max(now - hold.since, 0.9 * work.longestMs);
      work.finishedAtTurn = this.#turn;
      this.#finishedTurn = Math.max(this.#finishedTurn, hold.turn);
      this.#prove(work, work.held);
      if (work.calls.size > 0) this.#proveCalls(hold, now);
    } else if (slow) work.trust = 0;
    work.held--;
    this.holds.splice(this.holds.indexOf(hold), 1);
  }

  /** Counts the holders. Every question below is answered as of the latest survey. */
  survey(now: number): void {
    this.#now = now;
    this.#doubtful = this.#calling = this.#stuckWorks = 0;
    while (this.#surveyed.length > 0) this.#forget(this.#surveyed.pop() as Group);
    for (const hold of this.holds) {
      const { work, turn } = hold;
      const stalled = isStalled(hold, now);
      this.#surveyed.push(work);
      const overtaken = work.finishedAtTurn < turn && turn < this.#finishedTurn;
      if (overtaken && !work.stuck && work.trust > 0 && now - hold.since > work.longestMs) {
        work.stuck = true;
        if (this.#stuckWorks++ === 0) this.#stuckSinceTurn = turn;
      }

      if (stalled) work.stalled++;
      if (stalled || work.trust === 0) this.#doubtful++;
      else if (work.calls.size > 0) this.#calling++;
      else if (work.held > this.#allowance(work)) this.#doubtful++;

      if (work.calls.size === 0) continue;
      for (const dependency of this.#dependenciesOf(hold)) {
        this.#surveyed.push(dependency);
        dependency.held++;
        if (stalled) dependency.stalled++;
      }
    }
  }

  /** Why `work` may not take a free connection, if it may not. */
  limitOn(work: Work): Limit | undefined {
    const { size } = this;
    const unreserved = this.#unreserved;
    const room = unreserved - this.#doubtful - this.#calling;
    const calls = work.calls.size > 0;
    const suspect = work.trust === 0 || work.stalled >= this.#several;

    for (const dependency of calls ? work.calls.keys() : []) {
      if (this.#isFull(dependency, this.#several)) return dependency;
      if (dependency.stalled >= this.#several && room <= 0) return dependency;
    }
    if ((suspect || work.stuck) && this.#isFull(work, Math.ceil(size / 2))) return work;
    if (suspect && room <= 0) return 'doubtful';
    // One more would put all of its holders in doubt.
    const doubted = !calls && work.held === this.#allowance(work) ? work.held - work.stalled : 0;
    if (!suspect && work.held >= this.#allowance(work) && room <= doubted) return work;
    // Work that calls out leaves three tenths of whatever the doubtful have not taken.
    if (calls && this.#calling >= Math.floor(((size - this.#doubtful) * unreserved) / size)) return 'calling';

    if (size < 5 || this.holds.length < size - 1) return undefined;
    const mayBeNext = this.#stuckWorks >= EPIDEMIC && this.#isUntested(work);
    return work.held >= size - unreserved || mayBeNext ? 'last' : undefined;
  }

  /** The stalled holds that keep `work` waiting. There are none when the pool is only busy. */
  stalledAhead(work: Work): H[] {
    const limit = this.limitOn(work);
    if (!limit || (limit === 'last' && work.held > 0)) return [];
    const stalled = this.holds.filter((hold) => isStalled(hold, this.#now));
    const own = stalled.filter((hold) => hold.work === limit || this.#dependenciesOf(hold).includes(limit as Group));
    return [own, stalled].find(({ length }) => length >= this.#several) ?? [];
  }

  /** Whether it has not finished since work began to get stuck. */
  #isUntested({ finishedAtTurn }: Work): boolean {
    return this.#stuckWorks > 0 && finishedAtTurn < this.#stuckSinceTurn;
  }

  /** How many connections it may hold and still be trusted. */
  #allowance(work: Work): number {
    return this.#isUntested(work) ? 1 : work.earned;
  }

  /** A group holds `least` on no evidence. Its tries leave one connection for work that has yet to run. */
  #isFull(group: Group, least: number): boolean {
    const mayTry = group.held < this.#unreserved - 1 && this.#now - group.servedAt >= TRY_EVERY_MS;
    return group.held >= Math.max(least, group.earned) && !mayTry;
  }

  /** A young hold may yet call anything that its work calls. A stalled one shows which of them is to blame. */
  #dependenciesOf(hold: H): Group[] {
    const known = [...hold.work.calls.keys()];
    if (!isStalled(hold, this.#now)) return known;
    return known.filter((dependency) => hold.openCalls.some(({ target }) => this.#dependency(target) === dependency));
  }

  #proveCalls(hold: H, now: number): void {
    const { calls } = hold.work;
    this.survey(now);
    const awaited = this.#dependenciesOf(hold);
    for (const [dependency, calledAt] of calls) {
      if (hold.since - calledAt > LATELY_MS) calls.delete(dependency);
      else this.#prove(dependency, dependency.held + (awaited.includes(dependency) ? 0 : 1));
    }
  }

  #prove(group: Group, held: number): void {
    group.proven = Math.max(held, group.proven - 1 / this.size);
  }

  #forget(group: Group): void {
    group.stalled = 0;
    if (group instanceof Work) group.stuck = false;
    else group.held = 0;
  }
}

function isStalled({ since }: Hold, now: number): boolean {
  return now - since > STALLED_AFTER_MS;
}
