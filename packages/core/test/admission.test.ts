import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { Admission } from '../src/pool/admission/admission.js';
import { Trust } from '../src/pool/admission/trust.js';
import { Simulation } from './simulation.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const heldBy = ({ holders }, route) => [...holders].filter((holder) => route.test(holder.route)).length;

describe('under overload', () => {
  const cases = [2, 5].flatMap((load) => [1, 30, 1000].flatMap((routes) => [0, 1000].map((ms) => [load, routes, ms])));

  test.each(cases)(
    'at %d times capacity on %d routes, with clients that leave after %d ms, 85%% is served in time',
    (load, routes, leavesAfterMs) => {
      const pool = new Simulation();
      const work = () => ({ route: `r${Math.floor(pool.random() * routes)}`, holdMs: 50, leavesAfterMs });
      expect(
        pool
          .arrivals(200 * load, work)
          .run(11_000)
          .tally(/r/).perSecond,
      ).toBeGreaterThan(0.85 * 200);
    },
  );

  test('a light route beside a flooded one is served in full', () => {
    const pool = new Simulation()
      .arrivals(1000, { route: 'flood', holdMs: 50 })
      .arrivals(30, { route: 'light', holdMs: 40 });
    expect(pool.run(10_000).tally(/light/).share).toBe(1);
  });

  test('new arrivals do not wait for the backlog once it has passed', () => {
    const work = { route: 'r', holdMs: 50 };
    const pool = new Simulation().arrivals(100, work).arrivals(900, work, { until: 8000 });
    expect(pool.run(16_000).tally(/r/, 8000).share).toBeGreaterThan(0.99);
  });
});

describe('150 patient workers', () => {
  test.each([
    [20, {}],
    [300, {}],
    [100, { thinkMs: 200 }],
    [100, { rampMs: 2000 }],
  ])('that hold for %d ms get no error: %j', (holdMs, options) => {
    const pool = new Simulation();
    pool.workers(150, { route: 'job', holdMs: () => holdMs * (0.8 + 0.4 * pool.random()) }, options).run(30_000);
    expect(pool.count('timed out')).toBe(0);
  });

  test.each([1, 2, 3])('get no error when a few of their holds are slow, beside a health check (%d)', (seed) => {
    const pool = new Simulation({ seed }).arrivals(0.5, { route: 'health', holdMs: 1 });
    pool.workers(150, { route: 'job', holdMs: () => (pool.random() < 0.05 ? 700 : 100 + 100 * pool.random()) });
    expect(pool.run(120_000).count('timed out')).toBe(0);
  });

  test('get no error on 150 routes, or beside a hung one', () => {
    const pool = new Simulation().arrivals(200, { route: 'sick', calls: ['down'], holdMs: Infinity }, { from: 3000 });
    for (let route = 0; route < 150; route++) pool.workers(1, { route: `job ${route}`, holdMs: 10 + (route % 40) });
    expect(pool.run(20_000).count('timed out', /job/)).toBe(0);
  });

  test('are served in order again after a flood', () => {
    const pool = new Simulation().workers(150, { route: 'job', holdMs: 100 });
    const lost = pool.arrivals(200, { route: 'job', holdMs: 100 }, { until: 8000 }).run(20_000).count('timed out');
    expect(lost).toBeGreaterThan(0);
    expect(pool.run(20_000).count('timed out')).toBe(lost);
  });
});

test.each([
  [2, 1],
  [3, 1],
  [4, 1],
  [10, 0.9],
])('a health check leaves a busy route in a pool of %d a share of %d', (size, share) => {
  const pool = new Simulation({ size })
    .workers(40, { route: 'busy', holdMs: 20 })
    .arrivals(1, { route: 'health', holdMs: 1 });
  expect(pool.run(12_000).tally(/busy/, 1000).perSecond).toBeGreaterThan(0.99 * share * size * 50);
  expect(pool.tally(/health/).share).toBe(1);
});

