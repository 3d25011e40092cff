/**
 * Real time. A test runner's fake timers replace the globals, and would stop the limits, retries and streams of
 * connections that are real. ESLint refuses those globals in this package.
 */
import * as perfHooks from 'node:perf_hooks';
import * as timers from 'node:timers';
import * as timerPromises from 'node:timers/promises';

// Read once, because some runners replace the members of these modules too.
export const { performance } = perfHooks;
export const { setTimeout, clearTimeout, setImmediate } = timers;
export const { setTimeout: pause } = timerPromises;

export function queueMicrotask(task: () => void): void {
  void Promise.resolve().then(task);
}
