import type { CompiledQuery, DatabaseConnection, Dialect, Driver, QueryResult } from 'kysely';
import type { ResultSetHeader } from 'mysql2';
import { RowStream } from 'txbound/adapter';
import { PlainHandle, type Handle } from '../mysql2/handle.js';
import type { Result, Sender } from '../mysql2/sender.js';
import { SessionHandle } from '../mysql2/session-handle.js';

/** Kysely takes a connection for each query, so one holds nothing until it is asked for more. */
export class KyselyConnection implements DatabaseConnection {
  handle: Handle;
  readonly #sender: Sender;

  constructor(sender: Sender) {
    this.#sender = sender;
    this.handle = new PlainHandle(sender);
  }

  /** For `connection()`. */
  async keepSession(): Promise<void> {
    if (this.handle instanceof PlainHandle) this.handle = await SessionHandle.take(this.#sender, this.keepSession);
  }

  allowTransaction(): void {
    if (this.handle instanceof PlainHandle) this.handle = new SessionHandle(this.#sender);
  }

  executeQuery<R>({ sql, parameters }: CompiledQuery): Promise<QueryResult<R>> {
    return this.handle.run({ via: 'query', sql, values: parameters }).then(resultOf<R>);
  }

  async *streamQuery<R>({ sql, parameters }: CompiledQuery): AsyncIterableIterator<QueryResult<R>> {
    const rows = new RowStream(undefined);
    this.handle.run({ via: rows, sql, values: parameters }).then(() => rows.finish(), rows.finish.bind(rows));
    for await (const row of rows) yield { rows: [row as R] };
  }

  async cancelQuery(): Promise<void> {
    this.handle.cancel();
  }

  async killSession(): Promise<void> {
    this.handle.cancel();
  }
}

function resultOf<R>([result]: Result): QueryResult<R> {
  if (Array.isArray(result)) return { rows: result as R[] };
  const { insertId, affectedRows, changedRows } = result as ResultSetHeader;
  return {
    insertId: Number(insertId) === 0 ? undefined : BigInt(insertId),
    numAffectedRows: BigInt(affectedRows),
    numChangedRows: BigInt(changedRows),
    rows: [],
  };
}

/** `mysql`, which is Kysely's own MySQL dialect, with the connections of `sender`. Its pool is never used. */
export function dialectOn(sender: Sender, mysql: Dialect): Dialect {
  const own = mysql.createDriver();
  const driver: Driver = {
    async init() {},
    async destroy() {},
    acquireConnection: async () => new KyselyConnection(sender),
    releaseConnection: async (connection) => (connection as KyselyConnection).handle.release(),
    beginTransaction(connection, settings) {
      (connection as KyselyConnection).allowTransaction();
      return own.beginTransaction(connection, settings);
    },
    commitTransaction: own.commitTransaction.bind(own),
    rollbackTransaction: own.rollbackTransaction.bind(own),
    savepoint: own.savepoint?.bind(own),
    rollbackToSavepoint: own.rollbackToSavepoint?.bind(own),
    releaseSavepoint: own.releaseSavepoint?.bind(own),
  };
  return {
    createDriver: () => driver,
    createAdapter: () => mysql.createAdapter(),
    createQueryCompiler: () => mysql.createQueryCompiler(),
    createIntrospector: (kysely) => mysql.createIntrospector(kysely),
  };
}
