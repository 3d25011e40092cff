import { drizzle, type MySql2Database, type MySql2DrizzleConfig } from 'drizzle-orm/mysql2';
import type { Pool } from 'mysql2';
import type { Database } from 'txbound';
import { drizzleOn } from './govern.js';

/** A Drizzle database on `db`. */
export function createDrizzle<Schema extends Record<string, unknown> = Record<string, never>>(
  db: Database,
  config: MySql2DrizzleConfig<Schema> = {},
): MySql2Database<Schema> & { $client: Pool } {
  return drizzleOn(db, config, (client) => drizzle(client, config));
}
