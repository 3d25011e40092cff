import { createRequire } from 'node:module';
import type { Transform } from 'node:stream';

interface Transactor {
  commit: (value?: unknown) => Promise<unknown>;
  /** The only place where Knex reports a failed COMMIT. */
  readonly executionPromise: Promise<unknown>;
}

type Container = (trx: Transactor) => unknown;

type Dialect = new (config: object) => {
  transaction(container: Container, ...rest: unknown[]): unknown;
  _stream(connection: unknown, query: unknown, rows: Transform, options: unknown): Promise<unknown>;
};

/** Knex's mysql2 dialect, less two ways to lose an error. Both are rare on its own pool, which ends no transaction. */
export function knexDialect(): Dialect {
  // Out of a bundler's sight, since users of the other libraries have no Knex.
  const Mysql2 = createRequire(__filename)('knex/lib/dialects/mysql2') as Dialect;
  return class extends Mysql2 {
    override transaction(container: Container, ...rest: unknown[]): unknown {
      return super.transaction((trx) => container(withHonestCommit(trx)), ...rest);
    }

    /** Knex only emits a stream's error, so a reader that comes later would wait for ever. */
    override _stream(connection: unknown, query: unknown, rows: Transform, options: unknown): Promise<unknown> {
      return super._stream(connection, query, rows, options).catch((error: Error) => {
        // Those who listen have heard.
        rows.removeAllListeners('error');
        rows.on('error', () => undefined).destroy(error);
        throw error;
      });
    }
  };
}

/** Knex's own `commit()` resolves whatever the outcome. */
function withHonestCommit(trx: Transactor): Transactor {
  const { commit } = trx;
  trx.commit = (value) => {
    const committed = commit(value).then((result) => trx.executionPromise.then(() => result));
    // A callback need not await it: the transaction's own promise rejects too.
    committed.catch(() => undefined);
    return committed;
  };
  return trx;
}
