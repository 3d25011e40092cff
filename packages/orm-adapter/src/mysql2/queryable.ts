import { EventEmitter } from 'node:events';
import { escapeId } from 'mysql2';
import { TxboundError } from 'txbound';
import { RowStream } from 'txbound/adapter';
import { formatSql } from './pool-options.js';
import { QueryEvents } from './query-events.js';
import type { Call, Result, Sender } from './sender.js';

export type Callback = (error: Error | null, rows?: unknown, fields?: Result[1]) => void;

/** What mysql2's pools and connections have in common, in either style. */
abstract class Client extends EventEmitter {
  readonly #sender: Sender;

  constructor(sender: Sender) {
    super();
    this.#sender = sender;
  }

  escapeId(name: string): string {
    return escapeId(name);
  }

  escape(value: unknown): string {
    return this.format('?', [value]);
  }

  format(sql: string, values?: unknown): string {
    return formatSql(this.#sender, sql, values);
  }

  protected get sender(): Sender {
    return this.#sender;
  }

  protected abstract run(call: Call): Promise<Result>;
}

/** The parts of mysql2's types that cannot be honoured, and what to do instead. */
const UNSUPPORTED = {
  changeUser: 'Call createDatabase() once for each account',
  reset: 'A connection whose session has changed is reset when it is released',
};

for (const [method, advice] of Object.entries(UNSUPPORTED)) {
  const value = (): never => {
    throw new TxboundError('INVALID_CONFIG', `mysql2Pool() does not support ${method}(). ${advice}.`);
  };
  Object.defineProperty(Client.prototype, method, { value, writable: true, configurable: true });
}

export abstract class CallbackClient extends Client {
  /** With a callback, the emitter stays silent, as mysql2's does. */
  query(sql: Call['sql'], values?: unknown, callback?: Callback): EventEmitter {
    if (typeof values === 'function') return this.query(sql, undefined, values as Callback);
    if (callback) return answer(this.run({ via: 'query', sql, values }), callback);
    const rows = this.newRows();
    return new QueryEvents(rows, this.run({ via: rows, sql, values }));
  }

  execute(sql: Call['sql'], values?: unknown, callback?: Callback): EventEmitter {
    if (typeof values === 'function') return this.execute(sql, undefined, values as Callback);
    return answer(this.run({ via: 'execute', sql, values }), callback);
  }

  protected newRows(): RowStream {
    return new RowStream(undefined);
  }
}

export abstract class PromiseClient extends Client {
  query(sql: Call['sql'], values?: unknown): Promise<Result> {
    return this.run({ via: 'query', sql, values });
  }

  execute(sql: Call['sql'], values?: unknown): Promise<Result> {
    return this.run({ via: 'execute', sql, values });
  }

  async ping(): Promise<void> {
    await this.query('SELECT 1');
  }
}

/**
 * Unlike mysql2, this calls back in the caller's context, so that a query in the callback joins the same transaction.
 * With no callback, a failure is an unhandled rejection.
 */
export function answer(result: Promise<Result>, callback: Callback | undefined): EventEmitter {
  if (callback) void result.then(([rows, fields]) => callback(null, rows, fields), callback);
  return new EventEmitter();
}
