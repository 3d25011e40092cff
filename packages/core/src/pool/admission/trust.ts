import { memoize } from '../../memoize.js';
import { Group, STALLED_AFTER_MS, type Work } from './work.js';

/** How long after another route was last seen the pool still keeps room for it. */
const SHARED_FOR_MS = 60_000;
/** How often a group that is at its limit may try one more connection, in case only its older calls are lost. */
const TRY_EVERY_MS = 1500;
/** This many kinds of work that get stuck together have a cause in common, which may take any other kind too. */
const EPIDEMIC = 3;
/** A smaller pool cannot spare a connection. */
const KEEPS_LAST_FROM = 5;

/** How much of a pool is open to work that is slow, unknown or calls out. The other three tenths need trust. */
export function unreservedIn(size: number): number {
  return size - Math.floor(0.3 * size);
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

/**
 * Keeps connections free for the work that gives them back. Each holder is one of three kinds:
 * - doubtful: it has stalled, or its work is slow or unknown, or holds more than it has earned
 * - calling: its work is quick, but calls something that could hang
 * - trusted: the rest
 */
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
  readonly #surveyed: (Group & { stuck?: boolean })[] = [];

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
    return now - this.#otherSeenAt < SHARED_FOR_MS;
  }

  start(hold: H, now: number): void {
    const { work } = hold;
    hold.turn = ++this.#turn;
    hold.since = work.servedAt = now;
    if (work.calls.size > 0) for (const dependency of work.calls.keys()) dependency.servedAt = now;
    this.holds.push(hold);
  }

  called({ work, since }: H, target: string): void {
    const dependency = this.#dependency(target);
    dependency.servedAt = Math.max(dependency.servedAt, since);
    work.called(dependency);
  }

  end(hold: H, finished: boolean, now: number): void {
    const { work } = hold;
    this.holds.splice(this.holds.indexOf(hold), 1);
    if (!finished) return work.interrupted(now - hold.since);
    this.survey(now);
    work.prove(work.holders + 1, 1 / this.size);
    if (work.calls.size > 0) for (const group of work.calls.keys()) group.prove(group.holders + 1, 1 / this.size);
    work.finished(now - hold.since, this.#turn);
    this.#finishedTurn = Math.max(this.#finishedTurn, hold.turn);
  }

  /** Counts the holders. Every question below is answered as of the latest survey. */
  survey(now: number): void {
    this.#now = now;
    this.#doubtful = this.#calling = this.#stuckWorks = 0;
    for (let group; (group = this.#surveyed.pop());) {
      group.holders = group.stalled = 0;
      group.stuck &&= false;
    }
    for (const hold of this.holds) {
      const { work } = hold;
      this.#count(work, hold);
      if (work.calls.size > 0) for (const dependency of this.#dependenciesOf(hold)) this.#count(dependency, hold);
      if (work.stuck || !this.#isOverdue(hold)) continue;
      work.stuck = true;
      if (this.#stuckWorks++ === 0) this.#stuckSinceTurn = hold.turn;
    }
    for (const hold of this.holds) {
      const { work } = hold;
      if (this.#hasStalled(hold) || work.trust === 0) this.#doubtful++;
      else if (work.calls.size > 0) this.#calling++;
      else if (work.holders > this.#allowance(work)) this.#doubtful++;
    }
  }

  /** Why `work` may not take a free connection, if it may not. */
  limitOn(work: Work): Limit | undefined {
    const calls = work.calls.size > 0;
    if (calls) for (const dependency of work.calls.keys()) if (this.#mayBeDown(dependency, work)) return dependency;
    if (work.trust === 0 || work.stalled >= this.#several) {
      if (this.#isFull(work, work)) return work;
      if (this.#room <= 0 && !this.#getsTrial(work)) return 'doubtful';
    } else if (this.#outgrowsTrust(work)) return work;
    if (calls && this.#calling >= this.#mostCalling(work)) return 'calling';
    return this.holds.length >= this.size - 1 && this.#leavesLast(work) ? 'last' : undefined;
  }

  /** The stalled holds that keep `work` waiting. There are none when the pool is only busy. */
  stalledAhead(work: Work): H[] {
    const limit = this.limitOn(work);
    const stalled = this.holds.filter((hold) => this.#hasStalled(hold));
    const isOnlyBusy = !limit || (limit === 'last' && work.holders > work.stalled);
    if (isOnlyBusy && stalled.length < this.size) return [];
    const own = stalled.filter((hold) => hold.work === limit || this.#dependenciesOf(hold).includes(limit as Group));
    return [own, stalled].find(({ length }) => length >= Math.min(this.#several, Math.ceil(this.size / 2))) ?? [];
  }

  /** How many more holders may be doubtful. */
  get #room(): number {
    return this.#unreserved - this.#doubtful - this.#calling;
  }

  #mayBeDown(dependency: Group, work: Work): boolean {
    return this.#isFull(dependency, work) || (dependency.stalled >= this.#several && this.#room <= 0);
  }

  /** Whether `group` holds all that it may until some of it comes back. Its tries leave room for one newcomer. */
  #isFull(group: Group, work: Work): boolean {
    // Long holds are no surprise from work that is known to be slow.
    if (work.trust === 0 && work.finishedAtTurn > 0) return group.holders >= this.#unreserved;
    const unearned = group !== work && work.trust > 0 ? this.#several : Math.ceil(this.size / 2);
    const mayTry = group.holders < this.#unreserved - 1 && this.#now - group.servedAt >= TRY_EVERY_MS;
    return group.holders >= Math.max(unearned, group.earned) && !mayTry;
  }

  /** One plain statement at a time may earn its trust in the reserve, since a doubtful holder may be waiting for it. */
  #getsTrial(work: Work): boolean {
    return work.isStatement && work.holders === 0 && this.#room === 0;
  }

  /** Past its allowance, all of its holders become doubtful, and there must be room for them. */
  #outgrowsTrust(work: Work): boolean {
    if (work.stuck && this.#isFull(work, work)) return true;
    const allowance = this.#allowance(work);
    const uncounted = work.holders === allowance && work.calls.size === 0 ? work.holders - work.stalled : 0;
    return work.holders >= allowance && this.#room <= uncounted;
  }

  #allowance(work: Work): number {
    return this.#isUntested(work) ? 1 : work.earned;
  }

  /** Calling work leaves three tenths of whatever the doubtful have not taken. */
  #mostCalling(work: Work): number {
    const share = Math.floor(((this.size - this.#doubtful) * this.#unreserved) / this.size);
    return this.#isUntested(work) ? share : Math.max(1, share);
  }

  /** The last connection is for work that holds little, and is not likely to be the next to hang. */
  #leavesLast(work: Work): boolean {
    if (work.stalled > 0) return true;
    if (this.size < KEEPS_LAST_FROM) return false;
    return work.holders >= this.size - this.#unreserved || (this.#stuckWorks >= EPIDEMIC && this.#isUntested(work));
  }

  /** Whether it has not finished since work began to get stuck. */
  #isUntested({ finishedAtTurn }: Work): boolean {
    return this.#stuckWorks > 0 && finishedAtTurn < this.#stuckSinceTurn;
  }

  /** Whether a trusted hold is longer than usual, later ones have finished, and none of its own work has. */
  #isOverdue({ work, turn, since }: H): boolean {
    const overtaken = work.finishedAtTurn < turn && turn < this.#finishedTurn;
    return overtaken && work.trust > 0 && this.#now - since > work.longestMs;
  }

  #hasStalled({ since }: H): boolean {
    return this.#now - since > STALLED_AFTER_MS;
  }

  /** A young hold may yet call anything that its work calls. A stalled one shows which of them is to blame. */
  #dependenciesOf(hold: H): Group[] {
    const known = [...hold.work.calls.keys()];
    if (!this.#hasStalled(hold)) return known;
    return known.filter((dependency) => hold.openCalls.some(({ target }) => this.#dependency(target) === dependency));
  }

  #count(group: Group, hold: H): void {
    if (group.holders++ === 0) this.#surveyed.push(group);
    if (this.#hasStalled(hold)) group.stalled++;
  }
}