describe('beside hung routes', () => {
  /** A healthy route that needs two connections and one that calls another host, beside routes that hang from 2 s on. */
  function outage({ count, calls, known, gapMs = 0, leavesAfterMs, until = Infinity }) {
    const pool = new Simulation().arrivals(45, { route: 'healthy', holdMs: 40 });
    pool.arrivals(25, { route: 'calling', holdMs: 20, calls: ['up'] });
    for (let route = 0; route < count; route++) {
      const work = {
        route: `sick ${route}`,
        calls,
        leavesAfterMs,
        holdMs: (now) => (now < 2000 || now > until ? 10 : Infinity),
      };
      if (known) pool.arrivals(20, work, { until: 1900 });
      pool.arrivals(25, work, { from: 2000 + route * gapMs });
    }
    return pool;
  }

  const cases = [1, 3, 5, 10].flatMap((count) => [
    { count, calls: ['down'], gapMs: 500 },
    { count, calls: ['down'], known: true },
    { count, calls: ['up', 'down'], known: true, gapMs: 500 },
    { count, calls: ['down'], known: true, leavesAfterMs: 1000 },
    { count, calls: [] },
  ]);

  test.each(cases)('99%% of other requests are served in time, past the age limit too: %j', (settings) => {
    const pool = outage(settings).run(40_000);
    expect(pool.tally(/healthy/, 2000).share).toBeGreaterThan(0.99);
    expect(pool.tally(/calling/, 2000).share).toBeGreaterThan(0.99);
  });

  test('trusted routes that hang on something unseen leave a busy one a connection', () => {
    const pool = outage({ count: 10, calls: [], known: true }).run(20_000);
    expect(heldBy(pool, /sick/)).toBeLessThan(10);
    expect(pool.tally(/healthy/, 5000).perSecond).toBeGreaterThan(20);
  });

  test('a route keeps its trust through one slow abort, and is not blamed for a call that it once made', () => {
    const pool = new Simulation().arrivals(25, { route: 'healthy', holdMs: 10 });
    pool.ask({ route: 'healthy', holdMs: 10, calls: ['down'] });
    for (let route = 0; route < 10; route++)
      pool.arrivals(25, { route: `sick ${route}`, calls: ['down'], holdMs: Infinity }, { from: 2000 });
    for (const at of [0, 100, 200, 6000]) pool.after(at, () => pool.ask({ route: 'rare', holdMs: 10 }));
    pool.after(4000, () => pool.ask({ route: 'rare', holdMs: 900, leavesAfterMs: 700 }));
    expect(pool.run(20_000).tally(/healthy/, 2000).share).toBe(1);
    expect(pool.tally(/rare/, 5000).share).toBe(1);
  });

  test.each([2, 3, 4, 5, 20])('in a pool of %d, one leaves room for the others', (size) => {
    const pool = new Simulation({ size }).arrivals(10, { route: 'healthy', holdMs: 10 });
    pool.arrivals(10, { route: 'calling', holdMs: 10, calls: ['up'] });
    pool.arrivals(25, { route: 'sick', calls: ['down'], holdMs: Infinity }, { from: 2000 });
    expect(pool.run(20_000).tally(/healthy|calling/, 2000).share).toBe(1);
  });

  test('they recover at once when their calls return', () => {
    const pool = outage({ count: 10, calls: ['down'], known: true, until: 12_000 }).run(12_001);
    for (const holder of [...pool.holders]) pool.end(holder, 'served');
    expect(pool.run(8000).tally(/sick/, 14_000).share).toBeGreaterThan(0.99);
  });

  test('they recover within two seconds from a short outage whose calls never return', () => {
    const pool = outage({ count: 1, calls: ['down'], known: true, until: 5000 }).run(12_000);
    expect(pool.tally(/sick/, 7000).share).toBeGreaterThan(0.99);
  });

  test('only they are said to be held back, and by the holders that wait on their host', () => {
    const pool = outage({ count: 3, calls: ['up', 'down'], known: true }).run(4000);
    const stalls = pool.admission.stalls(pool.now);
    expect(stalls.map(({ route }) => route).sort()).toEqual(['sick 0', 'sick 1', 'sick 2']);
    for (const { stalled } of stalls)
      expect(new Set(stalled.map(({ openCalls }) => openCalls[0].target))).toEqual(new Set(['down']));
  });
});

test('a burst of work that is known to be slow gets seven tenths at once', () => {
  const pool = new Simulation().arrivals(1, { route: 'health', holdMs: 1 });
  const work = { route: 'report', holdMs: 3000, calls: ['slow'] };
  pool.ask(work);
  pool.run(5000);
  times(14, () => pool.ask(work));
  expect(heldBy(pool.run(200), /report/)).toBe(7);
  expect(pool.run(10_000).count('served', /report/)).toBe(15);
});

