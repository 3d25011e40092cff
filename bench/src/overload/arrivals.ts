import { createHash } from 'node:crypto';

/** A client waits this long. A later success does not count. */
export const PATIENCE_MS = 1000;

export interface Route {
  readonly name: string;
  readonly perSecond: number;
  readonly fromMs: number;
  /** What its transaction does after a write. A client whose request waits for a `url` never leaves. */
  readonly waitsFor: { readonly sleepMs: number } | { readonly url: string };
}

export interface Arrival {
  readonly route: Route;
  readonly atMs: number;
}

/** A number from 0 up to 1 that depends only on `seed`. */
const random = (seed: string): number => createHash('sha256').update(seed).digest().readUInt32BE() / 2 ** 32;

/** Poisson arrivals, seeded by the route's name. */
function* arrivalsOf(route: Route, untilMs: number): Generator<Arrival> {
  for (let count = 0, atMs = route.fromMs; ; count++) {
    atMs -= (Math.log(1 - random(`${route.name} ${count}`)) * 1000) / route.perSecond;
    if (atMs >= untilMs) return;
    yield { route, atMs };
  }
}

export function schedule(routes: readonly Route[], untilMs: number): Arrival[] {
  return routes.flatMap((route) => [...arrivalsOf(route, untilMs)]).sort((a, b) => a.atMs - b.atMs);
}
