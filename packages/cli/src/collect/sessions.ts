import type { Session, Tag } from '../evidence/schema.js';
import { indexBy } from '../lists.js';
import { readMarks, unchanged, type LastStatement } from './marks.js';
import type { Reader } from './reader.js';
import { redact } from './redact.js';
import { tagInComment } from './tags.js';
import { principalOf, readTransactions, transactionOf, type TransactionRow } from './transactions.js';

interface ProcessRow {
  id: number;
  user: string;
  host: string | null;
  db: string | null;
  command: string;
  time: number | null;
  state: string | null;
  info: string | null;
}

export interface Sessions {
  readonly sessions: Session[];
  readonly transactions: readonly TransactionRow[];
  /** From performance_schema's thread ids to those of the process list. */
  readonly sessionIds: ReadonlyMap<number, number>;
  /** By session id. They prove nothing until the session is seen to hold a lock. */
  readonly lingeringTags: ReadonlyMap<number, Tag | undefined>;
  /** When the process list and the transactions were read, by `performance.now()`. */
  readonly readDuring: readonly [number, number];
}

const PROCESSES = `SELECT ID AS id, USER AS user, HOST AS host, DB AS db, COMMAND AS command, TIME AS time,
  STATE AS state, LEFT(INFO, 2048) AS info FROM information_schema.PROCESSLIST`;

// The joins are made here: MariaDB has no indexes on these tables.
const THREADS = `SELECT THREAD_ID AS thread, PROCESSLIST_ID AS id FROM performance_schema.threads
  WHERE PROCESSLIST_ID IS NOT NULL`;

const ATTRIBUTES = `SELECT PROCESSLIST_ID AS id, ATTR_NAME AS name, ATTR_VALUE AS value
  FROM performance_schema.session_connect_attrs WHERE ATTR_NAME IN ('program_name', 'app_thread', 'app_pool', '_pid')`;

const BACKGROUND = /^(?:Daemon|Binlog Dump|Connect|Register|Slave_)/;

export async function readSessions(reader: Reader): Promise<Sessions> {
  const before = await readMarks(reader);
  const start = performance.now();
  const transactions = await readTransactions(reader);
  const processes = (await reader.read<ProcessRow>('sessions', PROCESSES, 'vital')) ?? [];
  const readDuring = [start, performance.now()] as const;
  const marks = unchanged(before, await readMarks(reader));
  const threads = (await reader.read<{ thread: number; id: number }>('clients', THREADS)) ?? [];
  // Tags hang on those ids, and a session must not pass for one that has declared no limit.
  for (const gap of reader.gaps.filter(({ source }) => source === 'clients')) reader.miss({ ...gap, source: 'tags' });
  const attributes = (await reader.read<{ id: number; name: string; value: string }>('clients', ATTRIBUTES)) ?? [];

  const threadOf = new Map(threads.map(({ thread, id }) => [id, thread]));
  const attributesOf = indexBy(attributes, ({ id }) => id);
  const transactionsOf = indexBy(transactions, ({ sessionId }) => sessionId);

  const describe = ({ id, user, host, db, command, time, state, info }: ProcessRow): Session => {
    const attribute = (name: string): string | undefined =>
      attributesOf.get(id)?.find((row) => row.name === name)?.value || undefined;
    const thread = threadOf.get(id) ?? 0;
    const row = principalOf(transactionsOf.get(id) ?? []);
    const last = marks.statements.get(thread);
    const activity = activityOf(command, user);
    const timeS = Math.max(0, time ?? 0);
    const sql = activity === 'asleep' ? row && !last?.superseded && last?.sql : info;
    // Its last tag stays on a session while it rests in its pool, and until the next borrower's SET has run.
    const betweenBorrows = !row && (activity === 'asleep' || /^SET .*@app_thread =/.test(info ?? ''));
    return {
      id,
      user,
      host: host?.replace(/:\d+$/, '') ?? '',
      schema: db ?? undefined,
      activity,
      timeS,
      state: state || undefined,
      statement: sql ? redact(sql) : undefined,
      service: attribute('program_name'),
      process: attribute('app_thread') ?? attribute('_pid'),
      pool: attribute('app_pool'),
      tag: betweenBorrows
        ? undefined
        : (tagInComment(info) ?? marks.variables.get(thread) ?? inheritedTag(last, row, timeS)),
      transaction: row && transactionOf(row),
    };
  };

  return {
    sessions: processes.filter(({ id }) => !reader.ownThreads.has(id)).map(describe),
    transactions,
    sessionIds: new Map(threads.map(({ thread, id }) => [thread, id])),
    lingeringTags: new Map(threads.map(({ thread, id }) => [id, marks.variables.get(thread)])),
    readDuring,
  };
}

function activityOf(command: string, user: string): Session['activity'] {
  if (BACKGROUND.test(command) || user === 'system user') return 'background';
  return command === 'Sleep' ? 'asleep' : 'running';
}

/** An earlier statement's comment names the present borrower only if one transaction spans both. */
function inheritedTag(
  last: LastStatement | undefined,
  row: TransactionRow | undefined,
  timeS: number,
): Tag | undefined {
  if (!last || !row) return undefined;
  const spans = last.begins || row.running === null || row.now - row.startedAt > timeS + 1;
  return spans ? last.tag : undefined;
}
