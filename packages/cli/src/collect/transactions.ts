import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { holdsRows, NO_SESSION, type Transaction } from '../evidence/schema.js';
import { largestFirst } from '../lists.js';
import type { Reader } from './reader.js';

const ATTEMPTS = 4;
const CACHE_MS = 110;

export interface TransactionRow {
  /** May be `NO_SESSION`. */
  sessionId: number;
  id: string;
  startedAt: number;
  now: number;
  waitStartedAt: number | null;
  requestedLock: string | null;
  rowsModified: number;
  rowsLocked: number;
  operation: string | null;
  /** The start of its running statement. */
  running: string | null;
}

const TRANSACTIONS = `SELECT trx_mysql_thread_id AS sessionId, CAST(trx_id AS CHAR) AS id, UNIX_TIMESTAMP() AS now,
  UNIX_TIMESTAMP(trx_started) AS startedAt, UNIX_TIMESTAMP(trx_wait_started) AS waitStartedAt,
  trx_requested_lock_id AS requestedLock, trx_rows_modified AS rowsModified, trx_rows_locked AS rowsLocked,
  trx_operation_state AS operation, LEFT(trx_query, 50) AS running FROM information_schema.innodb_trx`;

/** The server cannot interrupt a refresh of `innodb_trx`, so further reads would only pile up behind a slow one. */
const STUCK_READS = `SELECT ID FROM information_schema.PROCESSLIST
  WHERE TIME >= 3 AND INFO LIKE '/*%*/ SELECT trx_mysql_thread_id AS sessionId,%'`;

/**
 * `innodb_trx` is a cache that refreshes only after 0.1 s with no reader, so under other monitors it can be any age.
 * The read therefore runs in a transaction of its own, and counts only if it finds its own text in the result.
 */
export async function readTransactions(reader: Reader): Promise<TransactionRow[]> {
  if ((await reader.read('transactions', STUCK_READS))?.length) {
    reader.miss({
      source: 'transactions',
      cause: 'timeout',
      detail: 'An earlier read of innodb_trx is still running.',
    });
  }
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const proof = `/*${randomUUID()}*/`;
    await reader.read('transactions', 'START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY');
    const rows = await reader.read<TransactionRow>('transactions', `${proof} ${TRANSACTIONS}`, 'vital');
    if (!rows) return [];
    await reader.read('transactions', 'COMMIT AND NO CHAIN NO RELEASE');
    if (rows.some(({ running }) => running?.startsWith(proof))) return rows;
    if (attempt < ATTEMPTS) await sleep(Math.max(0, Math.min(reader.leftMs, CACHE_MS * (1 + Math.random()))));
  }
  reader.miss({
    source: 'transactions',
    cause: 'error',
    detail: 'innodb_trx is out of date, because another client reads it more often than every 0.1 s.',
    fix: 'Pause that client.',
  });
  return [];
}

/** DDL may run two transactions in one session. The one that waits stands for it, or else the oldest. */
export function principalOf(rows: readonly TransactionRow[]): TransactionRow | undefined {
  return rows.find(({ waitStartedAt }) => waitStartedAt !== null) ?? largestFirst(rows, (row) => -row.startedAt)[0];
}

export function detachedAmong(rows: readonly TransactionRow[]): Transaction[] {
  return rows.filter((row) => row.sessionId === NO_SESSION && holdsRows(row)).map(transactionOf);
}

export function transactionOf(row: TransactionRow): Transaction {
  const { id, startedAt, now, waitStartedAt, rowsModified, rowsLocked, operation } = row;
  return {
    id,
    startedAt,
    ageS: Math.max(0, now - startedAt),
    rowsModified,
    rowsLocked,
    lockWaitS: waitStartedAt === null ? undefined : Math.max(0, now - waitStartedAt),
    queued: operation === 'sleeping before entering InnoDB',
  };
}
