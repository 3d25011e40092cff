import type { Transform } from 'node:stream';
import * as mysql2 from 'mysql2';
import { currentContext, setMethod, type Context } from 'txbound/adapter';
import { Connection } from '../mysql2/connection.js';
import { PlainHandle } from '../mysql2/handle.js';
import { connectSparingly } from '../mysql2/pool.js';
import type { Sender } from '../mysql2/sender.js';
import { methods, requireParts } from '../private-parts.js';

interface Transactor {
  commit: (value?: unknown) => Promise<unknown>;
  /** The only place where Knex reports a failed COMMIT. */
  readonly executionPromise: Promise<unknown>;
}

type Container = (trx: Transactor) => unknown;
/** `__knex__disposed` is set after a timeout. */
type Marked = Connection & { __knexUid?: string; __knex__disposed?: unknown };

interface Transaction {
  /** Takes the connection, runs the callback and ends the transaction. */
  _evaluateContainer(...args: unknown[]): Promise<unknown>;
}

interface Runner {
  connection: Marked | undefined;
  run(): Promise<unknown>;
}

interface Client {
  pool: object | undefined;
  readonly transacting?: boolean;
  checkVersion?(connection: unknown): Promise<unknown>;
  runner(builder: object): Runner;
  transaction(container: Container, ...rest: unknown[]): Transaction;
  _stream(connection: unknown, query: unknown, rows: Transform, options: unknown): Promise<unknown>;
}

/* eslint-disable @typescript-eslint/no-require-imports -- these files have no types */
const Mysql2Client = require('knex/lib/dialects/mysql2') as new (config: object) => Client;
const KnexTransaction = require('knex/lib/execution/transaction') as { prototype: object };
const SchemaBuilder = require('knex/lib/schema/builder') as new () => object;
/* eslint-enable @typescript-eslint/no-require-imports */

/** Serves one query. Knex never releases it, so a timeout stops its statement at once. */
class QueryConnection extends Connection {
  set __knex__disposed(_timeout: unknown) {
    this.handle.cancel();
  }
}

/** Knex's mysql2 dialect, with the connections of `sender` in place of its pool. */
export function knexDialect(sender: Sender): new (config: object) => Client {
  requireParts('txbound/knex', 'Knex 2.5 to 3.3', {
    ...methods(Mysql2Client.prototype, 'initializePool', '_driver', 'runner', 'transaction', 'cancelQuery', '_stream'),
    ...methods(KnexTransaction.prototype, '_evaluateContainer'),
  });
  let lastId = 0;
  const marked = (connection: Marked): Marked => {
    connection.__knexUid = `txbound${++lastId}`;
    return connection;
  };

  return class extends Mysql2Client {
    _driver(): object {
      return mysql2;
    }

    initializePool(): void {
      const acquire = async (): Promise<Marked> => {
        const connection = await connectSparingly(sender, acquire);
        // Knex 3.3 writes some DDL by the server's version. It asks once.
        await this.checkVersion?.(connection);
        return marked(connection);
      };
      this.pool ??= {
        acquire: () => ({ promise: acquire() }),
        release(connection: Marked): boolean {
          if (connection.__knex__disposed) connection.destroy();
          else connection.release();
          return true;
        },
        async destroy() {},
        // Health checks read these.
        numUsed: () => sender.db.snapshot().pool.held,
        numFree: () => sender.db.snapshot().pool.idle,
        numPendingAcquires: () => sender.db.snapshot().pool.waiting,
        numPendingCreates: () => sender.db.snapshot().pool.preparing,
      };
    }

    /** Only a schema builder runs several statements, which may need one session. A stream takes one as usual. */
    override runner(builder: object): Runner {
      const runner = super.runner(builder);
      if (this.transacting || !this.pool || builder instanceof SchemaBuilder) return runner;
      const { run } = runner;
      setMethod(runner, 'run', () => {
        runner.connection ??= marked(new QueryConnection(sender, new PlainHandle(sender)));
        return run.call(runner);
      });
      return runner;
    }

    async cancelQuery(connection: Connection): Promise<void> {
      connection.handle.cancel();
    }

    override transaction(container: Container, ...rest: unknown[]): Transaction {
      const watched: Container = (trx) => {
        const result = container(trx);
        if (typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then === 'function') return result;
        // Other code may end it, as when Knex was given no callback, or after Objection's `transaction.start`.
        const context = currentContext();
        sender.attachment.leaveOpen(context);
        return makeCommitHonest(trx, isResolver(container) ? undefined : context);
      };
      const transaction = super.transaction(watched, ...rest);
      // As a nested scope, one that has no callback would hold up its siblings.
      if (currentContext().joins && isResolver(container)) return transaction;
      const call = sender.attachment.around(container, this.transaction);
      // Knex calls it a moment later, after the transaction's earlier siblings.
      const evaluate = transaction._evaluateContainer;
      setMethod(transaction, '_evaluateContainer', (...args) => call.run(() => evaluate.apply(transaction, args)));
      return transaction;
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

/** Given no callback, Knex passes a promise's `resolve` in its place. */
function isResolver(container: Container): boolean {
  return container.name === '' && String(container).includes('[native code]');
}

/** Knex's own `commit()` resolves whatever the outcome. That suits only code in `callback`, whose caller will hear. */
function makeCommitHonest(trx: Transactor, callback: Context | undefined): void {
  const { commit } = trx;
  setMethod(trx, 'commit', (value) => {
    if (currentContext().key === callback?.key) return commit(value);
    const committed = commit(value).then((result) => trx.executionPromise.then(() => result));
    // Code that does not await it may be watching `executionPromise`.
    committed.catch(() => undefined);
    return committed;
  });
}
