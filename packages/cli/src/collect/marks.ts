import type { Tag } from '../evidence/schema.js';
import { largestFirst } from '../lists.js';
import type { Reader } from './reader.js';
import { tagInComment, tagInVariable } from './tags.js';

/** What borrowers have left on sessions, by performance_schema's own thread id. Any of it may be stale. */
export interface Marks {
  readonly variables: ReadonlyMap<number, Tag | undefined>;
  readonly statements: ReadonlyMap<number, LastStatement>;
}

export interface LastStatement {
  readonly sql: string | undefined;
  readonly tag: Tag | undefined;
  readonly begins: boolean;
  /** Whether prepared statements or savepoints have followed it. */
  readonly superseded: boolean;
}

interface StatementRow {
  thread: number;
  event: number;
  name: string;
  text: string | null;
  superseded: number;
}

const VARIABLES = `SELECT THREAD_ID AS thread, CONVERT(LEFT(VARIABLE_VALUE, 1024) USING utf8mb4) AS value
  FROM performance_schema.user_variables_by_thread WHERE VARIABLE_NAME = 'app_thread' AND VARIABLE_VALUE IS NOT NULL`;

/** These never carry a comment and never end a transaction, so the statement before them still names the borrower. */
const UNTAGGED = `EVENT_NAME IN ('statement/com/Prepare', 'statement/com/Execute', 'statement/com/Close stmt',
  'statement/sql/savepoint', 'statement/sql/rollback_to_savepoint', 'statement/sql/release_savepoint')`;

const statementsIn = (table: string, superseded: number): string =>
  `SELECT THREAD_ID AS thread, EVENT_ID AS event, EVENT_NAME AS name, LEFT(SQL_TEXT, 2048) AS text, ${superseded} AS superseded
  FROM performance_schema.${table} WHERE NESTING_EVENT_LEVEL = 0 AND NOT ${UNTAGGED}`;

const STATEMENTS = `${statementsIn('events_statements_current', 0)} UNION ALL ${statementsIn('events_statements_history', 1)}
  AND THREAD_ID IN (SELECT THREAD_ID FROM performance_schema.events_statements_current WHERE ${UNTAGGED})`;

export async function readMarks(reader: Reader): Promise<Marks> {
  const variables = (await reader.read<{ thread: number; value: string }>('tags', VARIABLES, 'minor')) ?? [];
  const statements = (await reader.read<StatementRow>('last statements', STATEMENTS, 'minor')) ?? [];
  const latest = new Map(largestFirst(statements, ({ event }) => -event).map((row) => [row.thread, row]));
  return {
    variables: new Map(variables.map(({ thread, value }) => [thread, tagInVariable(value)])),
    statements: new Map([...latest].map(([thread, row]) => [thread, lastStatementOf(row)])),
  };
}

function lastStatementOf({ name, text, superseded }: StatementRow): LastStatement {
  const begins = name === 'statement/sql/begin';
  return { sql: text ?? undefined, tag: tagInComment(text), begins, superseded: superseded === 1 };
}

/** No two borrows share an id, so a tag that two readings agree on was in place for all the time between them. */
export function unchanged(before: Marks, after: Marks): Marks {
  const sameStatement = (a: LastStatement | undefined, b: LastStatement): boolean =>
    b.tag ? a?.tag?.id === b.tag.id : a?.sql === b.sql;
  return {
    variables: new Map([...after.variables].filter(([thread, tag]) => before.variables.get(thread)?.id === tag?.id)),
    statements: new Map(
      [...after.statements].filter(([thread, last]) => sameStatement(before.statements.get(thread), last)),
    ),
  };
}