test('no waiter is lost or served twice, and no connection idles while trusted work waits, beyond the last', () => {
  const route = fc.record({
    perSecond: fc.constantFrom(2, 20, 150),
    holdMs: fc.constantFrom(1, 20, 200, 800, Infinity),
    calls: fc.subarray(['a', 'b']),
    leavesAfterMs: fc.constantFrom(0, 300, 1000),
    from: fc.nat(3000),
  });
  const world = fc.record({
    size: fc.integer({ min: 1, max: 24 }),
    seed: fc.nat(),
    routes: fc.array(route, { maxLength: 8 }),
  });
  const property = fc.property(world, ({ size, seed, routes }) => {
    const pool = new Simulation({ size, seed });
    routes.forEach(({ perSecond, from, ...work }, index) =>
      pool.arrivals(perSecond, { ...work, route: `r${index}` }, { from, until: 5000 }),
    );
    const trusted = [];
    pool.arrivals(40, () => ({ route: 'quick', holdMs: 5 }), { until: 5000 });
    let seen = 0;
    pool.check = () => {
      for (; seen < pool.requests.length; seen++)
        if (pool.requests[seen].route === 'quick') trusted.push(pool.requests[seen]);
      const free = size - pool.holders.size;
      const idles = free > (size < 5 ? 0 : 1) && heldBy(pool, /quick/) === 0;
      if (free < 0) throw new Error('More holders than slots.');
      if (
        idles &&
        trusted.some(({ state }) => state === 'served') &&
        trusted.some(({ state }) => state === 'waiting')
      ) {
        throw new Error(`${free} connections idle while trusted work waits.`);
      }
    };
    pool.run(41_000);
    expect(pool.requests.filter(({ endedAt }) => endedAt === undefined)).toEqual([]);
    expect(pool.admission.waiting).toBe(0);
    expect(pool.admission.stalls(pool.now)).toEqual([]);
  });
  fc.assert(property, { seed: 13, numRuns: 100 });
});

test('a pool of only trusted work idles no connection while any waits, beyond the last', () => {
  const world = fc.record({
    size: fc.integer({ min: 1, max: 24 }),
    seed: fc.nat(),
    routes: fc.integer({ min: 1, max: 50 }),
  });
  const property = fc.property(world, ({ size, seed, routes }) => {
    const pool = new Simulation({ size, seed });
    for (let route = 0; route < routes; route++)
      pool.workers(Math.ceil(60 / routes), { route: `r${route}`, holdMs: 5 + (route % 7) });
    let fewest = size;
    pool.run(2000).check = () => (fewest = Math.min(fewest, pool.holders.size));
    pool.run(500);
    expect(fewest).toBeGreaterThanOrEqual(size < 5 ? size : size - 1);
  });
  fc.assert(property, { seed: 13, numRuns: 40 });
});

test.each([[[]], [['host']]])(
  'the rules consulted for a borrow do not grow with waiters or routes, for calls %j',
  (calls) => {
    const cost = (waiters, routes) => {
      const pool = new Simulation();
      for (let route = 0; route < routes; route++)
        pool.workers(waiters / routes, { route: `r${route}`, holdMs: 2, calls });
      const before = pool.run(1000).count('served');
      const { limitOn } = Trust.prototype;
      let consulted = 0;
      vi.spyOn(Trust.prototype, 'limitOn').mockImplementation(function (work) {
        consulted++;
        return limitOn.call(this, work);
      });
      const served = pool.run(500).count('served') - before;
      vi.restoreAllMocks();
      return consulted / served;
    };
    // Two decisions for each borrow, each of which looks at the lines that hold and the head of a few lanes.
    for (const [waiters, routes] of [
      [20, 10],
      [10_000, 10],
      [1000, 1000],
      [10_000, 1000],
    ]) {
      expect(cost(waiters, routes), `${waiters} on ${routes}`).toBeLessThan(25);
    }
  },
);

test('a waiter is passed over for better fits, but only 32 times', () => {
  const queue = new Admission(10);
  const names = ['transaction', ...times(50, () => 'plain')];
  for (const name of names) queue.join({ route: 'r', name, openCalls: [] }, false, 0);
  const fits = ({ name }) => name === 'plain';
  const order = names.map(() => {
    const next = queue.next(0);
    const place = fits(next.borrower) ? next : queue.insteadOf(next, fits, 0);
    queue.serve(place, 0);
    queue.leave(place, true, 0);
    return place.borrower.name;
  });
  expect(order.indexOf('transaction')).toBe(32);
});
