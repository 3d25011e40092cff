import mysql from 'mysql2';
import { expect, onTestFinished, test, vi } from 'vitest';
import { useDatabase } from '../support/database.js';

const t = useDatabase();

function wholeStack() {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = Infinity;
  const { stack } = new Error();
  Error.stackTraceLimit = limit;
  return stack.split('\n');
}

test('a plain query on a warm pool passes at most nine frames of the core on its way to mysql2', async () => {
  const db = await t.openWarm();
  const { query } = mysql.Connection.prototype;
  const stacks = [];
  const spy = vi.spyOn(mysql.Connection.prototype, 'query').mockImplementation(function (...args) {
    if ((args[0].sql ?? args[0]).includes('AS answer')) stacks.push(wholeStack());
    return query.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());

  expect((await db.query('SELECT ? AS answer', [42]))[0]).toEqual([{ answer: 42 }]);
  expect(stacks).toHaveLength(1);
  // A stack that starts later, in a callback, would not show the whole way.
  expect(stacks[0].filter((frame) => frame.includes('depth.test.ts')).length).toBeGreaterThan(2);
  const frames = stacks[0].filter((frame) => /packages[\\/]core[\\/]/.test(frame));
  expect(frames.length).toBeGreaterThan(0);
  expect(frames.length, frames.join('\n')).toBeLessThanOrEqual(9);
});
