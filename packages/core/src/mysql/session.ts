import type { ResultSetHeader } from 'mysql2';
import { performance, queueMicrotask } from '../clock.js';
import type { Config } from '../config.js';
import { Deadline } from '../deadline.js';
import { isFromServer, TxboundError } from '../errors.js';
import { Order, Query, Status, type Command, type Reply } from './command.js';
import type { Assignments } from './connection-options.js';
import { Effect } from './effects.js';
import { DirectMode, ProxyMode, type Mode } from './modes.js';
import { isReadOnly } from './server-errors.js';
import { asking, ROLE_AND_SCHEMA, setting, type Ask, type ServerFacts } from './server-facts.js';
import { tagComment, type Tag } from './tag.js';
import type { Wire, WireListener } from './wire.js';

/** How long statements that nobody wants any more get to finish, before they are stopped. */
const DRAIN_MS = 100;
/** One KILL stops one statement, and more may be pipelined behind it. */
const STOP_EVERY_MS = 25;
/** With TLS and a full login. */
export const HANDSHAKE_ROUND_TRIPS = 7;
/** How long the server gets to answer the library's own commands. */
const ANSWER_MS = 1000;
/** How long an idle session keeps the last borrower's settings, in the hope that the next one wants the same. */
export const LINGER_MS = 100;
const KEEP_ALIVE_MS = 30_000;

export interface SessionOptions {
  readonly variables: Assignments;
  readonly onLost: () => void;
  readonly onReadOnly: () => void;
  /** The socket has gone, for whatever reason. */
  readonly onDropped: (mayStillRun: boolean) => void;
  /** Interrupts the running statement from outside. */
  readonly stop: () => Promise<void>;
}

/** One server session: whether it is fit for the next borrower, and how to make it so. */
export class Session implements WireListener {
  readonly mode: Mode;
  /** Set from the borrow of a stale session until its first answer. If it dies meanwhile, it was dead all along. */
  unproven = false;
  /** Set while a transaction has asked to be read-only. */
  askedForReadOnly = false;

  /** `suspect`: a function or a failed write may have changed it without the server saying so yet. */
  #state: 'clean' | 'suspect' | 'changed' | 'spent' = 'clean';
  #tellBorrower: ((error: Error) => void) | undefined;
  /** What the borrower has run so far. */
  #history: 'nothing' | 'statements' | 'a select' = 'nothing';
  /** While a check or a refresh is under way, there is nothing to kill. */
  #checkLimit: Deadline | undefined;
  #refreshing = false;
  #stopping: Promise<void> | undefined;

  constructor(
    readonly wire: Wire,
    readonly facts: ServerFacts,
    private readonly config: Config,
    private readonly options: SessionOptions,
  ) {
    this.mode = wire.pipelines ? new DirectMode(wire, facts, Infinity) : new ProxyMode(wire, facts, config.maxAgeMs);
  }

  get condition(): 'clean' | 'dirty' | 'spent' {
    return this.#state === 'suspect' || this.#state === 'changed' ? 'dirty' : this.#state;
  }

  get maxLifetimeMs(): number {
    return this.facts.waitTimeoutS * 900;
  }

  get refreshAfterMs(): number {
    return this.mode.atRest ? Math.min(KEEP_ALIVE_MS, this.mode.restingSilenceS * 500) : LINGER_MS;
  }

  /** Whether the borrower may have changed its variables. */
  get changed(): boolean {
    return this.#state === 'changed' || this.#state === 'spent';
  }

  /** Also asks the server to flag what triggers and functions do to it. A proxy may refuse; the text still tells. */
  async start(ask: Ask): Promise<void> {
    this.mode.prepare(undefined, undefined, false);
    await ask('SET session_track_state_change = ON').catch(() => undefined);
  }

