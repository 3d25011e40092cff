import { EventType, type EntityManager, type TransactionOptions } from '@mikro-orm/mysql';
import type { Dialect } from 'kysely';
import type { PoolOptions } from 'mysql2';
import { withTransaction } from 'txbound';
import { currentContext, type Context } from 'txbound/adapter';
import { dialectOn } from '../kysely/dialect.js';
import { announceLater } from '../late-hooks.js';
import type { Sender } from '../mysql2/sender.js';
import { methods, requireParts } from '../private-parts.js';
import type { Forks } from './forks.js';

interface Broadcaster {
  dispatchEvent(event: EventType, transaction: object): Promise<void>;
}

type End = (transaction: object, broadcaster: Broadcaster | undefined, ...rest: unknown[]) => Promise<void>;

export interface Connection {
  mapOptions(overrides: unknown): PoolOptions;
  createKyselyDialect(overrides: unknown): Promise<Dialect>;
  transactional(callback: unknown, options?: { [CALLBACK]?: unknown }): Promise<unknown>;
  begin(options?: { ctx?: unknown }): Promise<object>;
  commit: End;
  rollback: End;
}

/** Carries the application's callback to the connection, which is given one of MikroORM's. */
const CALLBACK = Symbol('callback');

/** MikroORM decides what each propagation does by whether it has a transaction, and does not know of txbound's. */
export function managerClass(Base: typeof EntityManager): typeof EntityManager {
  class Manager extends Base {
    override transactional<T>(callback: (em: this) => T | Promise<T>, given?: TransactionOptions): Promise<T> {
      const options = { ...given, [CALLBACK]: callback };
      const run = (): Promise<T> => super.transactional(callback, options);
      if (!currentContext().scope) return run();
      const propagation = `${options.propagation}`;
      if (propagation === 'requires_new' || propagation === 'not_supported') {
        return withTransaction(run, { propagation: 'not-supported' });
      }
      if (propagation === 'never') return withTransaction(run, { propagation, name: 'em.transactional' });
      if (propagation === 'mandatory') options.propagation = 'required';
      return run();
    }
  }
  return Manager as typeof EntityManager;
}

export function governConnection(connection: Connection, sender: Sender, forks: Forks): void {
  const parts = methods(
    connection,
    'mapOptions',
    'createKyselyDialect',
    'transactional',
    'begin',
    'commit',
    'rollback',
  );
  requireParts('createMikroOrm', 'MikroORM 7', parts);
  const own = Object.getPrototypeOf(connection) as Connection;
  const joinedIn = new WeakMap<object, Context>();

  const withLateEvents =
    (end: End): End =>
    (transaction, broadcaster, ...rest) => {
      const context = joinedIn.get(transaction);
      if (!context || !broadcaster) return end.call(connection, transaction, broadcaster, ...rest);
      const { afterTransactionCommit, afterTransactionRollback } = EventType;
      const dispatchEvent: Broadcaster['dispatchEvent'] = async (event) => {
        if (event !== afterTransactionCommit && event !== afterTransactionRollback)
          return broadcaster.dispatchEvent(event, transaction);
        await announceLater(context, event === afterTransactionCommit ? 'committed' : 'rolled back', (fate) =>
          broadcaster.dispatchEvent(
            fate === 'committed' ? afterTransactionCommit : afterTransactionRollback,
            transaction,
          ),
        );
      };
      return end.call(connection, transaction, { dispatchEvent }, ...rest);
    };

  Object.assign(connection, {
    createKyselyDialect: async (overrides) =>
      dialectOn(sender, await own.createKyselyDialect.call(connection, overrides)),
    transactional: function transactional(callback, options) {
      return sender.attachment.around(options?.[CALLBACK], transactional).run(() => {
        forks.shareWithParent();
        return own.transactional.call(connection, callback, options);
      });
    },
    async begin(options) {
      const context = currentContext();
      const transaction = await own.begin.call(connection, options);
      if (context.scope && !options?.ctx) joinedIn.set(transaction, context);
      return transaction;
    },
    commit: withLateEvents(own.commit),
    rollback: withLateEvents(own.rollback),
  } satisfies Partial<Connection>);
}
