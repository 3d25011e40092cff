import type { Isolation } from 'txbound';
import { describeSql, type Settings, type Statement } from 'txbound/adapter';

/** The transaction control that libraries send. */
export type Control =
  | { readonly is: 'configure'; readonly settings: Settings }
  | { readonly is: 'begin'; readonly settings: Settings }
  | { readonly is: 'autocommit off' }
  | { readonly is: 'commit' }
  | { readonly is: 'rollback' }
  | { readonly is: 'kill'; readonly threadId: number }
  | SavepointControl;

export interface SavepointControl {
  readonly is: 'savepoint' | 'release savepoint' | 'rollback to';
  /** In upper case, since the server ignores case. */
  readonly name: string;
}

const MOST_TOKENS = 16;
const ISOLATION = /ISOLATION LEVEL (READ UNCOMMITTED|READ COMMITTED|REPEATABLE READ|SERIALIZABLE)/;
const CONFIGURE = new RegExp(`^SET TRANSACTION(?: (?:${ISOLATION.source}|READ ONLY|READ WRITE))+$`);
const BEGIN = /^(?:BEGIN(?: WORK)?|START TRANSACTION(?: WITH CONSISTENT SNAPSHOT| READ ONLY| READ WRITE)*)$/;
const END = /^(COMMIT|ROLLBACK)(?: WORK)?(?: AND NO CHAIN)?(?: NO RELEASE)?$/;
const AUTOCOMMIT_OFF = /^SET (?:SESSION |@@ |@@ SESSION \. )?AUTOCOMMIT :?= (?:0|OFF|FALSE)$/;
const KILL = /^KILL (?:QUERY |CONNECTION )?(\d+)$/;
const SAVEPOINT = /^(?:(RELEASE SAVEPOINT|SAVEPOINT)|ROLLBACK(?: WORK)? TO(?: SAVEPOINT)?) (?:`(.+)`|([^ ]+))$/s;

/** The texts that libraries send for nearly every transaction, already parsed. */
const USUAL = new Map(
  ['BEGIN', 'START TRANSACTION', 'COMMIT']
    .flatMap((sql) => [sql, `${sql};`, sql.toLowerCase()])
    .map((sql) => [sql, parse(describeSql(sql))]),
);

/** Undefined for anything else, including the forms of control that no library sends (`COMMIT AND CHAIN`, `XA`). */
export function controlOf(statement: Statement): Control | undefined {
  return statement.endsTransaction || statement.operation === 'KILL'
    ? (USUAL.get(statement.sql) ?? parse(statement))
    : undefined;
}

function parse(statement: Statement): Control | undefined {
  const text = canonical(statement);
  const kill = KILL.exec(text);
  if (kill) return { is: 'kill', threadId: Number(kill[1]) };
  if (BEGIN.test(text)) return { is: 'begin', settings: settingsOf(text) };
  const end = END.exec(text);
  if (end) return { is: end[1] === 'COMMIT' ? 'commit' : 'rollback' };
  if (AUTOCOMMIT_OFF.test(text)) return { is: 'autocommit off' };
  if (CONFIGURE.test(text)) return { is: 'configure', settings: settingsOf(text) };

  const [, verb = 'ROLLBACK TO', quotedName, name = quotedName] = SAVEPOINT.exec(text) ?? [];
  return name === undefined ? undefined : { is: verb.toLowerCase() as SavepointControl['is'], name };
}

/** The tokens in upper case with one space between them, without comments, commas and closing semicolons. */
function canonical(statement: Statement): string {
  const tokens: string[] = [];
  for (const token of statement.tokens()) {
    if (tokens.length === MOST_TOKENS) return '';
    if (token !== ',') tokens.push(token);
  }
  while (tokens.at(-1) === ';') tokens.pop();
  return tokens.join(' ');
}

/** Has only the keys that `text` mentions, so that those of BEGIN can be spread over those of SET TRANSACTION. */
function settingsOf(text: string): Settings {
  const isolation = ISOLATION.exec(text)?.[1]?.toLowerCase() as Isolation | undefined;
  return {
    ...(isolation && { isolation }),
    ...(/READ (?:ONLY|WRITE)/.test(text) && { readOnly: text.includes('READ ONLY') }),
    ...(text.includes('SNAPSHOT') && { consistentSnapshot: true }),
  };
}
