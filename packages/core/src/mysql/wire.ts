import type { Connection, FieldPacket, QueryOptions } from 'mysql2';
import { enablePipelining, inOneWrite, PIPELINE_DEPTH, serverStatusOf, socketOf } from './pipelining.js';
import type { RowStream } from './row-stream.js';
import { isConnectionLost } from './server-errors.js';

export const Status = { InTransaction: 0x1, Autocommit: 0x2, NoBackslashEscapes: 0x200, StateChanged: 0x4000 } as const;

/**
 * `Waits`: not sent until every earlier reply is in. `Blocks`: nothing follows until its own reply is in. `Patient`:
 * the reader of a stream ahead does not wait for it, so that stream keeps its back-pressure.
 */
export const Order = { Pipelined: 0, Waits: 1, Blocks: 2, Alone: 3, Patient: 4 } as const;

/** The values of the library's own SQL, by which it gets past the user's `queryFormat`. */
export const OWN_SQL: never[] = [];

export type Reply = (error: Error | undefined, result?: unknown, fields?: FieldPacket[]) => void;

/** One request to the server. `reply` is called exactly once. */
export class Command {
  /** `cut`: it was sent, and `reply` got an error that is not the server's answer, so it may have run. */
  state: 'queued' | 'sent' | 'answered' | 'cut' = 'queued';
  next: Command | undefined;

  constructor(
    readonly via: 'query' | 'execute' | 'reset' | 'ping' | RowStream,
    readonly options: QueryOptions,
    readonly order: number,
    readonly reply: Reply,
  ) {}

  hurry(): void {
    if (typeof this.via === 'object') this.via.hurry();
  }
}

/** The commands of one connection, in order, and the rules for which of them may be on the wire together. */
export class Wire {
  /** Why the connection is unusable, once it is. */
  lost: Error | undefined;
  /** `wasBusy`: the server may still be running something. */
  onLost: ((error: Error, wasBusy: boolean) => void) | undefined;