  /** Starts a borrow. `onLost` hears that the connection has gone. */
  lend(stale: boolean, keepsState: boolean, onLost: (error: Error) => void): void {
    this.unproven ||= stale;
    this.#tellBorrower = onLost;
    this.#history = 'nothing';
    this.mode.lend(keepsState);
  }

  takeBack(): void {
    this.#tellBorrower = undefined;
  }

  /** Drops an unproven session unless the next command is answered soon. With `pingOrder`, a ping is that command. */
  check(pingOrder?: number): void {
    if (!this.unproven || this.#checkLimit) return;
    this.#checkLimit = this.wire.dropAt(this.wire.dueAt(Math.min(ANSWER_MS, this.config.acquireTimeoutMs), 2));
    if (pingOrder !== undefined) this.wire.send('', pingOrder | Order.SetsUp, undefined, 'ping');
  }

  /** Queues a statement of the user's, or refuses it if its answer would be an earlier borrower's. */
  send(query: Query, tag: Tag | undefined): void {
    const { statement } = query;
    // A direct session's first SET clears the diagnostics.
    const inherits = statement.has(Effect.ReadsFoundRows)
      ? this.#history !== 'a select'
      : statement.has(Effect.ReadsDiagnostics) && this.#history === 'nothing' && this.mode.beginsExplicitly;
    if (inherits || !this.mode.admit(statement)) {
      const message = `This ${statement.operation} statement reads what an earlier statement left, and none of its caller's has left that on this connection, so it was not sent.`;
      return query.reply?.(new TxboundError('STATEMENT_REFUSED', message), query);
    }
    if (this.#history !== 'a select') this.#history = statement.mayReturnRows ? 'a select' : 'statements';
    if (statement.has(Effect.OutlivesReset)) this.#state = 'spent';
    else if (statement.has(Effect.ChangesSession | (this.facts.mariadb ? Effect.AdvancesSequence : 0)))
      this.#noteChange();
    this.mode.useTimeZone(query.timeZone ?? this.facts.timeZone);
    // A comment would make every execute() a new prepared statement.
    if (tag && query.via !== 'execute') query.comment = tagComment(tag);
    this.wire.push(query);
  }

  answered(command: Command, error: Error | undefined, result: unknown): void {
    if (error && !isFromServer(error)) return;
    this.unproven = false;
    this.#checkLimit = void this.#checkLimit?.cancel();
    const changed =
      command.order & Order.SetsUp ? this.#state === 'suspect' : (command.status ?? 0) & Status.StateChanged;
    if (changed) this.#noteChange();
    if (error && this.#state !== 'spent' && isReadOnly(error, this.#expectsReadOnly)) {
      this.#state = 'spent';
      this.options.onReadOnly();
    }
    if (!(command instanceof Query)) return;
    const { insertId } = (result ?? {}) as Partial<ResultSetHeader>;
    if (insertId) this.mode.noteInsertId(insertId);
    // An error has no flags, and MySQL's result sets lack this one. MySQL reports the change later, and MariaDB never.
    const failedWrite = error && command.statement.has(Effect.Writes);
    if (!failedWrite && !command.statement.has(Effect.CallsFunction)) return;
    if (!this.facts.direct || (failedWrite && this.facts.mariadb)) this.#noteChange();
    else if (this.#state === 'clean') this.#state = 'suspect';
  }

  lost(error: Error, wasBusy: boolean): void {
    const wasFit = this.#state !== 'spent';
    this.#state = 'spent';
    this.options.onDropped(wasBusy && !this.#checkLimit && !this.#refreshing);
    this.#checkLimit?.cancel();
    // Once the running statements have heard: it is their error first.
    queueMicrotask(() => {
      this.#tellBorrower?.(error);
      if (wasFit && !wasBusy) this.options.onLost();
    });
  }

  /** The session must be closed, though it still works. */
  condemn(): void {
    this.#state = 'spent';
  }

  /** Sends COMMIT or ROLLBACK. MySQL flags the end of a START TRANSACTION as a change of state. */
  end(sql: string, reply: Reply): Command {
    return this.wire.send(sql, Order.Alone | (this.mode.beginsExplicitly ? Order.SetsUp : 0), reply);
  }

  /**
   * Call after `wire.abandon`. It lets what was cut finish or else stops it, and then confirms `sql`. A session that is
   * slow about that is dropped and killed, so `done` comes in bounded time.
   */
  recall(reason: Error, sql: 'ROLLBACK' | 'DO 0', done: (result?: ResultSetHeader) => void, mayStop = true): void {
    const { wire } = this;
    const dropAt = wire.dueAt(DRAIN_MS + ANSWER_MS, HANDSHAKE_ROUND_TRIPS + 6);
    const canStop = mayStop && this.facts.incarnation !== undefined;
    // A statement that has yet to be prepared takes two round trips.
    let limit = new Deadline(wire.dueAt(DRAIN_MS, 3), () => hurry());
    const hurry = (): void => {
      const isRunning = wire.inFlight.some(({ state }) => state === 'cut');
      if (performance.now() >= dropAt || (isRunning && !canStop)) return wire.destroy(reason);
      limit = new Deadline(performance.now() + STOP_EVERY_MS, hurry);
      if (isRunning) this.#stopping ??= this.#stop(reason);
    };
    const reply: Reply = (error, _command, result) => {
      const finish = (): void => {
        limit.cancel();
        if (error) wire.destroy(reason);
        done(result as ResultSetHeader | undefined);
      };
      // A KILL that is still on its way must not meet the next borrower.
      if (this.#stopping && !wire.lost) void this.#stopping.then(finish);
      else finish();
    };
    if (sql === 'ROLLBACK') this.end(sql, reply);
    else wire.send(sql, Order.Alone, reply);
  }

  async firstWarning(): Promise<number> {
    return Number((await asking(this.wire, ANSWER_MS)('SHOW WARNINGS', 'query', Order.Alone))[1]);
  }

  async refresh(): Promise<void> {
    const ask = asking(this.wire, ANSWER_MS);
    this.#refreshing = true;
    if (this.#state === 'clean' && this.mode.atRest) await ask('', 'ping');
    if (this.#state === 'suspect') {
      // Cheaper than a reset. No flag shows a named lock, and the reply to this has the flag for everything else.
      this.#state = 'clean';
      await ask('DO RELEASE_ALL_LOCKS()', 'query', Order.Alone).catch(() => this.#noteChange());
    }
    if (this.#state === 'changed') await this.#reset(ask);
    if (!this.mode.atRest) {
      // The last borrower's tag and time limit go.
      this.mode.prepare(undefined, undefined, false);
      await ask('DO 0');
    }
    this.#refreshing = false;
  }

  close(): void {
    this.#state = 'spent';
    this.wire.close();
  }

  get #expectsReadOnly(): boolean {
    return this.askedForReadOnly || this.changed || /read_only/i.test(this.options.variables.clauses.join());
  }

  async #stop(reason: Error): Promise<void> {
    // Its refresh takes the hit from a KILL that came a moment too late.
    if (this.#state === 'clean') this.#state = 'suspect';
    await this.options.stop().catch(() => this.wire.destroy(reason));
    this.#stopping = undefined;
  }

  async #reset(ask: Ask): Promise<void> {
    const { wire, facts } = this;
    await ask('', 'reset');
    this.mode.wasReset();
    await ask(setting(wire, [...(facts.handshakeState ?? []), ...facts.corrections], this.options.variables));
    const [[roleAndSchema]] = await Promise.all([ask(`SELECT ${ROLE_AND_SCHEMA}`), this.start(ask)]);
    if (this.#state === 'changed') this.#state = roleAndSchema === facts.roleAndSchema ? 'clean' : 'spent';
  }

  #noteChange(): void {
    if (this.#state !== 'spent') this.#state = this.facts.handshakeState ? 'changed' : 'spent';
  }
}
