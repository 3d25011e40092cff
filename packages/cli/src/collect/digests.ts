import { createHash } from 'node:crypto';
import { costSince } from '../evidence/cost.js';
import type { Cost, Digest } from '../evidence/schema.js';
import { shapeOf } from '../evidence/shape.js';
import { indexBy, largestFirst, sum } from '../lists.js';
import type { Reader } from './reader.js';
import { redact } from './redact.js';

const MOST_KEPT = 25;
const PICOSECONDS_PER_MS = '1e9';

interface DigestRow extends Cost {
  /** Undefined for a prepared statement. */
  digest?: string;
  db: string | null;
  text: string | null;
}

const summary = (text: string): string => `SELECT DIGEST AS digest, SCHEMA_NAME AS db, ${text} AS text,
  COUNT_STAR AS calls, SUM_TIMER_WAIT / ${PICOSECONDS_PER_MS} AS timeMs, SUM_ROWS_EXAMINED AS rowsExamined,
  SUM_NO_INDEX_USED AS callsWithoutIndex FROM performance_schema.events_statements_summary_by_digest
  WHERE DIGEST IS NOT NULL`;

const ALL_TOTALS = summary('NULL');
const LATELY_SEEN = `${summary('LEFT(DIGEST_TEXT, 1024)')} AND LAST_SEEN > NOW() - INTERVAL 5 MINUTE
  ORDER BY LAST_SEEN DESC LIMIT 2000`;

/** On MySQL 8 and MariaDB the summary by digest leaves out prepared statements, which is all that `execute()` sends. */
const PREPARED = `SELECT LEFT(SQL_TEXT, 500) AS text, SUM(COUNT_EXECUTE) AS calls,
  SUM(SUM_TIMER_EXECUTE) / ${PICOSECONDS_PER_MS} AS timeMs, SUM(SUM_ROWS_EXAMINED) AS rowsExamined,
  SUM(SUM_NO_INDEX_USED) AS callsWithoutIndex FROM performance_schema.prepared_statements_instances
  WHERE COUNT_EXECUTE > 0 GROUP BY 1`;

/** This command and other monitors. */
const MONITORING =
  /^(?:SHOW|SET|START TRANSACTION WITH|COMMIT AND NO CHAIN)\b|(?:information|performance)_schema|UUID_SHORT/i;

export type Totals = ReadonlyMap<string, DigestRow>;

/** The first reading needs every total and no text. The second needs text, and only what has run lately. */
export async function readTotals(reader: Reader, reading: 'first' | 'second'): Promise<Totals | undefined> {
  const digests = await reader.read<DigestRow>('digests', reading === 'first' ? ALL_TOTALS : LATELY_SEEN);
  const prepared = (await reader.read<DigestRow>('digests', PREPARED)) ?? [];
  return (
    digests &&
    new Map([
      ...digests.map((row) => [`${row.db ?? ''}/${row.digest}`, row] as const),
      ...prepared.map((row) => [`prepared/${row.text}`, row] as const),
    ])
  );
}

/** Those that cost most between the two readings, and those that have cost most in all. */
export function costliestDigests(first: Totals, second: Totals): Digest[] {
  const digested = indexBy(
    [...second.values()].filter(({ digest }) => digest),
    ({ text }) => shapeOf(text ?? ''),
  );
  // MySQL 9 counts a prepared statement in both tables, which are read a moment apart.
  const isRepeat = ({ digest, text, calls }: DigestRow): boolean =>
    !digest && sum(digested.get(shapeOf(text ?? '')) ?? [], (twin) => twin.calls) > calls / 2;
  const all = [...second]
    .filter(([, row]) => row.text && !MONITORING.test(row.text) && !isRepeat(row))
    .map(([key, row]) => {
      const { calls, timeMs, rowsExamined, callsWithoutIndex } = row;
      const total = { calls, timeMs, rowsExamined, callsWithoutIndex };
      return { key, row, total, recent: costSince(first.get(key), total) };
    });
  const kept = new Set([
    ...largestFirst(all, ({ recent }) => recent?.timeMs ?? 0).slice(0, MOST_KEPT),
    ...largestFirst(all, ({ total }) => total.timeMs).slice(0, MOST_KEPT),
  ]);
  return [...kept].map(({ key, row, total, recent }) => {
    const statement = redact(row.text ?? '');
    // The text of a prepared statement may hold values, and a hash of a value gives it away to a guess.
    const id = row.digest ? key : `prepared/${createHash('sha256').update(statement).digest('hex')}`;
    return { id, schema: row.db ?? undefined, statement, total, recent };
  });
}
