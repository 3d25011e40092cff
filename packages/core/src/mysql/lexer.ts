export type TokenKind = 'word' | 'identifier' | 'variable' | 'literal' | 'symbol';

const VERSION_MARKER = /\/\*M?!(?:\d{5,6})?/y;
const NUMBER = /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?[\w$]*/iy;
const WORD = /[\w$\u0080-\uffff]+/y;
const STRING_PREFIX = /^(?:[bnx]|_\w+)$/i;
const BACKSLASH = 92;

/** Splits SQL into tokens on demand, in linear time, skipping spaces and comments. It accepts any text. */
export class Lexer {
  kind: TokenKind | undefined;
  /** Whether space or a comment came before the current token. */
  spaced = false;
  /** Whether the text has ended inside quotes. */
  unterminated = false;

  #start = 0;
  #end = 0;
  #inVersionComment = false;

  /**
   * Two things depend on the server. `backslashEscapes` is false under `NO_BACKSLASH_ESCAPES`, and `runs` says whether
   * it runs a version comment that opens with a marker such as `/*!80000`.
   */
  constructor(
    private readonly sql: string,
    private readonly backslashEscapes = true,
    private readonly runs: (marker: string) => boolean = () => true,
  ) {}

  get text(): string {
    return this.sql.slice(this.#start, this.#end);
  }

  /** Moves on, and returns a word in upper case, a symbol as it is, `''` for anything else, and undefined at the end. */
  next(): string | undefined {
    this.#start = this.#skipGap(this.#end);
    this.spaced = this.#start > this.#end;
    this.kind = this.#start < this.sql.length ? this.#read(this.#start) : undefined;
    if (this.kind === 'symbol') return this.text;
    if (this.kind === 'word') return this.text.toUpperCase();
    return this.kind && '';
  }

  #read(at: number): TokenKind {
    const first = this.sql[at];
    const second = this.sql[at + 1];
    if (first === ',' || first === '(' || first === ')' || first === '?') return this.#symbol(at + 1);
    if (first === "'" || first === '"') return this.#quoted(at, 'literal');
    if (first === '`') return this.#quoted(at, 'identifier');
    if (this.#match(NUMBER, at)) return 'literal';
    if (this.#match(WORD, at)) {
      return this.sql[this.#end] === "'" && STRING_PREFIX.test(this.text) ? this.#quoted(this.#end, 'literal') : 'word';
    }
    if (first === '@' && this.#match(WORD, at + 1)) return 'variable';
    return this.#symbol(at + ((first === '@' && second === '@') || (first === ':' && second === '=') ? 2 : 1));
  }

  #symbol(end: number): TokenKind {
    this.#end = end;
    return 'symbol';
  }

  #match(pattern: RegExp, at: number): boolean {
    pattern.lastIndex = at;
    if (!pattern.test(this.sql)) return false;
    this.#end = pattern.lastIndex;
    return true;
  }

  #quoted(open: number, kind: 'literal' | 'identifier'): TokenKind {
    const { sql } = this;
    const quote = sql[open] as string;
    const escapes = kind === 'literal' && this.backslashEscapes;
    let at = sql.indexOf(quote, open + 1);
    while (at !== -1) {
      let backslashes = 0;
      while (escapes && sql.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
      if (backslashes % 2 === 1) at = sql.indexOf(quote, at + 1);
      else if (sql[at + 1] === quote) at = sql.indexOf(quote, at + 2);
      else break;
    }
    this.unterminated = at === -1;
    this.#end = at === -1 ? sql.length : at + 1;
    return kind;
  }

  #skipGap(from: number): number {
    const { sql } = this;
    let at = from;
    while (at < sql.length) {
      if (sql.charCodeAt(at) <= 32) at++;
      else if (sql[at] === '#' || (sql.startsWith('--', at) && !(sql.charCodeAt(at + 2) > 32)))
        at = this.#past('\n', at);
      else if (sql.startsWith('/*', at)) at = this.#skipCommentOpening(at);
      else if (this.#inVersionComment && sql.startsWith('*/', at)) {
        this.#inVersionComment = false;
        at += 2;
      } else break;
    }
    return at;
  }

  /** Skips a whole comment, or only the marker of one that the server runs. */
  #skipCommentOpening(open: number): number {
    const { sql } = this;
    VERSION_MARKER.lastIndex = open;
    const marker = VERSION_MARKER.exec(sql)?.[0];
    if (marker === undefined) return this.#past('*/', open + 2);
    let at = open + marker.length;
    if (marker === '/*!' || this.runs(marker)) {
      this.#inVersionComment = true;
      return at;
    }
    // A version comment that is skipped may hold ordinary comments.
    while (at < sql.length && !sql.startsWith('*/', at))
      at = sql.startsWith('/*', at) ? this.#past('*/', at + 2) : at + 1;
    return at + 2;
  }

  #past(closing: string, from: number): number {
    const at = this.sql.indexOf(closing, from);
    return at === -1 ? this.sql.length : at + closing.length;
  }
}
