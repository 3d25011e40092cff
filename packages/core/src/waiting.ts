import { clearTimeout, setTimeout } from './clock.js';
import { withoutContext } from './context/frame.js';

/** A timer that keeps no caller's context. There is none for an infinite delay. */
export function after(delayMs: number, fn: () => void): NodeJS.Timeout | undefined {
  return delayMs === Infinity ? undefined : withoutContext(() => setTimeout(fn, Math.max(1, Math.ceil(delayMs))));
}

/** Settles as `work` does, unless `late` gets there first: what that returns or throws is then the result. */
export async function within<T>(limitMs: number, work: Promise<T>, late: () => T): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const limit = new Promise<void>((resolve) => (timer = after(limitMs, resolve))).then(late);
  try {
    return await Promise.race([work, limit]);
  } finally {
    clearTimeout(timer);
  }
}

/** Settles as `work` does, unless `signal` aborts first. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) reject(signal.reason);
    work.then(resolve, reject).finally(signal && onAbort(signal, () => reject(signal.reason)));
  });
}

const listenersBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` on abort, and returns the undo. A signal gets one real listener however many wait on it: a
 * worker's shutdown signal would otherwise trip Node's leak warning.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersBySignal.get(signal) ?? watch(signal);
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function watch(signal: AbortSignal): Set<() => void> {
  const listeners = new Set<() => void>();
  listenersBySignal.set(signal, listeners);
  signal.addEventListener('abort', () => listeners.forEach((listener) => listener()), { once: true });
  return listeners;
}
