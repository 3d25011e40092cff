import type { FieldPacket, QueryOptions } from 'mysql2';
import { performance } from '../clock.js';
import { Deadline } from '../deadline.js';
import { isFromServer, TxboundError } from '../errors.js';
import type { Span } from '../observe/spans.js';
import { Effect } from './effects.js';
import type { RowStream } from './row-stream.js';
import { isConnectionLost } from './server-errors.js';
import type { Statement } from './statement.js';

export const Status = { InTransaction: 0x1, Autocommit: 0x2, NoBackslashEscapes: 0x200, StateChanged: 0x4000 } as const;

/**
 * `Waits`: not sent until every earlier reply is in. `Blocks`: nothing follows until its own reply is in. `SetsUp`: the
 * library's own change to the session, so its reply is quick, and says nothing about changes that the user made.
 */
export const Order = { Pipelined: 0, Waits: 1, Blocks: 2, Alone: 3, SetsUp: 4 } as const;

/** The values of the library's own SQL, by which it gets past the user's `queryFormat`. */
export const OWN_SQL: never[] = [];

export type Reply = (error: Error | undefined, command: Command, result?: unknown, fields?: FieldPacket[]) => void;
export type Result = [rows: unknown, fields: FieldPacket[] | undefined];

/** One request to the server. The wire calls `reply` exactly once. */
export class Command {
  /** `cut`: it was sent, and `reply` got an error that is not the server's answer, so it may have run. */
  state: 'queued' | 'sent' | 'answered' | 'cut' = 'queued';
  /** The flags of the server's answer, if that was a success. It is set for a command that was cut, too. */
  status: number | undefined;
  /** Goes in front of the SQL. */
  comment = '';
  next: Command | undefined;

  /** A function gives `sql` at the moment of sending. */
  constructor(
    readonly via: 'query' | 'execute' | 'reset' | 'ping' | RowStream,
    readonly sql: string | (() => string),
    public order: number,
    public reply: Reply | undefined,
    readonly values: unknown,
    readonly options?: Partial<QueryOptions>,
  ) {}

  get stream(): RowStream | undefined {
    return typeof this.via === 'object' ? this.via : undefined;
  }
}

/** A statement of the user's. This one object carries it from the call to the reply. */
export class Query extends Command {
  readonly result: Promise<Result>;
  settled = false;
  /** Called just before `result` settles. */
  onEnd: ((error: Error | undefined) => void) | undefined;
  /** Whether a transaction reports its failure too. */
  joined = false;
  /** What must end for it to stop: its transaction, or its own client. */
  owner: { stop(reason: Error): void; expire(limitMs: number, option: string): void } | undefined;
  /** mysql2's `timeout`. Unlike an age limit, it leaves out the wait for a session. */
  timeoutMs: number | undefined;
  /** The offset that its session must be at, where that is not the database's own. */
  timeZone: string | undefined;
  startedAt = 0;
  span: Span | undefined;
  #timeout: Deadline | undefined;
  #resolve!: (result: Result | Promise<never>) => void;

  constructor(
    readonly statement: Statement,
    via: 'query' | 'execute' | RowStream,
    values: unknown,
    options?: Partial<QueryOptions>,
  ) {
    const order = statement.has(Effect.Alone) ? Order.Alone : typeof via === 'object' ? Order.Blocks : Order.Pipelined;
    super(via, statement.sql, order, undefined, values, options);
    this.result = new Promise((resolve) => (this.#resolve = resolve));
  }

  /** Call once it has a session. */
  startTimeout(): void {
    const { timeoutMs } = this;
    if (timeoutMs)
      this.#timeout ??= new Deadline(performance.now() + timeoutMs, () => this.owner?.expire(timeoutMs, 'timeout'));
  }

  stop(reason: Error): void {
    if (!this.settled) this.owner?.stop(reason);
  }

  /** Only the first call counts. */
  settle(error: Error | undefined, rows?: unknown, fields?: FieldPacket[]): void {
    if (this.settled) return;
    this.settled = true;
    this.#timeout?.cancel();
    this.onEnd?.(error);
    if (!error) return this.#resolve([rows, fields]);
    // A statement that nobody awaits need not crash the process over what its transaction's caller will hear.
    if (this.joined && (error instanceof TxboundError || isConnectionLost(error))) this.result.catch(() => undefined);
    this.#resolve(isFromServer(error) ? rejectFromCaller(error) : Promise.reject(error));
  }
}

/**
 * Gives a server's error the stack of the code that awaits it, at no cost to statements that succeed. The two pauses
 * let the statement's promise adopt this one, which is how V8 finds the async frames.
 */
async function rejectFromCaller(error: Error): Promise<never> {
  await undefined;
  await undefined;
  Error.captureStackTrace(error);
  throw error;
}
