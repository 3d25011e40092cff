// Kysely 0.28 has a build for each module format, and their classes differ, in types too.
import * as kysely from 'kysely';
import type { Database } from 'txbound';
import { kyselyOn } from './govern.js';

/** A Kysely instance on `db`. Destroying it leaves `db` open. */
export function createKysely<DB>(db: Database, config: Omit<kysely.KyselyConfig, 'dialect'> = {}): kysely.Kysely<DB> {
  return kyselyOn(kysely, db, config) as kysely.Kysely<DB>;
}
