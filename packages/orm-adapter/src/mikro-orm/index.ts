import {
  EntityManager,
  MikroORM,
  MySqlDriver,
  RequestContext,
  type Configuration,
  type DriverException,
  type Options,
} from '@mikro-orm/mysql';
import { TxboundError, type Database } from 'txbound';
import { onEachScope } from 'txbound/adapter';
import { adoptConnectionOptions, checkPoolOption, checkPoolOptions, databaseOptions } from '../mysql2/pool-options.js';
import { Sender } from '../mysql2/sender.js';
import { Forks } from './forks.js';
import { governConnection, managerClass, type Connection } from './govern.js';

/** The methods of `orm.schema` that set session variables for their other statements. */
const CHANGES_SCHEMA = ['create', 'update', 'drop', 'clear', 'refresh', 'execute'] as const;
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
  const forks: Forks = new Forks(() => (inRequest(orm.em.name) as EntityManager | undefined) ?? orm.em);
  class Driver extends MySqlDriver {
    constructor(config: Configuration) {
      super(config);
      governConnection(this.connection as unknown as Connection, sender, forks);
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
    entityManager: managerClass((options.entityManager ?? EntityManager) as typeof EntityManager),
    context: (name) => forks.current() ?? inRequest(name),
  });
  adoptConnectionOptions(sender, (orm.em.getConnection() as unknown as Connection).mapOptions(driverOptions));
  onOneSession(orm.schema, db);
  const stopForking = onEachScope(() => forks.enterScope());
  const close = orm.close.bind(orm);
  orm.close = (force) => close(force).finally(stopForking);
  return orm;
}

function onOneSession(schema: MikroORM['schema'], db: Database): void {
  for (const name of CHANGES_SCHEMA) {
    const own = schema[name].bind(schema) as (...args: unknown[]) => Promise<void>;
    schema[name] = (...args: unknown[]) =>
      db.withConnection(() => own(...args), { name: `MikroORM schema.${name}`, maxAgeMs: Infinity });
  }
}
