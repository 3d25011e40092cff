import type { Transform } from 'node:stream';
import { check } from 'txbound/adapter';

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
  return class extends loadMysql2Dialect() {
    override transaction(container: Container, ...rest: unknown[]): unknown {
      // Given no callback, Knex passes a promise's `resolve`, and only `commit()` is left to bring the outcome.
      const byHand = container.name === '' && String(container).includes('[native code]');
      return super.transaction(byHand ? (trx) => container(withHonestCommit(trx)) : container, ...rest);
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

/** Bundlers take a `require` in a `try` for optional, which it is for users of the other libraries. */
function loadMysql2Dialect(): Dialect {
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- an import would load Knex for everyone
    return require('knex/lib/dialects/mysql2') as Dialect;
  } catch (error) {
    throw check.invalid('knexConfig', `Knex could not be loaded: ${String(error).split('\n')[0]}`);
  }
}

/** Knex's own `commit()` resolves whatever the outcome. */
function withHonestCommit(trx: Transactor): Transactor {
  const { commit } = trx;
  trx.commit = (value) => {
    const committed = commit(value).then((result) => trx.executionPromise.then(() => result));
    // Code that does not await it may be watching `executionPromise`.
    committed.catch(() => undefined);
    return committed;
  };
  return trx;
}
