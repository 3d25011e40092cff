import { Sequelize, type Options } from 'sequelize';
import type { Database } from 'txbound';
import { checkPoolOptions, databaseOptions } from '../mysql2/pool-options.js';
import { Sender } from '../mysql2/sender.js';
import { processWide } from '../process-wide.js';
import { govern } from './govern.js';

/** The options of Sequelize's own pool, and those of `createDatabase` that replace them. */
const POOL_OPTIONS = { max: 'poolSize', min: 'minIdle', acquire: 'acquireTimeoutMs', idle: 'idleTimeoutMs' } as const;

/** The key of a `dialectModule`'s method that takes over the instance which was given it. `txbound/nest` looks for it. */
const ADOPT = Symbol.for('txbound.driver');

type Adopting = Sequelize & { options: { dialectModule?: { [ADOPT]?(sequelize: Sequelize): void } } };

const adopted = processWide('adopted', new WeakSet<Sequelize>());

/** An instance with other options is not touched. */
function adopt(sequelize: Sequelize): Sequelize {
  if (!adopted.has(sequelize)) (sequelize as Adopting).options.dialectModule?.[ADOPT]?.(sequelize);
  adopted.add(sequelize);
  return sequelize;
}

// Sequelize's own way to reach an instance that other code constructs. Nobody awaits it, so an error waits for a query.
Sequelize.afterInit((sequelize) => {
  try {
    adopt(sequelize);
  } catch (error) {
    sequelize.connectionManager.getConnection = () => Promise.reject(error);
  }
});

/** A Sequelize instance on `db`. Closing it leaves `db` open. */
export function createSequelize(db: Database, options: Options = {}): Sequelize {
  return adopt(new Sequelize(configure(db, options, 'createSequelize')));
}

/** The options that `createSequelize` gives Sequelize, for `SequelizeModule` and sequelize-typescript. */
export function sequelizeOptions<Given extends Options>(db: Database, options = {} as Given): Given & Options {
  return configure(db, options, 'sequelizeOptions');
}

function configure<Given extends Options>(db: Database, options: Given, caller: string): Given & Options {
  const newSender = (): Sender => new Sender(db, 'Sequelize', caller);
  const sender = newSender();
  if ((options.dialect ?? 'mysql') !== 'mysql')
    throw sender.invalid(`"dialect" must be 'mysql', for MariaDB too, or left out`);
  if (options.replication) {
    throw sender.invalid('"replication" is not supported. Make a database and an instance for the replicas');
  }
  checkPoolOptions(sender, options.pool, POOL_OPTIONS);
  const { host, port, database } = databaseOptions(sender);
  const dialectModule = {
    [ADOPT]: (sequelize: Sequelize) => govern(sequelize, newSender()),
    createConnection(): never {
      throw sender.invalid(
        'the instance is of another copy of Sequelize. Find both with `npm ls sequelize`, and keep one',
      );
    },
  };
  return { host, port, database, ...options, dialect: 'mysql', dialectModule };
}
