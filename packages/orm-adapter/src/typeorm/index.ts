import type { Pool, PoolOptions } from 'mysql2';
import type { Database } from 'txbound';
import { DataSource, type DataSourceOptions } from 'typeorm';
import { adoptConnectionOptions, checkPoolOption } from '../mysql2/pool-options.js';
import { poolOf } from '../mysql2/pool.js';
import { Sender } from '../mysql2/sender.js';
import { govern } from './govern.js';

type MysqlOptions = Extract<DataSourceOptions, { type: 'mysql' | 'mariadb' }>;

/** The part of the `mysql2` module that TypeORM uses. */
export interface TypeormDriver {
  createPool(options: PoolOptions): Pool;
  createPoolCluster(): never;
}

/** The key of a driver's method that takes over its data source. `txbound/nest` warns of a data source without one. */
const ADOPT = Symbol.for('txbound.driver');

type Adopting = { [ADOPT]?(source: DataSource): void };

/** A data source on `db`, which is still to be initialized. Destroying it leaves `db` open. */
export function createDataSource(db: Database, options: Partial<MysqlOptions> = {}): DataSource {
  const driver = driverOn(() => new Sender(db, 'TypeORM', 'createDataSource'));
  const source = new DataSource({ type: 'mysql', ...options, connectorPackage: 'mysql2', driver } as MysqlOptions);
  driver[ADOPT](source);
  return source;
}

/** The `driver` option, for a data source that `TypeOrmModule` or other code creates. It does all that `createDataSource` does. */
export function typeormDriver(db: Database): TypeormDriver {
  adoptAtInitialize();
  return driverOn(() => new Sender(db, 'TypeORM', 'typeormDriver'));
}

let adopting = false;

/** TypeORM tells a driver nothing about its data source. Those with another driver are not touched. */
function adoptAtInitialize(): void {
  if (adopting) return;
  adopting = true;
  const { initialize } = DataSource.prototype;
  DataSource.prototype.initialize = async function (this: DataSource) {
    ((this.options as MysqlOptions).driver as Adopting | undefined)?.[ADOPT]?.(this);
    return initialize.call(this);
  };
}

/** One such object may serve several data sources. Each gets a driver of its own, since each has its own options. */
function driverOn(newSender: () => Sender): TypeormDriver & Required<Adopting> {
  const unadopted = newSender();
  const adopted = new WeakSet<DataSource>();
  return {
    // TypeORM 0.3 tells mysql2 from mysql by this, and parses JSON columns twice for the latter.
    ...{ version: 'txbound' },
    [ADOPT](source) {
      if (adopted.has(source)) return;
      const sender = newSender();
      govern(source, sender);
      Object.assign(source.driver, {
        mysql: { ...this, createPool: (options: PoolOptions) => poolFor(sender, options) },
      });
      Object.assign(source.options, { connectorPackage: 'mysql2' });
      adopted.add(source);
    },
    createPool() {
      throw unadopted.invalid(
        'the data source is of another copy of TypeORM. Find both with `npm ls typeorm`, and keep one',
      );
    },
    createPoolCluster() {
      throw unadopted.invalid('"replication" is not supported. Make a database and a data source for the replicas');
    },
  };
}

function poolFor(sender: Sender, { connectionLimit, ...options }: PoolOptions): Pool {
  checkPoolOption(sender, 'poolSize', connectionLimit, 'poolSize');
  adoptConnectionOptions(sender, { stringifyObjects: true, ...options });
  return poolOf(sender);
}
