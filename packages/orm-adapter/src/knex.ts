import type { Database } from 'txbound';
import { check, text } from 'txbound/adapter';
import { knexDialect } from './knex-dialect.js';
import { poolOf } from './pool.js';
import { Sender } from './sender.js';

/** The options of Knex's own pool, and those of `createDatabase` that replace them. */
const POOL_OPTIONS = new Map([
  ['afterCreate', 'sessionVariables'],
  ['min', 'minIdle'],
  ['max', 'poolSize'],
  ['acquireTimeoutMillis', 'acquireTimeoutMs'],
  ['idleTimeoutMillis', 'idleTimeoutMs'],
  ['maxConnectionLifetimeMillis', 'connectionLifetimeMs'],
]);

/**
 * Knex's configuration with `mysql2Pool(db)` as its `connectionPool`. Beside that option Knex ignores its pool's
 * settings and `afterCreate` without a word; this refuses them. Inside `knex(...)`, `Config` is Knex's own type.
 */
export function knexConfig<Config extends object = object>(
  db: Database,
  config: NoInfer<Config> = {} as Config,
): Config {
  const connectionPool = poolOf(new Sender(db, 'query builder', 'knexConfig'));
  const { client = 'mysql2', connection, acquireConnectionTimeout, pool } = config as Record<string, unknown>;
  const refuse = (key: string, ours: string | undefined): Error =>
    check.invalid(
      'knexConfig',
      `${text.quoted(key)} would be ignored. ${ours ? `Give createDatabase() ${ours}` : 'Remove it'}`,
    );

  if (client !== 'mysql2') throw check.invalid('knexConfig', `"client" must be 'mysql2' or left out`);
  if (connection !== undefined) throw refuse('connection', 'url or connection');
  if (acquireConnectionTimeout !== undefined) throw refuse('acquireConnectionTimeout', 'acquireTimeoutMs');
  for (const [key, value] of Object.entries(pool ?? {})) {
    if (value !== undefined) throw refuse(`pool.${key}`, POOL_OPTIONS.get(key));
  }
  return { ...config, client: knexDialect(), connectionPool };
}
