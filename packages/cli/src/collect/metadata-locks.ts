import { NO_SESSION, type Wait } from '../evidence/schema.js';
import { indexBy } from '../lists.js';
import type { Reader } from './reader.js';

interface LockRow {
  kind: string;
  name: string;
  mode: string;
  status: 'GRANTED' | 'PENDING';
  thread: number;
}

const LOCKS = `SELECT OBJECT_TYPE AS kind, CONCAT_WS('.', OBJECT_SCHEMA, OBJECT_NAME) AS name, LOCK_TYPE AS mode,
  LOCK_STATUS AS status, OWNER_THREAD_ID AS thread FROM performance_schema.metadata_locks
  WHERE LOCK_STATUS IN ('GRANTED', 'PENDING')`;

/** The pairs of modes that exclude each other, in either order. The last two rows are MariaDB's backup locks. */
const CONFLICTS: [RegExp, RegExp][] = [
  [/^EXCLUSIVE$/, /./],
  [/^SHARED_NO_READ_WRITE$/, /^SHARED_(?!HIGH_PRIO)/],
  [/^SHARED_NO_WRITE$/, /^SHARED_(?:WRITE|UPGRADABLE|NO_WRITE)/],
  [/^SHARED_UPGRADABLE$/, /^SHARED_UPGRADABLE$/],
  [/^SHARED_READ_ONLY$/, /^SHARED_WRITE/],
  [/^SHARED$/, /^INTENTION_EXCLUSIVE$/],
  [/^BACKUP_FTWRL/, /^BACKUP_(?!FTWRL)/],
  [/^BACKUP_WAIT_/, /^BACKUP_(?:DDL|COMMIT|DML|SYS_DML)/],
];

/** Enough to name the cause, and it keeps a pile-up of DDL from growing as its square. */
const MOST_BLOCKERS = 50;

/** On MySQL a prepared XA transaction keeps its locks, under the name of a thread that has ended. */
export async function readMetadataWaits(
  reader: Reader,
  sessionIds: ReadonlyMap<number, number>,
  anyDetached: boolean,
): Promise<Wait[]> {
  const locks = (await reader.read<LockRow>('metadata locks', LOCKS)) ?? [];
  const objects = indexBy(locks, ({ kind, name }) => `${kind} ${name}`);
  return [...objects.values()].flatMap(blockedPairs).flatMap(([{ kind, name, thread }, ahead]): Wait[] => {
    const waiter = sessionIds.get(thread);
    const blocker = sessionIds.get(ahead.thread) ?? (anyDetached && kind === 'TABLE' ? NO_SESSION : undefined);
    if (waiter === undefined || blocker === undefined) return [];
    // The name of a GET_LOCK() is a value from a statement.
    if (kind === 'USER LEVEL LOCK') return [{ lock: 'named', waiter, blocker }];
    return [{ lock: 'metadata', waiter, blocker, object: `${kind.toLowerCase()} ${name}`.trim() }];
  });
}

/** A request waits for the holders that it conflicts with, or else behind a request that does. */
function blockedPairs(locks: readonly LockRow[]): [LockRow, LockRow][] {
  const { GRANTED: granted = [], PENDING: pending = [] } = Object.fromEntries(indexBy(locks, ({ status }) => status));
  const holdersAgainst = new Map(pending.map((request) => [request, conflicting(request, granted)]));
  const front = pending.filter((request) => holdersAgainst.get(request)?.length);
  return [...holdersAgainst].flatMap(([request, holders]) =>
    (holders.length > 0 ? holders : conflicting(request, front).slice(0, 1)).map((ahead): [LockRow, LockRow] => [
      request,
      ahead,
    ]),
  );
}

function conflicting({ mode, thread }: LockRow, others: readonly LockRow[]): LockRow[] {
  const excluded = CONFLICTS.flatMap(([a, b]) => [...(a.test(mode) ? [b] : []), ...(b.test(mode) ? [a] : [])]);
  return others
    .filter((other) => other.thread !== thread && excluded.some((pattern) => pattern.test(other.mode)))
    .slice(0, MOST_BLOCKERS);
}
