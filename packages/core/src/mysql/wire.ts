import type { Connection, FieldPacket, QueryOptions, ResultSetHeader } from 'mysql2';
import { performance } from '../clock.js';
import { Deadline } from '../deadline.js';
import { Command, Order, OWN_SQL, Status, type Reply } from './command.js';
import { enablePipelining, gatherPacket, PIPELINE_DEPTH, serverStatusOf, socketOf } from './driver.js';
import type { RowStream } from './row-stream.js';
import { isConnectionLost, wasNotRun } from './server-errors.js';

/** A longer wait for a quick command is a stall, and says nothing about the link. */
const LONGEST_ROUND_TRIP_MS = 1000;

export interface WireListener {
  /** Hears every answer before its command does, also where the command was cut. */
  answered(command: Command, error: Error | undefined, result: unknown): void;
  /** `wasBusy`: the server may still be running something. */
  lost(error: Error, wasBusy: boolean): void;
}

/** The commands of one connection, in order, and the rules for which of them may be on the wire together. */
export class Wire {
  /** Why the connection is unusable, once it is. */
  lost: Error | undefined;
  listener: WireListener | undefined;
  /** How long the latest quick command took. */
  roundTripMs = 0;

  readonly #inFlight: Command[] = [];
  #first: Command | undefined;
  #last: Command | undefined;
  #depth = 1;
  #pumping = false;
  /** When the oldest command in flight was sent, if it is a quick one. */
  #timedSince: number | undefined;
  /** The escaping flag as last confirmed. */
  #escaping = 0;

  constructor(private readonly connection: Connection) {
    const { queryFormat } = connection.config;
    if (queryFormat) {
      connection.config.queryFormat = (...args) =>
        args[1] === OWN_SQL ? args[0] : queryFormat.apply(connection, args);
    }
    connection.on('error', (error: Error) => this.destroy(error));
    connection.on('end', () => this.destroy(closedByServer()));
  }

  get status(): number {
    return serverStatusOf(this.connection);
  }

  get pipelines(): boolean {
    return this.#depth > 1;
  }

  get backslashEscapes(): boolean {
    return this.#escaping === 0;
  }

  get inFlight(): readonly Command[] {
    return this.#inFlight;
  }

  startPipelining(): void {
    if (enablePipelining(this.connection)) this.#depth = PIPELINE_DEPTH;
  }

  /** The time at which an answer is overdue: `serverMs` from now, and what this link needs for `roundTrips`. */
  dueAt(serverMs: number, roundTrips: number): number {
    return performance.now() + serverMs + roundTrips * this.roundTripMs;
  }

  /** Drops the connection at `dueAt`, unless the result is cancelled first. */
  dropAt(dueAt: number): Deadline {
    const silent = (): Error => Object.assign(new Error('The server did not answer in time.'), { code: 'ETIMEDOUT' });
    return new Deadline(dueAt, () => this.destroy(silent()));
  }

