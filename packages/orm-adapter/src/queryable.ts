import { EventEmitter } from 'node:events';
import { escapeId } from 'mysql2';
import { TxboundError } from 'txbound';
import { RowStream } from 'txbound/adapter';
import { QueryEvents } from './query-events.js';
import type { Call, Result } from './sender.js';

export type Callback = (error: Error | null, rows?: unknown, fields?: Result[1]) => void;
export type Run = (call: Call) => Promise<Result>;

/** What mysql2's pools and connections have in common, in either style. */
class Client extends EventEmitter {
  escapeId(name: string): string {
    return escapeId(name);
  }
}

/** The parts of mysql2's types that cannot be honoured, and what to do instead. */
const UNSUPPORTED = {
  'escape format': 'Pass values beside the SQL: how to escape them depends on the session that runs it',
  'prepare unprepare': 'execute() prepares statements and caches them',
  changeUser: 'Call createDatabase() once for each account',
  reset: 'A connection whose session has changed is reset when it is released',
  'pause resume': 'Use query().stream(), which has back-pressure',
};

for (const [methods, advice] of Object.entries(UNSUPPORTED)) {
  for (const method of methods.split(' ')) {
    const value = (): never => {
      throw new TxboundError('INVALID_CONFIG', `mysql2Pool() does not support ${method}(). ${advice}.`);
    };
    Object.defineProperty(Client.prototype, method, { value, writable: true, configurable: true });
  }
}

export class CallbackClient extends Client {
  protected readonly run: Run;

  constructor(run: Run) {
    super();
    this.run = run;
  }

  query(sql: Call['sql'], values?: unknown, callback?: Callback): QueryEvents | void {
    if (typeof values === 'function') return this.query(sql, undefined, values as Callback);
    if (callback) return answer(this.run({ via: 'query', sql, values }), callback);
    const rows = this.newRows();
    return new QueryEvents(rows, this.run({ via: rows, sql, values }));
  }

  execute(sql: Call['sql'], values?: unknown, callback?: Callback): void {
    if (typeof values === 'function') return this.execute(sql, undefined, values as Callback);
    answer(this.run({ via: 'execute', sql, values }), callback);
  }

  protected newRows(): RowStream {
    return new RowStream(undefined);
  }
}

export class PromiseClient extends Client {
  protected readonly run: Run;

  constructor(run: Run) {
    super();
    this.run = run;
  }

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
export function answer(result: Promise<Result>, callback: Callback | undefined): void {
  if (callback) void result.then(([rows, fields]) => callback(null, rows, fields), callback);
}
