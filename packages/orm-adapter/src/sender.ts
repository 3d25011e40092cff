import type { FieldPacket, QueryOptions, QueryValues } from 'mysql2';
import type { Database } from 'txbound';
import {
  internalsOf,
  invalid,
  runIn,
  Statement,
  submit,
  type DatabaseInternals,
  type Frame,
  type RowStream,
} from '../../core/dist/internal.js';

/** One call of `query` or `execute`. */
export interface Call {
  readonly via: 'query' | 'execute' | RowStream;
  readonly sql: string | QueryOptions;
  readonly values: unknown;
}

export type Result = [rows: unknown, fields: FieldPacket[] | undefined];

/** Gives one library's statements to one database, each in the frame that it belongs to. */
export class Sender {
  readonly lending: DatabaseInternals['lending'];
  /** What the library's connections and transactions are called in tags, spans and errors. */
  readonly name: string;
  /** Adds what the library's own pool would have had as options. */
  adapt: ((call: Call) => Call) | undefined;

  readonly #db: Database;
  readonly #internals: DatabaseInternals;

  /** `caller` is the function that the application called. */
  constructor(db: Database, name: string, caller: string) {
    const internals = internalsOf(db);
    if (!internals) throw invalid(caller, 'expected the result of createDatabase()');
    this.#db = db;
    this.#internals = internals;
    this.lending = internals.lending;
    this.name = name;
  }

  send(frame: Frame, call: Call): Promise<Result> {
    const { via, sql, values } = this.adapt ? this.adapt(call) : call;
    return runIn(frame, () => {
      if (typeof via === 'string') return this.#db[via as 'query'](sql, values as QueryValues);
      return answered((reply) => this.#internals.stream(via, sql, values, reply));
    });
  }

  /** Sends the adapter's own SQL into the transaction of `frame`, which would refuse it from anyone else. */
  sendOwn(frame: Frame, sql: string): Promise<Result> {
    return answered((reply) => {
      const job = { statement: Statement.own(sql), via: 'query', options: { sql }, reply } as const;
      runIn(frame, () => submit(this.lending, job, undefined, this.sendOwn));
    });
  }
}

function answered(start: (reply: (error: Error | undefined) => void) => unknown): Promise<Result> {
  return new Promise((resolve, reject) => start((error) => (error ? reject(error) : resolve([undefined, undefined]))));
}
