import { expect, test } from 'vitest';
import { FairShare } from '../src/pool/fair-share.js';

/** The order in which one free slot that fits only `plain` work serves `waiters`, beside a holder on `main`. */
function served(waiters) {
  const queue = new FairShare();
  queue.serve(queue.join('holder', 'main', false, 0));
  for (const [kind, route = 'main'] of waiters) queue.join(kind, route, false, 0);
  const fits = (kind) => kind === 'plain';
  return waiters.map(() => {
    const next = queue.next(5, 0);
    const place = fits(next.borrow) ? next : queue.insteadOf(next, fits, 5, 0);
    queue.serve(place);
    queue.leave(place);
    return place.borrow;
  });
}

const plain = Array(50).fill(['plain']);

test('a waiter is passed over for better fits, but only 32 times', () => {
  expect(served([['transaction'], ...plain]).indexOf('transaction')).toBe(32);
});

test('a route that holds nothing is never passed over', () => {
  expect(served([['transaction', 'other'], ...plain]).indexOf('transaction')).toBe(0);
});
