import { escape } from 'mysql2';
import { Order, Status, type Reply } from './command.js';
import { Effect } from './effects.js';
import type { ServerFacts } from './server-facts.js';
import type { Statement } from './statement.js';
import { tagComment, tagVariable, type Tag } from './tag.js';
import type { Wire } from './wire.js';

/** The largest `wait_timeout` that every platform takes. */
const LONGEST_SILENCE_S = 2_147_483;
const UNKNOWN = 'unknown';

export interface Characteristics {
  readonly isolation?: string | undefined;
  readonly readOnly?: boolean | undefined;
  /** Takes the snapshot at the start, and not at the first read. */
  readonly consistentSnapshot?: boolean | undefined;
}

/**
 * How a session is set up for each kind of work. Settings are sent only when they change. Both modes set how long the
 * server puts up with silence, which frees the locks of a frozen process.
 */
export abstract class Mode {
  /** Whether a transaction opens with START TRANSACTION. */
  abstract readonly beginsExplicitly: boolean;
  /** False while the session is set for transactions. */
  autocommits: boolean | typeof UNKNOWN = true;
  readonly restingSilenceS: number;

  protected tag: Tag | undefined | typeof UNKNOWN;
  protected silenceS: number | typeof UNKNOWN;
  #timeZone: string | undefined;
  /** Whether some statement may have left an insert id in the session. */
  protected used = false;
  /** Whether an earlier borrower's insert id has yet to be cleared. */
  protected forgetting = false;

  /** An unused session has the limit for work of `restingAgeMs`. */
  constructor(
    protected readonly wire: Wire,
    protected readonly facts: ServerFacts,
    restingAgeMs: number,
  ) {
    this.silenceS = facts.waitTimeoutS;
    this.#timeZone = facts.timeZone;
    this.restingSilenceS = this.silenceFor(restingAgeMs);
  }

  get atRest(): boolean {
    return this.tag === undefined && this.silenceS === this.restingSilenceS;
  }

  /** Whether a transaction, or else a plain statement, can start here with no extra round trip. */
  abstract suits(transaction: boolean): boolean;
  /** Opens a transaction. The first command has `order` too. */
  abstract begin(tag: Tag, characteristics: Characteristics, order: number, reply: Reply): void;
  /** Call only between transactions. `maxAgeMs` is undefined for the resting limit. */
  abstract prepare(tag: Tag | undefined, maxAgeMs: number | undefined, forStatement: boolean): void;

  /** Hears of each new borrower. One that `keepsState` may ask for its insert id, and must not get the last one's. */
  lend(keepsState: boolean): void {
    this.forgetting = keepsState;
  }

  /** Call just before a statement of the user's is queued. Returns false if it cannot be given a true answer. */
  admit(statement: Statement): boolean {
    this.used ||= statement.has(Effect.Writes | Effect.UsesInsertId);
    return true;
  }

  noteInsertId(_id: number | string): void {}

  /** Call just before a statement of the user's is queued. */
  useTimeZone(zone: string): void {
    if (zone === this.#timeZone) return;
    this.#timeZone = zone;
    this.wire.send(`SET time_zone = ${escape(zone)}`, Order.SetsUp, (error, { state }) => {
      if (error) this.#timeZone = undefined;
      // The statement behind it would run in the wrong zone.
      if (error && state === 'answered') this.wire.destroy(error);
    });
  }

  wasReset(): void {
    this.#timeZone = this.facts.timeZone;
    [this.autocommits, this.tag, this.silenceS, this.used] = [true, undefined, this.facts.waitTimeoutS, false];
  }

  /** A second more than the limit, so that a process that is not frozen gets there first. */
  protected silenceFor(maxAgeMs: number | undefined): number {
    if (maxAgeMs === undefined) return this.restingSilenceS;
    return maxAgeMs === Infinity
      ? this.facts.waitTimeoutS
      : Math.min(LONGEST_SILENCE_S, Math.ceil(maxAgeMs / 1000) + 1);
  }

  /** A process that freezes while a result is on its way blocks the server in a write, where wait_timeout does not run. */
  protected silenceClauses(maxAgeMs: number | undefined): string {
    const silenceS = this.silenceFor(maxAgeMs);
    if (silenceS === this.silenceS) return '';
    this.silenceS = silenceS;
    const writeS = silenceS === this.facts.waitTimeoutS ? this.facts.writeTimeoutS : silenceS;
    return `, wait_timeout = ${silenceS}, net_write_timeout = ${writeS}`;
  }

  protected start(comment: string, wanted: Characteristics, reply: Reply): void {
    const modes = [wanted.readOnly && ' READ ONLY', wanted.consistentSnapshot && ' WITH CONSISTENT SNAPSHOT'];
    if (wanted.isolation) this.configure({ isolation: wanted.isolation }, reply);
    this.wire.send(`${comment}START TRANSACTION${modes.filter(Boolean).join(',')}`, Order.SetsUp, reply);
  }

  protected configure({ isolation, readOnly }: Characteristics, reply: Reply): void {
    const clauses = [isolation && `ISOLATION LEVEL ${isolation.toUpperCase()}`, readOnly && 'READ ONLY'];
    this.wire.send(`SET TRANSACTION ${clauses.filter(Boolean).join(', ')}`, Order.SetsUp, reply);
  }
}

/**
 * Transactions run with `autocommit = 0`. There is no BEGIN, and a statement sent ahead of a deadlock lands in a new
 * transaction that is then rolled back. The tag is in `@app_thread`, and its SET shares a packet with what follows.
 */
export class DirectMode extends Mode {
  readonly beginsExplicitly = false;

