import type { Cost } from './schema.js';

/** Undefined when nothing has run since, or the server has dropped part of its count. */
export function costSince(earlier: Cost | undefined, later: Cost): Cost | undefined {
  const grown = (key: keyof Cost): number => later[key] - (earlier?.[key] ?? 0);
  const cost = {
    calls: grown('calls'),
    timeMs: grown('timeMs'),
    rowsExamined: grown('rowsExamined'),
    callsWithoutIndex: grown('callsWithoutIndex'),
  };
  return cost.calls > 0 && Object.values(cost).every((value) => value >= 0) ? cost : undefined;
}
