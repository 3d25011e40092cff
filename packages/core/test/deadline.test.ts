import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Deadline } from '../src/deadline.js';

vi.mock('../src/clock.js', () => import('./global-clock.js'));

const plan = fc.record({
  afterMs: fc.integer({ min: 1, max: 50 }),
  change: fc.constantFrom('none', 'none', 'cancel', 'postpone'),
});

test('deadlines ring once and on time, unless they are cancelled, and share one timer', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const property = fc.property(fc.array(plan, { minLength: 1, maxLength: 60, size: 'max' }), (plans) => {
    const start = performance.now();
    const rung = plans.map(() => []);
    const deadlines = plans.map(
      ({ afterMs }, at) => new Deadline(start + afterMs, () => rung[at].push(performance.now() - start)),
    );
    expect(vi.getTimerCount()).toBe(1);
    plans.forEach(({ afterMs, change }, at) => {
      if (change === 'cancel') deadlines[at].cancel();
      if (change === 'postpone') deadlines[at].postpone(start + afterMs + 25);
    });
    vi.advanceTimersByTime(100);
    const due = ({ afterMs, change }) => ({ none: [afterMs], cancel: [], postpone: [afterMs + 25] })[change];
    expect(rung).toEqual(plans.map(due));
    expect(vi.getTimerCount()).toBe(0);
  });
  fc.assert(property, { seed: 5, numRuns: 200 });
});
