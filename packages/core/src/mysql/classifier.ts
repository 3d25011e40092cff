import { Effect, READS_HISTORY } from './effects.js';
import { expressionEffects } from './expressions.js';
import { Lexer } from './lexer.js';

const { Writes, EndsTransaction, RunsProcedure, ChangesSession, OnlyChangesSession, OutlivesReset, Alone } = Effect;
const READ = 0;
const DDL = Writes | EndsTransaction | Alone;
const SESSION = ChangesSession | OnlyChangesSession | Alone;
const CONTROL = SESSION | EndsTransaction;
const PROCEDURE = Writes | RunsProcedure | ChangesSession | Alone;

type Rule = number | ((lexer: Lexer) => number);

const each = (keywords: string, rule: Rule): [string, Rule][] => keywords.split(' ').map((keyword) => [keyword, rule]);

/**
 * By first keyword, after "Statements That Cause an Implicit Commit" in the MySQL manual. Any other keyword is treated
 * like CALL, so that syntax which is newer than this table cannot end a transaction unnoticed.
 */
const RULES = new Map<string, Rule>([
  ...each('SELECT TABLE VALUES ( DESC DESCRIBE EXPLAIN HELP CHECKSUM SIGNAL KILL', READ),
  ...each('INSERT UPDATE DELETE REPLACE DO', Writes),
  ...each('ALTER RENAME TRUNCATE GRANT REVOKE INSTALL UNINSTALL IMPORT CLONE', DDL),
  ...each('ANALYZE CHECK OPTIMIZE REPAIR CACHE RESET PURGE CHANGE STOP RESTART SHUTDOWN', DDL),
  ...each('FLUSH BACKUP BINLOG', DDL | ChangesSession),
  ...each('COMMIT ROLLBACK SAVEPOINT RELEASE LOCK UNLOCK XA', CONTROL),
  ...each('PREPARE DEALLOCATE HANDLER', SESSION),
  ...each('CREATE DROP', definition),
  ['GET', SESSION | Effect.ReadsDiagnostics],
  ['SHOW', (lexer) => (/^(?:WARNINGS|ERRORS|COUNT)$/.test(lexer.next() ?? '') ? Effect.ReadsDiagnostics : READ)],
  ['USE', SESSION | OutlivesReset],
  ['BEGIN', (lexer) => (lexer.next() === 'NOT' ? PROCEDURE : CONTROL)],
  ['START', (lexer) => (lexer.next() === 'TRANSACTION' ? CONTROL : DDL)],
  ['LOAD', (lexer) => (lexer.next() === 'INDEX' ? DDL : Writes | ChangesSession | Alone)],
  ['WITH', (lexer) => (outermost(lexer, MAIN_VERBS) === 'SELECT' ? READ : Writes)],
  ['SET', assignments],
]);

const MOST_MARKERS = 3;
const MAIN_VERBS = ['SELECT', 'UPDATE', 'DELETE', 'INSERT', 'REPLACE'];
const ENDS_A_NAME = ['=', ':=', 'NAMES', 'CHARACTER', 'CHARSET', 'ROLE'];

/**
 * Everything that `sql` could do on any server. Where its meaning depends on a version comment or on backslash
 * escapes, every reading counts. It reads its session's history only if every reading does, since that gets it refused.
 */
export function effectsOf(sql: string): number {
  const markers: string[] = [];
  let inAny = READ;
  let inAll: number | undefined;
  for (const backslashEscapes of sql.includes('\\') ? [true, false] : [true]) {
    let effects = READ;
    // Each bit of `skipped` stands for one marker, and a reading may discover more of them.
    for (let skipped = 0; skipped < 2 ** markers.length; skipped++) {
      const runs = (marker: string): boolean => {
        if (!markers.includes(marker) && markers.length <= MOST_MARKERS) markers.push(marker);
        return (skipped & (1 << markers.indexOf(marker))) === 0;
      };
      effects |= keywordEffects(new Lexer(sql, backslashEscapes, runs));
      if (markers.length > MOST_MARKERS) return DDL | ChangesSession;
    }
    const lexer = new Lexer(sql, backslashEscapes);
    const inExpressions = expressionEffects(lexer, effects);
    // A server that finds a string with no end runs nothing.
    inAny |= lexer.unterminated ? effects : effects | inExpressions;
    if (!lexer.unterminated) inAll = (inAll ?? READS_HISTORY) & (effects | inExpressions);
  }
  return (inAny & ~READS_HISTORY) | (inAll ?? 0);
}

function keywordEffects(lexer: Lexer, keyword = lexer.next()): number {
  const rule = keyword === undefined ? READ : (RULES.get(keyword) ?? PROCEDURE);
  return typeof rule === 'number' ? rule : rule(lexer);
}

function definition(lexer: Lexer): number {
  let word = lexer.next();
  if (word === 'OR' && lexer.next() === 'REPLACE') word = lexer.next();
  if (word === 'PREPARE') return SESSION;
  if (word !== 'TEMPORARY' || !lexer.next()?.startsWith('TABLE')) return DDL;
  while (outermost(lexer, ['START'])) if (lexer.next() === 'TRANSACTION') return CONTROL | Writes;
  return SESSION | Writes;
}

/** Only the names matter. MariaDB takes its special forms, such as `DEFAULT ROLE`, anywhere in the list. */
function assignments(lexer: Lexer): number {
  let token = lexer.next();
  if (token === 'STATEMENT') return statementWithVariables(lexer);
  if (token === '@@') token = lexer.next();
  const global = /^(?:GLOBAL|PERSIST)/.test(token ?? '');
  let effects = global ? Writes | ChangesSession | Alone : SESSION;
  for (; token !== undefined; token = outermost(lexer, [',']) && lexer.next()) {
    if (token === 'PASSWORD') return DDL | ChangesSession;
    if (token === 'DEFAULT' || token === 'RESOURCE') return DDL | OutlivesReset;
    if (token === 'ROLE') effects |= OutlivesReset;
    for (let previous = ''; token !== undefined && !ENDS_A_NAME.includes(token); token = lexer.next()) {
      if (token === 'TRANSACTION' && !global) return CONTROL;
      // A placeholder could be any name, and so could MariaDB's `@@session.'name'`, with its escapes.
      const mayBeAutocommit = /^(?:[`"]?autocommit[`"]?|[?:])$/i.test(lexer.text)
        ? previous !== '@'
        : previous === '.' && lexer.kind === 'literal';
      if (mayBeAutocommit) return effects | (global ? DDL : CONTROL);
      previous = token;
    }
  }
  return effects;
}

/** MariaDB's `SET STATEMENT variable = value FOR statement`. `SqlTransaction` says why `unique_checks` is unsafe. */
function statementWithVariables(lexer: Lexer): number {
  do if (lexer.next() !== undefined && /unique_checks/i.test(lexer.text)) return DDL;
  while (outermost(lexer, [',', 'FOR']) === ',');
  const keyword = lexer.next() ?? '';
  return keyword === 'SET' ? CONTROL : keywordEffects(lexer, keyword);
}

/** Advances to the first of `keywords` outside all parentheses. */
function outermost(lexer: Lexer, keywords: readonly string[]): string | undefined {
  for (let depth = 0, token = lexer.next(); token !== undefined; token = lexer.next()) {
    if (token === '(') depth++;
    else if (token === ')') depth--;
    else if (depth === 0 && keywords.includes(token)) return token;
  }
  return undefined;
}
