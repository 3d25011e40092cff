import {
  EventType,
  MikroORM,
  MySqlDriver,
  RequestContext,
  type Configuration,
  type DriverException,
  type EntityManager,
  type Options,
} from '@mikro-orm/mysql';
import type { Dialect } from 'kysely';
import type { PoolOptions } from 'mysql2';
import { TxboundError, type Database } from 'txbound';
import { currentContext, type Context } from 'txbound/adapter';
import { dialectOn } from '../kysely/dialect.js';
import { announceLater } from '../late-hooks.js';
import { adoptConnectionOptions, checkPoolOption, checkPoolOptions, databaseOptions } from '../mysql2/pool-options.js';
import { Sender } from '../mysql2/sender.js';
import { methods, requireParts } from '../private-parts.js';
import { Forks } from './forks.js';

interface Broadcaster {
  dispatchEvent(event: EventType, transaction: object): Promise<void>;
}

type End = (transaction: object, broadcaster: Broadcaster | undefined, ...rest: unknown[]) => Promise<void>;

interface Connection {
  mapOptions(overrides: unknown): PoolOptions;
  createKyselyDialect(overrides: unknown): Promise<Dialect>;
  transactional(callback: unknown, options?: unknown): Promise<unknown>;
  begin(options?: { ctx?: unknown }): Promise<object>;
  commit: End;
  rollback: End;
}

const POOL_OPTIONS = { max: 'poolSize', min: 'minIdle', idleTimeoutMillis: 'idleTimeoutMs' } as const;

/** An initialized MikroORM on `db`. Closing it leaves `db` open. */
export async function createMikroOrm(db: Database, options: Options): Promise<MikroORM> {
  const sender = new Sender(db, 'MikroORM', 'createMikroOrm');
  const { driver = MySqlDriver, driverOptions = {}, replicas, pool, context, ...rest } = options;
  if (driver !== MySqlDriver) throw sender.invalid('"driver" must be MySqlDriver, for MariaDB too, or left out');
  if (replicas?.length) throw sender.invalid('"replicas" are not supported. Make a database and an instance for them');
  if (Object.getPrototypeOf(driverOptions) !== Object.prototype) {
    throw sender.invalid('"driverOptions" may hold only options of mysql2, since the connections are the database\'s');
  }
  checkPoolOptions(sender, pool, POOL_OPTIONS);
  for (const hook of ['onCreateConnection', 'onReserveConnection'] as const) {
    checkPoolOption(sender, hook, options[hook], 'sessionVariables');
  }

  const inRequest = context ?? ((name: string) => RequestContext.getEntityManager(name));
  const forks: Forks = new Forks((name) => (inRequest(name) as EntityManager | undefined) ?? orm.em);
  class Driver extends MySqlDriver {
    constructor(config: Configuration) {
      super(config);
      govern(this.connection as unknown as Connection, sender, forks);
    }

    /** MikroORM would copy the error into one of its own, and leave no way back to it. */
    override convertException(error: Error): DriverException {
      return error instanceof TxboundError ? error : super.convertException(error);
    }
  }

  const { host, port, user, database: dbName } = databaseOptions(sender);
  const orm: MikroORM = await MikroORM.init({
    ...(options.clientUrl ? {} : { host, port, user, dbName }),
    ...rest,
    driver: Driver,
    driverOptions,
    context: (name) => forks.current(name) ?? inRequest(name),
  });
  adoptConnectionOptions(sender, (orm.em.getConnection() as unknown as Connection).mapOptions(driverOptions));
  return orm;
}

function govern(connection: Connection, sender: Sender, forks: Forks): void {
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
      return sender.attachment.around(undefined, transactional).run(() => {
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
