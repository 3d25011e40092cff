import { Admission } from '../src/pool/admission/admission.js';

/** A seeded generator of numbers in [0, 1). */
export function seeded(seed) {
  return () => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return (Math.imul(seed ^ (seed >>> 15), 2246822519) >>> 0) / 2 ** 32;
  };
}

/**
 * A pool of bare slots on a simulated clock, with the library's default limits. A request is
 * `{ route, holdMs, calls, leavesAfterMs }`. `holdMs` may be a function of the time, and `Infinity` hangs in the last call.
 */
export class Simulation {
  now = 0;
  /** Every request, with `state`, `askedAt` and `endedAt`. */
  requests = [];
  holders = new Set();
  /** Called after each round of decisions. */
  check = () => {};

  #events = [];
  #scheduled = 0;

  constructor({ size = 10, seed = 1 } = {}) {
    this.size = size;
    this.random = seeded(seed);
    this.admission = new Admission(size);
    const review = () => this.after(100, review);
    review();
  }

  after(delayMs, action) {
    const event = { at: this.now + delayMs, order: this.#scheduled++, action };
    let [low, high] = [0, this.#events.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#events[middle].at > event.at) low = middle + 1;
      else high = middle;
    }
    this.#events.splice(low, 0, event);
  }

  run(forMs) {
    const until = this.now + forMs;
    while (this.#events.at(-1).at <= until) {
      const { at, action } = this.#events.pop();
      this.now = at;
      action();
      for (let place; (place = this.admission.next(this.now));) this.#serve(place);
      this.check();
    }
    this.now = until;
    return this;
  }

  ask(work, onEnd) {
    const request = { name: '', ...work, openCalls: [], state: 'waiting', askedAt: this.now, onEnd };
    request.place = this.admission.join(request, false, this.now);
    this.requests.push(request);
    this.after(5000, () => request.state === 'waiting' && this.end(request, 'timed out'));
    if (work.leavesAfterMs) this.after(work.leavesAfterMs, () => this.end(request, 'left'));
    return request;
  }

  /** Poisson arrivals, whatever becomes of earlier ones. `work` may be a function. */
  arrivals(perSecond, work, { from = 0, until = Infinity } = {}) {
    const gap = () => (-1000 * Math.log(1 - this.random())) / perSecond;
    const arrive = () => {
      if (this.now > until) return;
      this.ask(typeof work === 'function' ? work() : work);
      this.after(gap(), arrive);
    };
    this.after(Math.max(0, from - this.now) + gap(), arrive);
    return this;
  }

  /** Each worker asks again when its request has ended. */
  workers(count, work, { thinkMs = 0, rampMs = 0 } = {}) {
    const ask = () => this.ask(work, () => this.after(2 * thinkMs * this.random(), ask));
    for (let worker = 0; worker < count; worker++) this.after((rampMs * worker) / count, ask);
    return this;
  }

  end(request, state) {
    if (request.endedAt !== undefined) return;
    Object.assign(request, { state, endedAt: this.now, openCalls: [] });
    this.holders.delete(request);
    this.admission.leave(request.place, state === 'served', this.now);
    request.onEnd?.();
  }

  /** The requests of the routes that match, made from `from` until `until`, and how many were served within a second. */
  tally(route, from = 0, until = this.now - 1000) {
    const asked = this.requests.filter((one) => route.test(one.route) && one.askedAt >= from && one.askedAt < until);
    const inTime = asked.filter(({ state, askedAt, endedAt }) => state === 'served' && endedAt - askedAt <= 1000);
    return { share: inTime.length / asked.length, perSecond: (1000 * inTime.length) / (until - from) };
  }

  count(state, route = /./) {
    return this.requests.filter((request) => request.state === state && route.test(request.route)).length;
  }

  #serve(place) {
    const request = place.borrower;
    if (request.state !== 'waiting') throw new Error(`A request was served that is ${request.state}.`);
    this.admission.serve(place, this.now);
    request.state = 'holding';
    this.holders.add(request);
    const { calls = [], holdMs } = request;
    const ms = typeof holdMs === 'function' ? holdMs(this.now) : holdMs;
    this.after(Math.min(1, ms / 2), () => {
      if (request.state !== 'holding') return;
      for (const target of calls) this.admission.called(place, target);
      request.openCalls = calls.slice(-1).map((target) => ({ target }));
    });
    this.after(Math.min(ms, 30_000), () => this.end(request, ms > 30_000 ? 'expired' : 'served'));
  }
}
