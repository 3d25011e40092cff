import type { Cost } from '../evidence/schema.js';
import { shapeOf } from '../evidence/shape.js';
import { groupsOf, indexBy, present } from '../lists.js';
import { count, milliseconds, seconds } from '../words.js';
import { criticalIf, MANY_CONNECTIONS, type Finding } from './finding.js';
import { codeName, ownerOf } from './owner.js';
import { ids, type Scene, type Suspect } from './scene.js';
import { awaitsClient, SLOW_READER_ACTION } from './slow-readers.js';

/** A statement that is merely frequent is no finding. It must also scan this much, or be this slow, on each call. */
const LARGE_SCAN_ROWS = 10_000;
const SLOW_CALL_MS = 250;
/** In connections kept busy. */
const LEAST_SCAN_LOAD = 0.25;
const LEAST_SLOW_LOAD = 2;

export function costlyStatements({ digests, sample, sessions }: Scene): Finding[] {
  if (!sample) return [];
  const running = indexBy(
    sessions.filter(({ activity }) => activity === 'running'),
    ({ statement }) => shapeOf(statement ?? ''),
  );
  return digests.flatMap(({ id, schema, statement, recent }): Finding[] => {
    if (!recent || recent.calls < 2) return [];
    const callers = groupsOf(running.get(shapeOf(statement)) ?? [], codeName).flat();
    // A call's whole time is counted when it ends, so two of a minute each would pass for 120 connections.
    const load = Math.min(recent.timeMs / 1000 / sample.durationS, Math.max(recent.calls, callers.length));
    const scans = recent.rowsExamined / recent.calls >= LARGE_SCAN_ROWS && load >= LEAST_SCAN_LOAD;
    const slow = recent.timeMs / recent.calls >= SLOW_CALL_MS && load >= LEAST_SLOW_LOAD;
    const noIndex = usesNoIndex(recent);
    if (!slow && !(scans && (noIndex || load >= LEAST_SLOW_LOAD))) return [];

    return [
      {
        kind: 'costly-statement',
        subject: id,
        severity: criticalIf(load >= MANY_CONNECTIONS),
        title: `One statement${noIndex ? ' that uses no index' : ''} keeps ${count(Number(load.toFixed(1)), 'connection')} busy`,
        evidence: present([
          `Statement: ${statement}`,
          `In ${seconds(sample.durationS)}${schema ? `, in ${schema}` : ''}: ${describeCost(recent)}.`,
        ]),
        owner: callers[0] && ownerOf(callers[0]),
        action: actionFor(callers, noIndex),
        threads: ids(callers),
        connections: Math.ceil(load),
      },
    ];
  });
}

function actionFor(callers: readonly Suspect[], noIndex: boolean): string {
  if (callers.filter(awaitsClient).length > callers.length / 2) return SLOW_READER_ACTION;
  return noIndex
    ? 'Run EXPLAIN on it, and add an index for its conditions.'
    : 'Run EXPLAIN on it, and make it read less or run less often.';
}

export function usesNoIndex({ calls, callsWithoutIndex }: Cost): boolean {
  return callsWithoutIndex > calls / 2;
}

export function describeCost(cost: Cost): string {
  const { calls, timeMs, rowsExamined } = cost;
  const each = `${milliseconds(timeMs / calls)} and ${count(Math.round(rowsExamined / calls), 'row')} examined each`;
  return `${count(calls, 'call')}, ${milliseconds(timeMs)} in all, ${each}${usesNoIndex(cost) ? ', no index' : ''}`;
}
