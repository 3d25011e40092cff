import * as kysely from 'kysely';
import type { Database } from 'txbound';
import { kyselyOn } from './govern.js';

/** A Kysely instance on `db`. Destroying it leaves `db` open. */
export function createKysely<DB>(db: Database, config: Omit<kysely.KyselyConfig, 'dialect'> = {}): kysely.Kysely<DB> {
  return kyselyOn(kysely, db, config) as kysely.Kysely<DB>;
}
