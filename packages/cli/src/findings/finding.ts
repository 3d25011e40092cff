import type { Owner } from './owner.js';

export type Severity = 'warning' | 'critical';

/** In the order that breaks a tie. */
export const CAUSES = [
  'row-locks',
  'metadata-locks',
  'concurrency-queue',
  'idle-transactions',
  'borrowed-idle',
  'long-statements',
  'costly-statement',
  'sleeping-connections',
  'connection-churn',
] as const;
export const SYMPTOMS = ['pool-full', 'connection-limit', 'running-threads', 'undo-history'] as const;

export interface Finding {
  readonly kind: (typeof CAUSES)[number] | (typeof SYMPTOMS)[number];
  /** With `kind`, the same from one run to the next. */
  readonly subject: string;
  readonly severity: Severity;
  readonly title: string;
  readonly evidence: readonly string[];
  /** Of the first of `threads`, where several share the blame. */
  readonly owner?: Owner | undefined;
  readonly action: string;
  /** The sessions to blame, worst first. For a symptom, those that make it up. */
  readonly threads: readonly number[];
  /** The sessions that wait for them. */
  readonly blocked?: readonly number[];
  /** How many connections it ties up. */
  readonly connections: number;
}

/** Half of a pool of the usual size. */
export const MANY_CONNECTIONS = 5;

/** How much of a symptom a cause must account for, to be blamed for it. */
export const SHARE_THAT_EXPLAINS = 1 / 3;

export function criticalIf(condition: boolean): Severity {
  return condition ? 'critical' : 'warning';
}
