import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Pool } from '../src/pool/pool.js';

vi.mock('../src/clock.js', () => import('./global-clock.js'));

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers().restoreAllMocks());

const ACQUIRE_TIMEOUT_MS = 1000;
const delay = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const action = fc.oneof(
  { weight: 5, arbitrary: fc.record({ do: fc.constant('borrow'), route: fc.nat(3), under: fc.option(fc.nat()) }) },
  {
    weight: 4,
    arbitrary: fc.record({
      do: fc.constant('release'),
      who: fc.nat(),
      condition: fc.constantFrom('clean', 'clean', 'dirty', 'spent'),
    }),
  },
  { weight: 3, arbitrary: fc.record({ do: fc.constant('wait'), ms: fc.constantFrom(1, 20, 600) }) },
  fc.record({ do: fc.constant('lose'), who: fc.nat() }),
  fc.record({ do: fc.constant('retire') }),
);

const settings = fc.record({
  size: fc.integer({ min: 1, max: 6 }),
  minIdle: fc.nat(1),
  maxWaiting: fc.nat(8),
  fairShare: fc.boolean(),
});

test('slots are conserved, every waiter settles, and none is served twice', async () => {
  const scenario = fc.tuple(settings, fc.array(action, { maxLength: 80, size: 'max' }), fc.infiniteStream(fc.nat(9)));
  const property = fc.asyncProperty(scenario, async ([options, actions, luck]) => {
    // The pool's jitter must follow the seed too.
    vi.spyOn(Math, 'random').mockImplementation(() => luck.next().value / 10);
    const live = new Set();
    const borrowers = [];
    const wrongs = [];
    const chancy = async () => {
      await delay(luck.next().value * 5);
      if (luck.next().value === 0) throw new Error('bad luck');
    };
    const pool = new Pool({
      ...options,
      acquireTimeoutMs: ACQUIRE_TIMEOUT_MS,
      lifetimeMs: 2000,
      idleTimeoutMs: 700,
      onReview: () => {},
      isPermanent: () => false,
      async open(_signal, onLost) {
        await chancy();
        const resource = {
          condition: 'clean',
          maxLifetimeMs: Infinity,
          refreshAfterMs: 300,
          onLost,
          refresh: () => chancy().then(() => resource.condition === 'dirty' && (resource.condition = 'clean')),
          close: () => void (live.delete(resource) || wrongs.push('closed twice')),
        };
        live.add(resource);
        return resource;
      },
    });

    const holders = () => borrowers.filter(({ state }) => state === 'holding');
    const pick = (list, index) => list[index % list.length];
    const settle = (borrower, state) => {
      if (borrower.state !== 'waiting') wrongs.push(`${state} after ${borrower.state}`);
      borrower.state = state;
    };
    const release = (borrower) => {
      borrower.state = 'released';
      pool.release(borrower);
    };

    for (const step of actions) {
      if (step.do === 'borrow') {
        const above = step.under === null ? undefined : pick(holders(), step.under);
        const borrower = {
          state: 'waiting',
          route: String(step.route),
          name: '',
          openCalls: [],
          finished: true,
          suits: () => luck.next().value < 5,
          granted(resource) {
            if (!live.has(resource) || resource.condition !== 'clean') wrongs.push('unfit resource');
            if (holders().some((other) => other.resource === resource)) wrongs.push('lent twice');
            borrower.resource = resource;
            settle(borrower, 'holding');
          },
          refused: () => settle(borrower, 'refused'),
        };
        borrowers.push(borrower);
        pool.borrow(borrower, performance.now(), above && [above]);
      } else if (step.do === 'release' && borrowers.length > 0) {
        const borrower = pick(step.who % 3 && holders().length > 0 ? holders() : borrowers, step.who);
        if (borrower.state === 'holding' && borrower.resource.condition === 'clean')
          borrower.resource.condition = step.condition;
        release(borrower);
      } else if (step.do === 'lose' && live.size > 0) {
        Object.assign(pick([...live], step.who), { condition: 'spent' }).onLost();
      } else if (step.do === 'retire') pool.slots.retireAll();
      else if (step.do === 'wait') await vi.advanceTimersByTimeAsync(step.ms);

      const { held, idle, preparing, waiting } = pool.counts;
      expect(held).toBe(holders().length);
      expect(waiting).toBe(borrowers.filter(({ state }) => state === 'waiting').length);
      expect(Math.max(live.size, held + idle + preparing)).toBeLessThanOrEqual(options.size);
    }

    await vi.advanceTimersByTimeAsync(ACQUIRE_TIMEOUT_MS);
    expect(borrowers.filter(({ state }) => state === 'waiting')).toEqual([]);
    holders().forEach(release);
    await Promise.all([pool.close(), vi.advanceTimersByTimeAsync(200)]);
    expect({ live: live.size, timers: vi.getTimerCount(), wrongs }).toEqual({ live: 0, timers: 0, wrongs: [] });
  });
  await fc.assert(property, { seed: 4, numRuns: 300 });
});
