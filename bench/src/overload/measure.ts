import { Child } from '../child.js';
import type { Stage } from '../stage.js';
import type { Arrival } from './arrivals.js';
import type { Served } from './replay.js';
import type { SubjectName } from './subjects.js';

/** One setting of an experiment, the same for every subject. */
export interface Point {
  readonly x: number;
  readonly arrivals: readonly Arrival[];
  percent(served: readonly Served[]): number;
}

export interface Result {
  readonly x: number;
  readonly percent: number;
  /** Opened over the life of the process, including those that first fill the pool. */
  readonly connections: number;
}

export interface Line {
  readonly subject: SubjectName;
  readonly results: Result[];
}

/** A fresh process, so that no backlog or session is left from the point before. */
async function measurePoint(stage: Stage, subject: SubjectName, point: Point): Promise<Result> {
  const before = await stage.connections();
  const child = new Child<readonly Arrival[]>(require.resolve('./worker.js'), subject, stage.url);
  await child.answer();
  const served = await child.ask<Served[]>(point.arrivals);
  await child.stop();
  await stage.checkEntriesOf(served.map(({ id }) => id));
  return { x: point.x, percent: point.percent(served), connections: (await stage.connections()) - before };
}

/** The subjects take turns at each point, so that they meet a noisy machine in much the same state. */
export async function measure(
  stage: Stage,
  subjects: readonly SubjectName[],
  points: readonly Point[],
): Promise<Line[]> {
  const lines = subjects.map((subject): Line => ({ subject, results: [] }));
  for (const point of points) {
    for (const { subject, results } of lines) results.push(await measurePoint(stage, subject, point));
  }
  return lines;
}
