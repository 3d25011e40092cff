import type { QueryOptions } from 'mysql2';
import { after } from '../waiting.js';
import type { Assignments } from './connection-options.js';
import { Effect } from './effects.js';
import type { RowStream } from './row-stream.js';
import { isReadOnly } from './server-errors.js';
import { assign, request, type ServerFacts } from './server-facts.js';
import { SessionSettings } from './session-settings.js';
import type { Statement } from './statement.js';
import { Command, Order, Status, type Reply, type Wire } from './wire.js';

/** How long statements that nobody wants any more get to finish, before the session is killed. */
const DRAIN_MS = 100;
/** How long the server gets to answer the library's own housekeeping. */
const ANSWER_MS = 1000;
/** How long an idle session keeps the last borrower's settings, in the hope that the next one wants the same. */
const LINGER_MS = 100;
const KEEP_ALIVE_MS = 30_000;

/** One statement of the user's. */
export interface Job {
  readonly statement: Statement;
  readonly via: 'query' | 'execute' | RowStream;
  readonly options: QueryOptions;
  readonly reply: Reply;
}

export interface SessionOptions {
  /** The database's age limit. */
  readonly maxAgeMs: number;
  readonly variables: Assignments;
  readonly onLost: () => void;
  readonly onReadOnly: () => void;
  readonly kill: () => void;
}

/** One server session: whether it is fit for the next borrower, and how to make it so. */
export class Session {
  readonly wire: Wire;
  readonly facts: ServerFacts;
  readonly settings: SessionSettings;
  condition: 'clean' | 'dirty' | 'spent' = 'clean';
  /** Tells the current borrower that the connection has gone. */
  onLost: ((error: Error) => void) | undefined;

  readonly #options: SessionOptions;
  #refreshing = false;

  constructor(wire: Wire, facts: ServerFacts, options: SessionOptions) {
    this.wire = wire;
    this.facts = facts;
    this.settings = new SessionSettings(wire, facts, options.maxAgeMs);
    this.#options = options;
  }

  get maxLifetimeMs(): number {
    return this.facts.waitTimeoutS * 900;
  }

  get refreshAfterMs(): number {
    return this.settings.atRest ? Math.min(KEEP_ALIVE_MS, this.settings.restingSilenceS * 500) : LINGER_MS;
  }

  async start(): Promise<void> {
    await this.#track();
    await this.settings.rest();
    if (this.wire.lost) throw this.wire.lost;
    this.wire.onLost = (error, wasBusy) => {
      const wasIdle = !wasBusy && this.condition !== 'spent';
      this.condition = 'spent';
      if (wasBusy && !this.#refreshing) this.#options.kill();
      // Once the running statements have heard: it is their error first.
      queueMicrotask(() => {
        this.onLost?.(error);
        if (wasIdle) this.#options.onLost();
      });
    };
  }

  /** Queues a user's statement behind `comment`. `reply` gets the command too, whose state says whether it may have run. */
  run(
    job: Job,
    comment: string,
    order: number,
    reply: (command: Command, ...answer: Parameters<Reply>) => void,
  ): Command {
    const { statement, via } = job;
    if (statement.has(Effect.Spoils)) this.condition = 'spent';
    else if (statement.has(Effect.Dirties)) this.#soil();
    // A comment would make every execute() a new prepared statement.
    const options =
      comment === '' || via === 'execute' ? job.options : { ...job.options, sql: comment + job.options.sql };
    const command = new Command(
      via,
      options,
      order | (typeof via === 'object' ? Order.Blocks : 0),
      (error, result, fields) => {
        this.noteReply(error, result);
        reply(command, error, result, fields);
      },
    );
    return this.wire.push(command);
  }

  /** Learns what it can from the reply to anything but the library's own SET. */
  noteReply(error: Error | undefined, result: unknown): void {
    if (!error) {
      if (this.statusOf(result) & Status.StateChanged) this.#soil();
    } else if (isReadOnly(error) && this.condition !== 'spent') {
      this.condition = 'spent';
      this.#options.onReadOnly();
    }
  }

  /** `noteReply` for a COMMIT or ROLLBACK. MySQL flags the end of a START TRANSACTION as a change of state. */
  noteEnd(error: Error | undefined, result: unknown): void {
    if (error || this.wire.pipelines) this.noteReply(error, result);
  }

  /** A result set's flags are kept only on the connection. */
  statusOf(result: unknown): number {
    return (result as { serverStatus?: number } | undefined)?.serverStatus ?? this.wire.status;
  }

  /**
   * Fails whatever is running with `reason`, and ends with a confirmed `sql`. A session that is slow about either is
   * dropped and killed, so `done` comes in bounded time.
   */
  recall(reason: Error, sql: 'ROLLBACK' | 'DO 0', done: () => void): void {
    const { wire } = this;
    // Nobody will read what those replies say about the session.
    if (wire.busy) this.#soil();
    wire.abandon(reason);
    let timer = after(DRAIN_MS, () => {
      if (command.state === 'queued') wire.destroy(reason);
      else timer = after(ANSWER_MS, () => wire.destroy(reason));
    });
    const command = wire.send(sql, Order.Alone, (error, result) => {
      clearTimeout(timer);
      this.noteEnd(error, result);
      if (error) wire.destroy(reason);
      done();
    });
  }

  async refresh(): Promise<void> {
    const timer = after(ANSWER_MS, () => this.wire.destroy(new Error('The server did not answer a check in time.')));
    this.#refreshing = true;
    try {
      if (this.condition === 'dirty') await this.#reset();
      else if (this.settings.atRest) await request(this.wire, 'ping');
      await this.settings.rest();
    } finally {
      this.#refreshing = false;
      clearTimeout(timer);
    }
  }

  close(): Promise<void> {
    this.condition = 'spent';
    this.wire.close(new Error('The connection was closed.'));
    return Promise.resolve();
  }

  async #reset(): Promise<void> {
    const { wire, facts } = this;
    await request(wire, 'reset');
    this.settings.wereReset();
    await assign(wire, [...(facts.handshakeState ?? []), ...facts.corrections], this.#options.variables);
    await this.#track();
    if (this.condition === 'dirty') this.condition = 'clean';
  }

  /** Asks the server to flag what triggers and functions do to the session. A proxy may refuse; the text still tells. */
  async #track(): Promise<void> {
    await assign(this.wire, ['session_track_state_change = ON']).catch(() => undefined);
  }

  #soil(): void {
    if (this.condition === 'clean') this.condition = this.facts.handshakeState ? 'dirty' : 'spent';
  }
}
