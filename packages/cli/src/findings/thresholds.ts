/** Where each finding starts. `--threshold name=value` changes one. */
export const THRESHOLDS = {
  /** Seconds that a transaction or a borrowed connection may go without SQL. */
  idle: 2,
  /** Seconds that a transaction may stay open, however often it sends SQL. */
  old: 60,
  /** Seconds of waiting for a lock or for a connection. */
  wait: 2,
  /** Seconds that a statement may run. */
  slow: 5,
  /** Seconds after which a connection counts as long asleep. */
  sleep: 900,
  /** Threads running at once. */
  running: 50,
  /** Length of the undo history. */
  undo: 100_000,
  /** Connections opened and closed in a second. */
  churn: 10,
};

export type Thresholds = Readonly<typeof THRESHOLDS>;
