/** How many periods of surplus in a row make an overload. A single burst makes one or two. */
const OVERLOADED_AFTER = 3;
const RECHECK_EVERY = 32;
/** A period is calm if this many steps' worth are served before there is one step of surplus. */
const CALM_STEPS = 8;

/**
 * Whether a queue keeps growing or losing waiters. It counts in periods of work, not of time, so it suits any speed. A
 * queue that is only long, as with workers that each wait their turn, has no surplus.
 */
export class Trend {
  #served = 0;
  #lost = 0;
  /** Arrivals and losses, less those served, in this period. */
  #surplus = 0;
  #streak = 0;

  /** `step` is a change of length that is more than chance. */
  constructor(private readonly step: number) {}

  /** Serving the newest first makes the oldest time out, which looks like overload. So one period in many is in order. */
  get overloaded(): boolean {
    return this.#streak >= OVERLOADED_AFTER && this.#streak % RECHECK_EVERY !== 0;
  }

  joined(): void {
    this.#surplus++;
  }

  /** One that was served has left before it finished, so it was a loss after all. */
  wasted(): void {
    this.#surplus += 2;
  }

  left(served: boolean): void {
    if (served) this.#served++;
    else this.#lost++;
    this.#surplus += served ? -1 : 1;
    const { step } = this;
    if (this.#surplus >= step && this.#served + this.#lost >= step) this.startPeriod(this.#streak + 1);
    // One calm period ends an overload, and one of surplus straight after it brings it back.
    else if (this.#served >= CALM_STEPS * step)
      this.startPeriod(this.#streak >= OVERLOADED_AFTER ? OVERLOADED_AFTER - 1 : 0);
  }

  startPeriod(streak: number): void {
    this.#streak = streak;
    this.#served = this.#lost = this.#surplus = 0;
  }
}
