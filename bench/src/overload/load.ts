import { Runner } from '../runner.js';
import type { Stage } from '../stage.js';
import { POOL_SIZE } from '../subject.js';
import { SLOW_MS } from '../workloads.js';
import { PATIENCE_MS, schedule, type Route } from './arrivals.js';
import type { Experiment } from './experiment.js';
import { measure, type Point } from './measure.js';
import { SUBJECT_NAMES } from './subjects.js';

const LEAST_SETTLING_MS = 2000;

/** Transactions a second on mysql2's pool, with one closed-loop caller for each connection. */
async function measureCapacity(stage: Stage, seconds: number): Promise<number> {
  const runner = new Runner('mysql2', stage.url);
  const workload = 'A slow transaction on every connection';
  const warmUp = await runner.sample(workload, { callers: POOL_SIZE, seconds: 0.5 });
  const { runs, perSecond } = await runner.sample(workload, { callers: POOL_SIZE, seconds });
  await runner.stop();
  await stage.checkEntries(warmUp.runs + runs);
  return perSecond;
}

function pointAt(load: number, capacity: number, seconds: number): Point {
  // Above capacity, the wait in a FIFO queue grows by `load - 1` seconds each second. The state is steady only once
  // that wait has reached the client's patience. Arrivals are random, so twice the expected time is allowed.
  const fromMs = Math.max(LEAST_SETTLING_MS, load > 1 ? (2 * PATIENCE_MS) / (load - 1) : 0);
  const untilMs = fromMs + seconds * 1000;
  const route: Route = { name: 'POST /orders', perSecond: load * capacity, fromMs: 0, waitsFor: { sleepMs: SLOW_MS } };
  return {
    x: load,
    arrivals: schedule([route], untilMs),
    percent: (served) => (100 * served.filter(({ endedMs }) => endedMs >= fromMs).length) / (capacity * seconds),
  };
}

/** One route gets more and more requests. */
export const LOAD: Experiment = {
  file: 'overload.svg',
  labels: {
    title: `Requests served within 1 s as load rises: pool of ${POOL_SIZE}, transactions of ${SLOW_MS} ms`,
    x: 'Load, as a multiple of capacity',
    y: 'Served in time, % of capacity',
  },
  xs: [0.5, 0.8, 1, 1.2, 1.5, 2, 3, 5],
  subjects: SUBJECT_NAMES,
  nameOf: (load) => `Load ${load}x`,
  cell: ({ percent, connections }) => `${percent.toFixed(0)}% (${connections})`,
  async run(stage, { xs, subjects, seconds }) {
    const capacity = await measureCapacity(stage, seconds);
    const points = xs.map((load) => pointAt(load, capacity, seconds));
    return {
      caption: `Requests served in time, against a capacity of ${capacity.toFixed(0)} a second (connections opened):`,
      lines: await measure(stage, subjects, points),
    };
  },
};
