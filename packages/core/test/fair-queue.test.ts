import { expect, test } from 'vitest';
import { FairQueue } from '../src/pool/fair-queue.js';

/** The order in which one free slot that fits only `plain` work serves `waiters`, beside a holder on `main`. */
function served(waiters) {
  const queue = new FairQueue();
  queue.serve(queue.join('holder', 'main', false, 0));
  for (const [kind, route = 'main'] of waiters) queue.join(kind, route, false, 0);
  const fits = (kind) => kind === 'plain';
  return waiters.map(() => {
    const next = queue.next(5, 0);
    const ticket = fits(next.value) ? next : queue.insteadOf(next, fits, 5, 0);
    queue.serve(ticket);
    queue.leave(ticket);
    return ticket.value;
  });
}

const plain = Array(20).fill(['plain']);

test('a waiter is passed over for better fits, but only eight times', () => {
  expect(served([['transaction'], ...plain]).indexOf('transaction')).toBe(8);
});

test('a route that holds nothing is never passed over', () => {
  expect(served([['transaction', 'other'], ...plain]).indexOf('transaction')).toBe(0);
});