  push(command: Command): Command {
    if (this.lost) command.reply?.(this.lost, command);
    else {
      if (this.#last) this.#last.next = command;
      else this.#first = command;
      this.#last = command;
      this.#pump();
    }
    return command;
  }

  /** Pushes a command of the library's own. Unless it blocks, it shares a packet with whatever follows in this tick. */
  send(sql: Command['sql'], order: number, reply?: Reply, via: Command['via'] = 'query'): Command {
    if (this.pipelines && !this.lost && !(order & Order.Blocks)) gatherPacket(this.connection);
    return this.push(new Command(via, sql, order, reply, OWN_SQL));
  }

  /** Stops the streams that are open or queued from holding up whoever is next. */
  hurry(): void {
    this.#inFlight.at(-1)?.stream?.hurry();
    for (let command = this.#first; command; command = command.next) command.stream?.hurry();
  }

  /** Fails every command with `reason`. Queued ones are never sent, and the replies to sent ones are ignored. */
  abandon(reason: Error): void {
    const commands = this.#inFlight.filter((command) => command.state === 'sent');
    for (const command of commands) command.state = 'cut';
    while (this.#first) commands.push(this.#shift(this.#first));
    for (const command of commands) command.reply?.(reason, command);
  }

  /** Drops the socket. The server does not notice that while it runs a statement. */
  destroy(reason: Error): void {
    if (this.lost) return;
    this.lost = reason;
    this.connection.destroy();
    socketOf(this.connection).destroy();
    this.listener?.lost(reason, this.#inFlight.length > 0);
    this.abandon(reason);
  }

  /** Says goodbye if it can, which keeps the server from logging an aborted connection. Never waits for the server. */
  close(): void {
    if (!this.lost && this.#inFlight.length === 0) this.connection.end(() => undefined);
    this.destroy(new Error('The connection was closed.'));
  }

  #shift(first: Command): Command {
    this.#first = first.next;
    if (!this.#first) this.#last = undefined;
    first.next = undefined;
    return first;
  }

  #pump(): void {
    // A command that fails in the driver is answered at once, from inside this loop.
    if (this.#pumping) return;
    this.#pumping = true;
    for (let command = this.#first; command && this.#mayGo(command); command = this.#first) {
      const escapingIsSure = (this.status & Status.NoBackslashEscapes) === this.#escaping || command.via === 'reset';
      if (escapingIsSure) this.#transmit(this.#shift(command));
      else if (this.#inFlight.length === 0) this.#transmit(this.#confirmEscaping());
      else break;
    }
    this.#pumping = false;
    if (this.#first) this.#inFlight.at(-1)?.stream?.hurry();
  }

  #mayGo(command: Command): boolean {
    const ahead = this.#inFlight.at(-1);
    if (!ahead) return true;
    return this.#inFlight.length < this.#depth && !(ahead.order & Order.Blocks) && !(command.order & Order.Waits);
  }

  /**
   * mysql2 escapes values by a status flag, and a stored function that sets sql_mode leaves that flag wrong when it
   * returns. Wrong escaping is SQL injection, so a changed flag is believed only after the server has recomputed it.
   */
  #confirmEscaping(): Command {
    const reply: Reply = (error) => {
      if (error) this.destroy(error);
      else this.#escaping = this.status & Status.NoBackslashEscapes;
    };
    return new Command('query', 'SET sql_mode = @@sql_mode', Order.Alone | Order.SetsUp, reply, OWN_SQL);
  }

  #transmit(command: Command): void {
    const { connection } = this;
    const { via, values, options, comment } = command;
    if (this.#inFlight.push(command) === 1) {
      // Only a command in flight keeps the process alive.
      socketOf(connection).ref?.();
      this.#timedSince = command.order & Order.SetsUp ? performance.now() : undefined;
    }
    command.state = 'sent';
    const answer = (error?: Error | null, result?: unknown, fields?: FieldPacket[]): void =>
      this.#answered(command, error ?? undefined, result, fields);
    try {
      if (via === 'ping' || via === 'reset') return connection[via](answer);
      const sql = comment + (typeof command.sql === 'string' ? command.sql : command.sql());
      const all = (options || typeof via === 'object') && (Object.assign({}, options, { sql, values }) as QueryOptions);
      const sent =
        typeof via === 'object'
          ? this.#stream(all as QueryOptions, via, answer)
          : all
            ? connection[via as 'query'](all, answer)
            : connection[via as 'query'](sql, values as never, answer);
      // A result set's flags are kept only on the connection, where the next reply may overwrite them before `answer`.
      if (values !== OWN_SQL) sent.on('end', () => (command.status = this.status));
    } catch (error) {
      answer(error as Error);
    }
  }

  #stream(options: QueryOptions, rows: RowStream, answer: (error?: Error) => void): NodeJS.EventEmitter {
    const { connection } = this;
    const socket = socketOf(connection);
    let failure: Error | undefined;
    rows.attach({
      bytesRead: () => socket.bytesRead ?? 0,
      pause: () => connection.pause(),
      resume: () => connection.resume(),
    });
    return connection
      .query(options)
      .on('fields', (fields: unknown) => rows.emit('fields', fields))
      .on('result', (row: unknown) => rows.receive(row))
      .on('error', (error: Error) => (failure = error))
      .on('end', () => {
        rows.detach();
        // mysql2 reports the successes ahead of this one a tick late.
        process.nextTick(answer, failure);
      });
  }

  #answered(command: Command, error: Error | undefined, result: unknown, fields: FieldPacket[] | undefined): void {
    if (this.lost) return;
    const fatal = error && isConnectionLost(error) ? error : undefined;
    if (fatal && !wasNotRun(fatal)) return this.destroy(fatal);
    const index = this.#inFlight.indexOf(command);
    if (index === 0) this.#inFlight.shift();
    else if (index > 0) this.#inFlight.splice(index, 1);
    if (this.#timedSince) this.roundTripMs = Math.min(LONGEST_ROUND_TRIP_MS, performance.now() - this.#timedSince);
    this.#timedSince = undefined;
    command.status = error ? undefined : (command.status ?? (result as ResultSetHeader)?.serverStatus ?? this.status);

    const awaited = command.state === 'sent';
    if (awaited) command.state = 'answered';
    if (fatal) this.destroy(fatal);
    else this.listener?.answered(command, error, result);
    // Before the next command goes: this reply may end the transaction and abandon the rest.
    if (awaited) command.reply?.(error, command, result, fields);
    if (this.lost) return;
    this.#pump();
    if (this.#inFlight.length === 0) socketOf(this.connection).unref?.();
  }
}

/** As mysql2 words it, a moment later. */
function closedByServer(): Error {
  const error = new Error('Connection lost: The server closed the connection.');
  return Object.assign(error, { code: 'PROTOCOL_CONNECTION_LOST', fatal: true });
}
