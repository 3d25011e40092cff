import { memoize } from '../memoize.js';
import { statementSampler, type CallSiteSampler } from '../observe/call-site.js';
import { effectsOf } from './classifier.js';
import { Effect } from './effects.js';
import { Lexer } from './lexer.js';

const LONGEST_TEXT = 1000;
const BEFORE_A_TARGET = new Set(['FROM', 'INTO', 'TABLE']);
/** These have other meanings later in a statement. */
const FIRST_BEFORE_A_TARGET = new Set(['INSERT', 'REPLACE', 'UPDATE', 'CALL']);
const MODIFIERS = new Set(['IGNORE', 'LOW_PRIORITY', 'HIGH_PRIORITY', 'DELAYED', 'INTO', 'IF', 'NOT', 'EXISTS']);
/** MySQL 9 reads `$tag$ ... $tag$` as a string, and older servers as names. Nothing after it is shown. */
const DOLLAR_QUOTE = /^\$[^$]*\$/;

const A_VALUE = /'[^']*'?|\b\d+/g;

/** A statement without its values, fit for a span, an event or a snapshot. */
export interface Redacted {
  /** Literals become `?` and comments go. Cut at about 1,000 characters. */
  readonly text: string;
  /** The operation and its first table, such as `UPDATE orders`. */
  readonly summary: string;
}

export const describeSql = memoize((sql) => new Statement(sql));

/** What the library knows about a piece of SQL. */
export class Statement {
  #callSites: CallSiteSampler | undefined;
  #operation: string | undefined;
  #redacted: Redacted | undefined;

  /** @internal Without `effects`, the text is classified. */
  constructor(
    readonly sql: string,
    /** @internal */
    readonly effects = effectsOf(sql),
  ) {}

  /** @internal `effect` is one or more members of `Effect`. */
  has(effect: number): boolean {
    return (this.effects & effect) !== 0;
  }

  /** @internal Texts that differ only in their values share these, since some libraries write values into the text. */
  get callSites(): CallSiteSampler {
    return (this.#callSites ??= statementSampler(this.sql.slice(0, LONGEST_TEXT).replace(A_VALUE, '?')));
  }

  /** Whether it may change a row. */
  get writes(): boolean {
    return this.has(Effect.Writes);
  }

  /** Whether it is transaction control, or commits implicitly. */
  get endsTransaction(): boolean {
    return this.has(Effect.EndsTransaction);
  }

  /** Whether it does work of its own behind an implicit commit, unlike transaction control. */
  get isDdl(): boolean {
    return this.endsTransaction && this.has(Effect.Writes);
  }

  get changesSession(): boolean {
    return this.has(Effect.ChangesSession);
  }

  get onlyChangesSession(): boolean {
    return this.has(Effect.OnlyChangesSession);
  }

  /** @internal */
  get mayReturnRows(): boolean {
    return this.has(Effect.RunsProcedure) || /^(?:SELECT|WITH|TABLE|VALUES|SHOW)$/.test(this.operation);
  }

  /** Its tokens in upper case, without comments. */
  *tokens(): Generator<string> {
    const lexer = new Lexer(this.sql);
    while (lexer.next() !== undefined) yield lexer.text.toUpperCase();
  }

  /** The first keyword, in upper case. */
  get operation(): string {
    if (this.#operation !== undefined) return this.#operation;
    const lexer = new Lexer(this.sql);
    let token = lexer.next();
    while (token === '(') token = lexer.next();
    return (this.#operation = token && /^[A-Z]{1,16}$/.test(token) ? token : 'SQL');
  }

  /** Where a literal ends depends on the session's `backslashEscapes`. */
  redacted(backslashEscapes: boolean): Redacted {
    return backslashEscapes ? (this.#redacted ??= this.#redact(true)) : this.#redact(false);
  }

  #redact(backslashEscapes: boolean): Redacted {
    const lexer = new Lexer(this.sql, backslashEscapes);
    const parts: string[] = [];
    let length = 0;
    for (let token = lexer.next(); token !== undefined; token = lexer.next()) {
      const text = lexer.kind === 'literal' ? '?' : lexer.text;
      length += text.length + 1;
      if (length > LONGEST_TEXT || DOLLAR_QUOTE.test(token)) {
        parts.push(' ...');
        break;
      }
      parts.push(lexer.spaced && parts.length > 0 ? ` ${text}` : text);
    }
    const text = parts.join('');
    return { text, summary: `${this.operation} ${targetOf(text)}`.trimEnd() };
  }
}

/** The first table that redacted text names. */
function targetOf(text: string): string {
  const lexer = new Lexer(text);
  const isName = (): boolean => lexer.kind === 'word' || lexer.kind === 'identifier';
  // For each open parenthesis, whether it holds a query. In `EXTRACT(YEAR FROM day)` no table follows.
  const isQuery = [true];
  const operation = lexer.next() ?? '';
  let expected = FIRST_BEFORE_A_TARGET.has(operation) || BEFORE_A_TARGET.has(operation);
  for (let token = lexer.next(); token !== undefined; token = lexer.next()) {
    if (expected && MODIFIERS.has(token)) continue;
    if (expected && isName()) {
      const first = lexer.text;
      const qualified = lexer.next() === '.' && lexer.next() !== undefined && isName();
      return (qualified ? `${first}.${lexer.text}` : first).replaceAll('`', '');
    }
    if (token === '(') isQuery.push(false);
    else if (token === ')') isQuery.pop();
    else if (token === 'SELECT') isQuery.splice(-1, 1, true);
    expected = BEFORE_A_TARGET.has(token) && isQuery.at(-1) !== false;
  }
  return '';
}
