import type { RouteUsage } from './snapshot.js';

const MOST_ROUTES = 200;
const SLOWEST_KEPT = 3;
const CALLS_KEPT = 8;

/** What is shown of a statement. */
export interface Sql {
  readonly operation: string;
  redacted(backslashEscapes: boolean): { readonly text: string; readonly summary: string };
}

/** The running totals of one route. */
export class RouteTally {
  #borrows = 0;
  #totalHoldMs = 0;
  #maxHoldMs = 0;
  readonly #slowest: { statement: string; durationMs: number }[] = [];
  readonly #calls = new Set<string>();

  addCall(dependency: string): void {
    if (this.#calls.size < CALLS_KEPT) this.#calls.add(dependency);
  }

  addBorrow(heldMs: number): void {
    this.#borrows++;
    this.#totalHoldMs += heldMs;
    this.#maxHoldMs = Math.max(this.#maxHoldMs, heldMs);
  }

  addStatement(statement: Sql, backslashEscapes: boolean, durationMs: number): void {
    const slowest = this.#slowest;
    if (durationMs <= (slowest[SLOWEST_KEPT - 1]?.durationMs ?? 0)) return;
    const { text } = statement.redacted(backslashEscapes);
    const known = slowest.find((entry) => entry.statement === text);
    if (known && known.durationMs >= durationMs) return;
    if (known) known.durationMs = durationMs;
    else slowest.push({ statement: text, durationMs });
    slowest.sort((a, b) => b.durationMs - a.durationMs).splice(SLOWEST_KEPT);
  }

  describe(route: string): RouteUsage {
    return {
      route,
      borrows: this.#borrows,
      totalHoldMs: rounded(this.#totalHoldMs),
      maxHoldMs: rounded(this.#maxHoldMs),
      calls: [...this.#calls],
      slowestStatements: this.#slowest.map(({ statement, durationMs }) => ({
        statement,
        durationMs: rounded(durationMs),
      })),
    };
  }
}

/** Connection time by route, in bounded memory. */
export class RouteTallies {
  readonly #tallies = new Map<string, RouteTally>();

  of(route: string): RouteTally {
    const key = this.#tallies.size < MOST_ROUTES || this.#tallies.has(route) ? route : '(other)';
    let tally = this.#tallies.get(key);
    if (!tally) this.#tallies.set(key, (tally = new RouteTally()));
    return tally;
  }

  describe(): RouteUsage[] {
    return [...this.#tallies]
      .map(([route, tally]) => tally.describe(route))
      .sort((a, b) => b.totalHoldMs - a.totalHoldMs);
  }
}

function rounded(milliseconds: number): number {
  return Math.round(milliseconds * 100) / 100;
}
