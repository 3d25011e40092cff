import { z } from 'zod';

/**
 * Everything that the command has seen, and the format of a capture file. Every later release must read what this one
 * writes: add optional fields freely, and raise `VERSION` for anything else, with a step that upgrades older files.
 */
export const FORMAT = 'txbound-capture';
export const VERSION = 1;

/** What stands for the session of a transaction that has none, here as in `innodb_trx`. */
export const NO_SESSION = 0;

const amount = z.number().nonnegative();
const text = z.string();

/** Who borrowed a session, as the borrower itself declared. */
const tag = z.object({
  id: text,
  name: text.optional(),
  route: text.optional(),
  requestId: text.optional(),
  traceId: text.optional(),
  /** Null for no limit. */
  maxAgeMs: amount.nullable(),
});

const transaction = z.object({
  /** InnoDB's id. Transactions that have written nothing may share one. */
  id: text,
  /** Unix time, in whole seconds. */
  startedAt: amount,
  ageS: amount,
  rowsModified: amount,
  rowsLocked: amount,
  /** Set while it waits for a row lock. */
  lockWaitS: amount.optional(),
  /** Whether `innodb_thread_concurrency` keeps it out of InnoDB. A first statement waits with no transaction. */
  queued: z.boolean(),
});

const session = z.object({
  /** The id that `SHOW PROCESSLIST` shows and `KILL` takes. */
  id: amount,
  user: text,
  host: text,
  schema: text.optional(),
  /** `background` is the server's own work, such as replication. */
  activity: z.enum(['asleep', 'running', 'background']),
  /** Time in this activity. The server subtracts whole seconds, so 2 means more than 1. */
  timeS: amount,
  state: text.optional(),
  /** Without its values: the running statement, or the last one of a transaction that is asleep. */
  statement: text.optional(),
  service: text.optional(),
  process: text.optional(),
  pool: text.optional(),
  /** Present only where it is known to be that of the present borrower. */
  tag: tag.optional(),
  transaction: transaction.optional(),
});

const wait = z.object({
  lock: z.enum(['row', 'metadata', 'named']),
  waiter: amount,
  /** May be `NO_SESSION`. */
  blocker: amount,
  object: text.optional(),
});

const cost = z.object({ calls: amount, timeMs: amount, rowsExamined: amount, callsWithoutIndex: amount });

const digest = z.object({
  id: text,
  schema: text.optional(),
  statement: text,
  /** Since the server began to count. */
  total: cost,
  /** During the sample. */
  recent: cost.optional(),
});

const counters = z.object({
  uptimeS: amount,
  connected: amount,
  running: amount,
  opened: amount,
  refused: amount,
  undoHistory: amount.optional(),
  /** Sessions that `innodb_thread_concurrency` keeps waiting. */
  innodbQueue: amount.optional(),
});

/** A second reading of the counters, for rates. */
const sample = z.object({
  durationS: z.number().positive(),
  counters,
  openedBy: z.array(z.object({ user: text, host: text, opened: amount })),
});

const server = z.object({
  address: text,
  /** One server from one start to its next. */
  incarnation: text,
  version: text,
  maxConnections: amount,
  threadConcurrency: amount,
  /** By `read_only` or `innodb_read_only`. */
  readOnly: z.boolean().optional(),
});

const holder = z.object({
  ...tag.shape,
  kind: text,
  threadId: amount.optional(),
  ageMs: amount,
  heldMs: amount,
  callSite: text,
  statementCount: amount,
  lastStatement: text.optional(),
  awaiting: text,
  awaitingAt: text.optional(),
});

/** The part of `db.snapshot()` that the command uses. */
export const snapshotSchema = z.object({
  service: text,
  name: text,
  process: text,
  uptimeMs: amount,
  pool: z.object({ size: amount, held: amount, waiting: amount }),
  holders: z.array(holder),
  waiters: z.array(z.object({ route: text, count: amount, longestWaitMs: amount })),
  routes: z.array(z.object({ route: text, borrows: amount, totalHoldMs: amount, calls: z.array(text).optional() })),
});

const app = z.object({
  /** Without credentials or query. */
  url: text,
  /** The most time that can lie between this snapshot and the reading of the sessions. */
  skewMs: amount,
  snapshot: snapshotSchema,
});

/** Something that could not be read. */
const gap = z.object({
  source: z.enum([
    'server',
    'sessions',
    'transactions',
    'tags',
    'last statements',
    'clients',
    'row locks',
    'metadata locks',
    'counters',
    'undo history',
    'InnoDB queue',
    'digests',
    'application',
  ]),
  cause: z.enum(['privilege', 'setting', 'timeout', 'full', 'error']),
  detail: text,
  fix: text.optional(),
});

export const evidenceSchema = z.object({
  format: z.literal(FORMAT),
  version: z.literal(VERSION),
  takenAt: z.iso.datetime({ offset: true }),
  server: server.optional(),
  counters: counters.optional(),
  sample: sample.optional(),
  sessions: z.array(session),
  /** Transactions that hold rows and have no session: prepared XA, a rollback after a crash, InnoDB's own work. */
  detached: z.array(transaction).optional(),
  waits: z.array(wait),
  digests: z.array(digest),
  apps: z.array(app),
  gaps: z.array(gap),
});

export type Evidence = z.infer<typeof evidenceSchema>;
export type App = z.infer<typeof app>;
export type Cost = z.infer<typeof cost>;
export type Counters = z.infer<typeof counters>;
export type Digest = z.infer<typeof digest>;
export type Gap = z.infer<typeof gap>;
export type Holder = z.infer<typeof holder>;
export type Sample = z.infer<typeof sample>;
export type Server = z.infer<typeof server>;
export type Session = z.infer<typeof session>;
export type Snapshot = z.infer<typeof snapshotSchema>;
export type Tag = z.infer<typeof tag>;
export type Transaction = z.infer<typeof transaction>;
export type Wait = z.infer<typeof wait>;

export function holdsRows({ rowsLocked, rowsModified }: Pick<Transaction, 'rowsLocked' | 'rowsModified'>): boolean {
  return rowsLocked + rowsModified > 0;
}

export function lacks(gaps: readonly Gap[], ...sources: Gap['source'][]): boolean {
  return gaps.some(({ source }) => sources.includes(source));
}

/** Names the first thing that is wrong, and repeats no value. */
export function firstProblem({ issues: [issue] }: z.ZodError): string {
  return `${issue?.path.join('.') || 'the top level'}: ${issue?.message}`;
}
