// Stands in for src/clock.ts, so that a unit test's fake timers drive the library.
export const performance = { now: () => globalThis.performance.now() };
export const setTimeout = (...args) => globalThis.setTimeout(...args);
export const clearTimeout = (timer) => globalThis.clearTimeout(timer);