  suits(transaction: boolean): boolean {
    return this.autocommits === !transaction;
  }

  begin(tag: Tag, wanted: Characteristics, order: number, reply: Reply): void {
    // Nothing follows until the server has confirmed that it no longer autocommits.
    this.#set(false, tag, tag.maxAgeMs, this.autocommits === false ? order : Order.Blocks, reply);
    if (wanted.consistentSnapshot) this.start('', wanted, reply);
    else if (wanted.isolation || wanted.readOnly) this.configure(wanted, reply);
  }

  prepare(tag: Tag | undefined, maxAgeMs: number | undefined, forStatement: boolean): void {
    this.#set(forStatement || this.autocommits !== false, tag, maxAgeMs, Order.Pipelined);
  }

  #set(autocommits: boolean, tag: Tag | undefined, maxAgeMs: number | undefined, order: number, reply?: Reply): void {
    let clauses = this.silenceClauses(maxAgeMs);
    if (tag !== this.tag) clauses = `, @app_thread = ${tag ? `'${tagVariable(tag)}'` : 'NULL'}${clauses}`;
    if (autocommits !== this.autocommits) clauses = `, autocommit = ${Number(autocommits)}${clauses}`;
    if (this.forgetting && (this.used || (clauses && this.facts.mariadb))) {
      // MariaDB keeps its warnings until a statement uses a table.
      clauses += `, last_insert_id = ${this.facts.mariadb ? '(SELECT 0 FROM (SELECT 0) AS t)' : 0}`;
      this.used = false;
    }
    this.forgetting = false;
    if (clauses === '') return;
    this.autocommits = autocommits;
    this.tag = tag;
    this.wire.send(`SET${clauses.slice(1)}`, order | Order.SetsUp, (error, command) => {
      const ignored = !error && !autocommits && (command.status as number) & Status.Autocommit;
      const failure = ignored ? new Error(AUTOCOMMIT_IGNORED) : error;
      if (failure) [this.autocommits, this.tag, this.silenceS, this.used] = [UNKNOWN, UNKNOWN, UNKNOWN, true];
      if (reply) reply(failure, command);
      // The statement behind it would run with the wrong settings.
      else if (failure && command.state === 'answered') this.wire.destroy(failure);
    });
  }
}

const AUTOCOMMIT_IGNORED =
  "The server accepted SET autocommit = 0 and still autocommits. Set the option mode to 'proxy'.";

/**
 * Each command costs a round trip, and a user variable defeats a proxy's multiplexing. So the tag is a comment, and a
 * session rests at the limit that most transactions want.
 */
export class ProxyMode extends Mode {
  readonly beginsExplicitly = true;
  /** The insert ids that this borrower was told of. Undefined until it writes. */
  #ownIds: (number | string)[] | undefined;

  suits(): boolean {
    return true;
  }

  override lend(keepsState: boolean): void {
    super.lend(keepsState && this.used);
    this.#ownIds = undefined;
  }

  begin(tag: Tag, wanted: Characteristics, _order: number, reply: Reply): void {
    this.prepare(tag, tag.maxAgeMs);
    this.start(tagComment(tag), wanted, reply);
  }

  prepare(_tag: Tag | undefined, maxAgeMs: number | undefined): void {
    const clauses = this.silenceClauses(maxAgeMs);
    // A proxy may refuse the limit. It is a backstop there, and no reason to fail.
    const reply: Reply = (_error, { state }) => state === 'answered' || (this.silenceS = UNKNOWN);
    if (clauses !== '') this.wire.send(`SET${clauses.slice(1)}`, Order.SetsUp, reply);
  }

  /** An earlier borrower's insert id is cleared only when a statement could see it. */
  override admit(statement: Statement): boolean {
    const ids = this.#ownIds;
    if (this.forgetting && statement.has(Effect.UsesInsertId | Effect.RunsProcedure)) {
      // Clearing it would also clear the diagnostics.
      if (statement.has(Effect.ReadsDiagnostics)) return ids !== undefined;
      this.forgetting = false;
      const sql = (): string =>
        `DO LAST_INSERT_ID(LAST_INSERT_ID() * (LAST_INSERT_ID() IN (${[0, ...(ids ?? [])].join()})))`;
      this.wire.send(sql, Order.Alone, (error) => error && this.wire.destroy(error));
    }
    if (statement.has(Effect.Writes)) this.#ownIds ??= [];
    return super.admit(statement);
  }

  override noteInsertId(id: number | string): void {
    this.#ownIds?.push(id);
  }
}
