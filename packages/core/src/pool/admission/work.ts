/** A hold is quick up to here, and stalled beyond. */
export const STALLED_AFTER_MS = 500;

const MOST_TRUST = 8;
const MOST_CALLS = 8;
/** Work that has finished this often without calling a dependency no longer counts as its caller. */
const CALL_FORGOTTEN_AFTER = 10;

/** Borrows that would hang together: all that call one dependency, or those of one kind of work. */
export class Group {
  /** Its holders, and those of them that have stalled, as of the latest survey. */
  holders = 0;
  stalled = 0;
  servedAt = -Infinity;

  #proven = 0;

  /** One more than it has lately held at once and come back from. Each borrow that finishes can raise it by one. */
  get earned(): number {
    return Math.ceil(this.#proven) + 1;
  }

  /** A borrow has finished while the group had `holders`. What was proven before fades by `fading`. */
  prove(holders: number, fading: number): void {
    this.#proven = Math.max(holders, this.#proven - fading);
  }
}

/** What is known of the borrows of one route that have one name. */
export class Work extends Group {
  /** Earned by quick borrows, and lost by slow ones. Work that has never finished has none. */
  trust = 0;
  /** The dependencies that it calls while it holds a connection, and how often it has finished since each call. */
  readonly calls = new Map<Group, number>();
  /** Whether each borrow is one statement, which can wait for nothing but the server. */
  isStatement = false;
  /** The latest turn to have started when one of its borrows last finished. It is 0 until one has. */
  finishedAtTurn = 0;
  /** The longest of its recent holds. */
  longestMs = 0;
  /** As of the latest survey: whether it is trusted, but overdue while other work goes on. */
  stuck = false;

  called(dependency: Group): void {
    const { calls } = this;
    calls.delete(dependency);
    if (calls.set(dependency, 0).size > MOST_CALLS) calls.delete(calls.keys().next().value as Group);
  }

  finished(heldMs: number, turn: number): void {
    this.trust = heldMs > STALLED_AFTER_MS ? Math.max(0, this.trust - 1) : Math.min(MOST_TRUST, this.trust + 1);
    this.longestMs = Math.max(heldMs, 0.9 * this.longestMs);
    this.finishedAtTurn = turn;
    if (this.calls.size === 0) return;
    for (const [dependency, since] of this.calls) {
      if (since < CALL_FORGOTTEN_AFTER) this.calls.set(dependency, since + 1);
      else this.calls.delete(dependency);
    }
  }

  /** A hold was ended from outside. However short it was, it may have been hanging, so it earns nothing. */
  interrupted(heldMs: number): void {
    if (heldMs > STALLED_AFTER_MS) this.trust = Math.floor(this.trust / 2);
  }
}
