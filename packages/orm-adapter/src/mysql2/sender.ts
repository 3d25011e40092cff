import type { FieldPacket, QueryOptions } from 'mysql2';
import type { Database } from 'txbound';
import { attach, check, type Attachment, type Context, type RowStream, type Sent } from 'txbound/adapter';

/** One call of `query` or `execute`. */
export interface Call {
  readonly via: 'query' | 'execute' | RowStream;
  readonly sql: string | QueryOptions;
  readonly values: unknown;
}

export type Result = [rows: unknown, fields: FieldPacket[] | undefined];

/** Gives one library's statements to one database, each in the context that it belongs to. */
export class Sender {
  readonly attachment: Attachment;
  /** Adds what the library's own pool would have had as options. */
  adapt: ((call: Call) => Call) | undefined;

  readonly #caller: string;

  /** `name` is what its connections and transactions are called. `caller` is the function that the application called. */
  constructor(
    readonly db: Database,
    name: string,
    caller: string,
  ) {
    this.attachment = attach(db, name, caller);
    this.#caller = caller;
  }

  send(context: Context, call: Call): Sent {
    const { via, sql, values } = this.adapt ? this.adapt(call) : call;
    return this.attachment.start(context, via, sql, values);
  }

  /** The error for a bad option. */
  invalid(problem: string): Error {
    return check.invalid(this.#caller, problem);
  }
}
