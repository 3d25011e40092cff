/** What a statement can do, as bits. None set means that it only reads tables. */
export const Effect = {
  Writes: 1 << 0,
  /** A read that locks rows. */
  Locks: 1 << 1,
  /** Commits implicitly, or is transaction control. */
  EndsTransaction: 1 << 2,
  /** Runs statements that its text does not show, and those may commit. */
  RunsProcedure: 1 << 3,
  /** May call a stored function, which can write and change the session, but cannot commit. */
  CallsFunction: 1 << 4,
  /** Leaves variables, temporary tables, named locks or other state in its session. */
  ChangesSession: 1 << 5,
  /** Does nothing else. */
  OnlyChangesSession: 1 << 6,
  /** Leaves state that a reset keeps. */
  OutlivesReset: 1 << 7,
  /** Shares the wire with nothing: it can change how later text is parsed, or makes the server ask for a file. */
  Alone: 1 << 8,
  /** Reads the insert id, or can set it without its reply saying so. */
  UsesInsertId: 1 << 9,
  ReadsInsertId: 1 << 10,
  /** Reads the row count or the warnings of the statement before it. */
  ReadsDiagnostics: 1 << 11,
  ReadsFoundRows: 1 << 12,
  /** Reads a user variable that it does not assign, or a sequence's last value. */
  ReadsVariable: 1 << 13,
  /** On MariaDB, leaves a sequence's last value in its session. */
  AdvancesSequence: 1 << 14,
  TakesNamedLock: 1 << 15,
} as const;

/** The ways in which an answer can depend on the session's earlier statements. */
export const READS_HISTORY =
  Effect.ReadsInsertId | Effect.ReadsDiagnostics | Effect.ReadsFoundRows | Effect.ReadsVariable;
