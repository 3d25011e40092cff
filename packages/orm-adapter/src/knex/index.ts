import { knex, type Knex } from 'knex';
import type { PoolOptions } from 'mysql2';
import type { Database } from 'txbound';
import { adoptConnectionOptions, checkPoolOption, checkPoolOptions, databaseOptions } from '../mysql2/pool-options.js';
import { Sender } from '../mysql2/sender.js';
import { knexDialect } from './dialect.js';

/** The options of Knex's own pool, and those of `createDatabase` that replace them. */
const POOL_OPTIONS = {
  afterCreate: 'sessionVariables',
  min: 'minIdle',
  max: 'poolSize',
  acquireTimeoutMillis: 'acquireTimeoutMs',
  idleTimeoutMillis: 'idleTimeoutMs',
  maxConnectionLifetimeMillis: 'connectionLifetimeMs',
} as const;

/** A Knex instance on `db`. Destroying it leaves `db` open. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Knex's own defaults
export function createKnex<Row extends object = any, Result = unknown[]>(
  db: Database,
  config?: Knex.Config,
): Knex<Row, Result> {
  return knex<Row, Result>(configure(new Sender(db, 'Knex', 'createKnex'), config));
}

/** The configuration that `createKnex` gives Knex, for a knexfile or a module that creates the instance itself. */
export function knexConfig(db: Database, config?: Knex.Config): Knex.Config {
  return configure(new Sender(db, 'Knex', 'knexConfig'), config);
}

function configure(sender: Sender, config: Knex.Config = {}): Knex.Config {
  const { client = 'mysql2', connection, acquireConnectionTimeout, pool, ...rest } = config;
  if (client !== 'mysql2') throw sender.invalid(`"client" must be 'mysql2' or left out`);
  if ('connectionPool' in rest) throw sender.invalid('"connectionPool" is replaced by the database. Remove it');
  if (typeof connection === 'function') throw sender.invalid('give the "connection" function to createDatabase()');
  checkPoolOption(sender, 'acquireConnectionTimeout', acquireConnectionTimeout, 'acquireTimeoutMs');
  checkPoolOptions(sender, pool, POOL_OPTIONS);
  const theirs = typeof connection === 'string' ? { uri: connection } : (connection as PoolOptions | undefined);
  if (theirs) adoptConnectionOptions(sender, theirs);
  // Knex looks the schema up there, for renameColumn() and columnInfo().
  const database = theirs?.database ?? databaseOptions(sender).database;
  return { ...rest, client: knexDialect(sender) as unknown as typeof Knex.Client, connection: { database } };
}
