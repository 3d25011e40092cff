import { holdsRows, type Wait } from '../evidence/schema.js';
import { indexBy } from '../lists.js';
import type { Reader } from './reader.js';
import type { TransactionRow } from './transactions.js';

const MYSQL = {
  table: 'performance_schema.data_lock_waits',
  requested: 'REQUESTING_ENGINE_LOCK_ID',
  blocking: 'BLOCKING_ENGINE_LOCK_ID',
  // Not BLOCKING_THREAD_ID: for a freshly inserted row, that is the thread of the waiter.
  blocker: 'BLOCKING_ENGINE_TRANSACTION_ID',
};
const MARIADB = {
  table: 'information_schema.innodb_lock_waits',
  requested: 'requested_lock_id',
  blocking: 'blocking_lock_id',
  blocker: 'blocking_trx_id',
};

/** The server lists each waiter against every one ahead of it: half a million pairs for a queue of 1,000. */
const MOST_PAIRS = 20_000;

export async function readRowWaits(reader: Reader, transactions: readonly TransactionRow[]): Promise<Wait[]> {
  const waiters = indexBy(transactions, ({ requestedLock }) => requestedLock);
  waiters.delete(null);
  if (waiters.size === 0) return [];

  const { table, requested, blocking, blocker } = reader.connection.mariadb ? MARIADB : MYSQL;
  const pairs = await reader.read<{ requested: string; blocking: string; blocker: string }>(
    'row locks',
    `SELECT ${requested} AS requested, ${blocking} AS blocking, CAST(${blocker} AS CHAR) AS blocker
    FROM ${table} LIMIT ${MOST_PAIRS}`,
  );

  const lockers = indexBy(transactions.filter(holdsRows), ({ id }) => id);
  const waits: Wait[] = [];
  for (const [lock, ahead] of indexBy(pairs ?? [], (pair) => pair.requested)) {
    // Holders explain a wait. Without one, any place in the queue leads to them.
    const holding = ahead.filter((pair) => !waiters.has(pair.blocking));
    for (const id of new Set((holding.length > 0 ? holding : ahead.slice(0, 1)).map((pair) => pair.blocker))) {
      // MariaDB gives the id 0 to every transaction that has written nothing. No guess is recorded as a fact.
      const [only, ...others] = lockers.get(id) ?? [];
      if (!only || others.length > 0) continue;
      for (const { sessionId } of waiters.get(lock) ?? [])
        waits.push({ lock: 'row', waiter: sessionId, blocker: only.sessionId });
    }
  }
  return waits;
}
