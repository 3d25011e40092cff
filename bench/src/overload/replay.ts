import { setTimeout as sleep } from 'node:timers/promises';
import { PATIENCE_MS, type Arrival, type Route } from './arrivals.js';

/** A request that succeeded before its client's patience ran out. */
export interface Served extends Arrival {
  /** Its place in the schedule. */
  readonly id: number;
  readonly endedMs: number;
}

export type Handle = (route: Route, id: number, clientLeft?: AbortSignal) => PromiseLike<unknown>;

/**
 * An open loop: requests start whether or not earlier ones have ended. Every time is counted from the start, so a late
 * timer moves no later arrival, and gives no request more time. It ends with the last arrival.
 */
export async function replay(arrivals: readonly Arrival[], handle: Handle): Promise<Served[]> {
  const served: Served[] = [];
  const startedAt = performance.now();
  const now = (): number => performance.now() - startedAt;

  const send = async ({ route, atMs }: Arrival, id: number): Promise<void> => {
    const deadlineMs = atMs + PATIENCE_MS;
    const client = 'url' in route.waitsFor ? undefined : new AbortController();
    const timer = client && setTimeout(() => client.abort(), Math.max(1, deadlineMs - now()));
    try {
      await handle(route, id, client?.signal);
      const endedMs = now();
      if (endedMs <= deadlineMs) served.push({ route, atMs, id, endedMs });
    } catch {
      // Refusals and timeouts are expected. Such a request is just not served.
    } finally {
      clearTimeout(timer);
    }
  };

  for (const [id, arrival] of arrivals.entries()) {
    while (now() < arrival.atMs) await sleep(Math.max(1, arrival.atMs - now()));
    void send(arrival, id);
  }
  return served;
}
