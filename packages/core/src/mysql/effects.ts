import { Lexer } from './lexer.js';

/** What a statement can do, as bits. None set means that it only reads. */
export const Effect = {
  Writes: 1,
  /** Commits implicitly, or is transaction control. */
  EndsTransaction: 2,
  /** Runs statements that its text does not show. */
  Opaque: 4,
  /** Leaves session state that a reset removes. */
  Dirties: 8,
  /** Leaves session state that a reset keeps. */
  Spoils: 16,
  /** Does nothing that outlives a reset. */
  SessionOnly: 32,
  /** Shares the wire with nothing: it can change how later text is parsed, or makes the server ask for a file. */
  Alone: 64,
  /** A read that may lock rows. */
  Locks: 128,
} as const;

const { Writes, EndsTransaction, Opaque, Dirties, Spoils, SessionOnly, Alone, Locks } = Effect;
const READ = 0;
const DDL = Writes | EndsTransaction | Alone;
const SESSION = Dirties | SessionOnly | Alone;
const CONTROL = SESSION | EndsTransaction;
const PROCEDURE = Writes | Opaque | Dirties | Alone;

type Rule = number | ((lexer: Lexer) => number);

const each = (keywords: string, rule: Rule): [string, Rule][] => keywords.split(' ').map((keyword) => [keyword, rule]);

/**
 * By first keyword, after "Statements That Cause an Implicit Commit" in the MySQL manual. Any other keyword is treated
 * like CALL, so that syntax which is newer than this table cannot end a transaction unnoticed.
 */
const RULES = new Map<string, Rule>([
  ...each('SELECT TABLE VALUES ( SHOW DESC DESCRIBE EXPLAIN HELP CHECKSUM SIGNAL KILL', READ),
  ...each('INSERT UPDATE DELETE REPLACE DO', Writes),
  ...each('ALTER RENAME TRUNCATE GRANT REVOKE INSTALL UNINSTALL IMPORT CLONE', DDL),
  ...each('ANALYZE CHECK OPTIMIZE REPAIR CACHE RESET PURGE CHANGE STOP RESTART SHUTDOWN', DDL),
  ...each('FLUSH BACKUP BINLOG', DDL | Dirties),
  ...each('COMMIT ROLLBACK SAVEPOINT RELEASE LOCK UNLOCK XA', CONTROL),
  ...each('PREPARE DEALLOCATE HANDLER GET', SESSION),
  ...each('CREATE DROP', definition),
  ['USE', SESSION | Spoils],
  ['BEGIN', (lexer) => (lexer.next() === 'NOT' ? PROCEDURE : CONTROL)],
  ['START', (lexer) => (lexer.next() === 'TRANSACTION' ? CONTROL : DDL)],
  ['LOAD', (lexer) => (lexer.next() === 'INDEX' ? DDL : Writes | Dirties | Alone)],
  ['WITH', commonTableExpression],
  ['SET', assignment],
]);

const MOST_MARKERS = 3;
const ENDS_A_NAME = ['=', ':=', 'NAMES', 'CHARACTER', 'CHARSET'];
const MAY_LOCK = /\b(?:UPDATE|SHARE)\b/i;
const MAY_TOUCH_SESSION = /:=|get_lock/i;

/**
 * Everything that `sql` could do on any server. Where its meaning depends on a version comment or on backslash
 * escapes, every reading counts.
 */
export function effectsOf(sql: string): number {
  const markers: string[] = [];
  let effects = READ;
  for (const backslashEscapes of sql.includes('\\') ? [true, false] : [true]) {
    // Each bit of `skipped` stands for one marker, and a reading may discover more of them.
    for (let skipped = 0; skipped < 2 ** markers.length; skipped++) {
      const runs = (marker: string): boolean => {
        if (!markers.includes(marker) && markers.length <= MOST_MARKERS) markers.push(marker);
        return (skipped & (1 << markers.indexOf(marker))) === 0;
      };
      const reading = { backslashEscapes, runs };
      const byKeyword = keywordEffects(new Lexer(sql, reading));
      if (markers.length > MOST_MARKERS) return DDL | Dirties;
      const worthScanning = MAY_TOUCH_SESSION.test(sql) || (byKeyword === READ && sql.includes('@'));
      effects |= byKeyword | (worthScanning ? sessionEffects(new Lexer(sql, { ...reading, runs: () => true })) : 0);
    }
  }
  return !(effects & Writes) && MAY_LOCK.test(sql) ? effects | Locks : effects;
}

function keywordEffects(lexer: Lexer): number {
  const keyword = lexer.next();
  if (keyword === undefined) return READ;
  const rule = RULES.get(keyword) ?? PROCEDURE;
  return typeof rule === 'number' ? rule : rule(lexer);
}

/** The changes that the server's session tracking does not report. */
function sessionEffects(lexer: Lexer): number {
  let previous = lexer.next();
  for (let token = lexer.next(), index = 1; token !== undefined; previous = token, token = lexer.next(), index++) {
    if (token === 'GET_LOCK') return index === 1 ? Dirties | SessionOnly : Dirties;
    if (token === ':=' || (previous === 'INTO' && lexer.text.startsWith('@'))) return Dirties;
  }
  return READ;
}

function definition(lexer: Lexer): number {
  let word = lexer.next();
  if (word === 'OR' && lexer.next() === 'REPLACE') word = lexer.next();
  if (word === 'PREPARE') return SESSION;
  return word === 'TEMPORARY' && lexer.next()?.startsWith('TABLE') ? SESSION | Writes : DDL;
}

function commonTableExpression(lexer: Lexer): number {
  return outermost(lexer, ['SELECT', 'UPDATE', 'DELETE', 'INSERT', 'REPLACE']) === 'SELECT' ? READ : Writes;
}

function assignment(lexer: Lexer): number {
  let token = lexer.next();
  if (token === 'STATEMENT') return statementAfterFor(lexer);
  if (token === 'ROLE') return SESSION | Spoils;
  if (token === 'DEFAULT' || token === 'RESOURCE') return DDL | Spoils;
  if (token === '@@') token = lexer.next();
  const global = token === 'GLOBAL' || token?.startsWith('PERSIST');

  // Only the names of the assignments matter, and a placeholder among them could be any name.
  for (; token !== undefined; token = outermost(lexer, [',']) && lexer.next()) {
    if (token === 'PASSWORD') return DDL;
    for (; token !== undefined && !ENDS_A_NAME.includes(token); token = lexer.next()) {
      if (token === 'TRANSACTION' && !global) return CONTROL;
      if (/^(?:["`]?autocommit["`]?|[?:])$/i.test(lexer.text)) return global ? DDL | Dirties : CONTROL;
    }
  }
  return global ? Writes | Dirties | Alone : SESSION;
}

/** MariaDB's `SET STATEMENT variable = value FOR statement`. */
function statementAfterFor(lexer: Lexer): number {
  outermost(lexer, ['FOR']);
  const keyword = lexer.next() ?? '';
  const rule = keyword === 'SET' ? CONTROL : (RULES.get(keyword) ?? PROCEDURE);
  return typeof rule === 'number' ? rule : rule(lexer);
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