  readonly #connection: Connection;
  readonly #inFlight: Command[] = [];
  #first: Command | undefined;
  #last: Command | undefined;
  #depth = 1;
  #pumping = false;
  /** The escaping flag as last confirmed. */
  #escaping: number;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#escaping = this.status & Status.NoBackslashEscapes;
    const { queryFormat } = connection.config;
    if (queryFormat) {
      connection.config.queryFormat = (...args) =>
        args[1] === OWN_SQL ? args[0] : queryFormat.apply(connection, args);
    }
    connection.on('error', (error: Error) => this.destroy(error));
    connection.on('end', () => this.destroy(closedByServer()));
  }

  get status(): number {
    return serverStatusOf(this.#connection);
  }

  get pipelines(): boolean {
    return this.#depth > 1;
  }

  get backslashEscapes(): boolean {
    return this.#escaping === 0;
  }

  get busy(): boolean {
    return this.#inFlight.length > 0;
  }

  get waitsForReader(): boolean {
    return this.#inFlight.some(({ via }) => typeof via === 'object' && via.heldBack);
  }

  startPipelining(): void {
    if (enablePipelining(this.#connection)) this.#depth = PIPELINE_DEPTH;
  }

  push(command: Command): Command {
    if (this.lost) {
      command.reply(this.lost);
      return command;
    }
    if (this.#last) this.#last.next = command;
    else this.#first = command;
    this.#last = command;
    this.#pump();
    return command;
  }

  /** Pushes SQL of the library's own. */
  send(sql: string, order: number, reply: Reply): Command {
    return this.push(new Command('query', { sql, values: OWN_SQL }, order, reply));
  }

  /** Lets the commands that `pushAll` pushes share a packet. */
  together(pushAll: () => void): void {
    if (this.pipelines && !this.lost) inOneWrite(this.#connection, pushAll);
    else pushAll();
  }

  /** Stops the streams that are open or queued from holding up whoever is next. */
  hurry(): void {
    this.#inFlight.at(-1)?.hurry();
    for (let command = this.#first; command; command = command.next) command.hurry();
  }

  /** Fails every command with `reason`. Queued ones are never sent, and the replies to sent ones are ignored. */
  abandon(reason: Error): void {
    const commands = this.#inFlight.filter((command) => command.state === 'sent');
    for (const command of commands) command.state = 'cut';
    for (let command = this.#first; command; command = command.next) commands.push(command);
    this.#first = this.#last = undefined;
    for (const command of commands) command.reply(reason);
  }

  /** Drops the socket. The server does not notice that while it runs a statement. */
  destroy(reason: Error): void {
    if (this.lost) return;
    this.lost = reason;
    this.#connection.destroy();
    socketOf(this.#connection).destroy();
    this.onLost?.(reason, this.busy);
    this.abandon(reason);
  }

  /** Says goodbye if it can, which keeps the server from logging an aborted connection. Never waits for the server. */
  close(reason: Error): void {
    if (!this.lost && !this.busy) this.#connection.end(() => undefined);
    this.destroy(reason);
  }

  #pump(): void {
    // A command that fails in the driver is answered at once, from inside this loop.
    if (this.#pumping) return;
    this.#pumping = true;
    for (let command = this.#first; command && this.#mayGo(command); command = this.#first) {
      if ((this.status & Status.NoBackslashEscapes) !== this.#escaping && command.via !== 'reset') {
        if (this.busy) break;
        this.#transmit(this.#confirmEscaping());
      } else {
        this.#first = command.next;
        if (!this.#first) this.#last = undefined;
        command.next = undefined;
        this.#transmit(command);
      }
    }
    this.#pumping = false;
    if (this.#first && (this.#first.next || !(this.#first.order & Order.Patient))) this.#inFlight.at(-1)?.hurry();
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
    return new Command('query', { sql: 'SET sql_mode = @@sql_mode', values: OWN_SQL }, Order.Alone, (error) => {
      if (error) this.destroy(error);
      else this.#escaping = this.status & Status.NoBackslashEscapes;
    });
  }

  #transmit(command: Command): void {
    const connection = this.#connection;
    // Only a command in flight keeps the process alive.
    if (this.#inFlight.push(command) === 1) socketOf(connection).ref?.();
    command.state = 'sent';
    const answer = (error?: Error | null, result?: unknown, fields?: FieldPacket[]): void =>
      this.#answered(command, error ?? undefined, result, fields);
    const { via, options } = command;
    try {
      if (typeof via === 'object') this.#stream(options, via, answer);
      else if (via === 'ping' || via === 'reset') connection[via](answer);
      else if (isBare(options)) connection[via as 'query'](options.sql, options.values, answer);
      else connection[via as 'query'](options, answer);
    } catch (error) {
      answer(error as Error);
    }
  }

  #stream(options: QueryOptions, rows: RowStream, answer: (error?: Error) => void): void {
    const connection = this.#connection;
    const socket = socketOf(connection);
    let failure: Error | undefined;
    rows.attach({
      get bytesRead() {
        return socket.bytesRead ?? 0;
      },
      pause: () => connection.pause(),
      resume: () => connection.resume(),
    });
    connection
      .query(options)
      .on('fields', (fields: unknown) => rows.emit('fields', fields))
      .on('result', (row: unknown) => rows.receive(row))
      .on('error', (error: Error) => (failure = error))
      .on('end', () => {
        rows.detach();
        answer(failure);
      });
  }

  #answered(command: Command, error: Error | undefined, result: unknown, fields: FieldPacket[] | undefined): void {
    if (this.lost) return;
    if (error && isConnectionLost(error)) return this.destroy(error);
    const index = this.#inFlight.indexOf(command);
    if (index === 0) this.#inFlight.shift();
    else if (index > 0) this.#inFlight.splice(index, 1);
    if (command.state === 'sent') {
      command.state = 'answered';
      // Before the next command goes: this reply may end the transaction and abandon the rest.
      command.reply(error, result, fields);
    }
    if (this.lost) return;
    this.#pump();
    if (!this.busy) socketOf(this.#connection).unref?.();
  }
}

/** mysql2 takes microseconds to copy options, so a statement that has none goes as text. */
function isBare(options: QueryOptions): boolean {
  for (const key in options) {
    if (key !== 'sql' && key !== 'values' && options[key as keyof QueryOptions] !== undefined) return false;
  }
  return true;
}

/** As mysql2 words it, a moment later. */
function closedByServer(): Error {
  const error = new Error('Connection lost: The server closed the connection.');
  return Object.assign(error, { code: 'PROTOCOL_CONNECTION_LOST', fatal: true });
}
