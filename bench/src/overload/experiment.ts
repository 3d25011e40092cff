import type { Stage } from '../stage.js';
import type { Labels } from './line-chart.js';
import type { Line, Result } from './measure.js';
import type { SubjectName } from './subjects.js';

/** The points and subjects to run, and how long each point is counted. */
export interface Plan {
  readonly xs: readonly number[];
  readonly subjects: readonly SubjectName[];
  readonly seconds: number;
}

export interface Outcome {
  /** Says what the table's figures are. */
  readonly caption: string;
  readonly lines: readonly Line[];
}

/** One table and one chart. */
export interface Experiment extends Omit<Plan, 'seconds'> {
  readonly file: string;
  readonly labels: Labels;
  /** A point's heading in the table, which `--workloads` is matched against. */
  nameOf(x: number): string;
  cell(result: Result): string;
  run(stage: Stage, plan: Plan): Promise<Outcome>;
}
