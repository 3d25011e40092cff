import { ACCOUNTS_PER_CALLER } from './workloads.js';

export interface Load {
  readonly callers: number;
  /** No run starts after this long. Each caller makes at least one. */
  readonly seconds: number;
}

export interface Timing {
  readonly runs: number;
  readonly perSecond: number;
  readonly p99Ms: number;
}

/** A closed loop: each caller starts its next run when its last one ends. */
export async function drive(
  run: (account: number) => PromiseLike<unknown>,
  { callers, seconds }: Load,
): Promise<Timing> {
  const durations: number[] = [];
  const startedAt = performance.now();
  const call = async (_: unknown, caller: number): Promise<void> => {
    let now = performance.now();
    do {
      const before = now;
      await run(caller * ACCOUNTS_PER_CALLER);
      durations.push((now = performance.now()) - before);
    } while (now - startedAt < seconds * 1000);
  };
  await Promise.all(Array.from({ length: callers }, call));
  const runs = durations.length;
  const perSecond = (runs * 1000) / (performance.now() - startedAt);
  return { runs, perSecond, p99Ms: Float64Array.from(durations).sort()[Math.floor(runs * 0.99)] ?? NaN };
}
