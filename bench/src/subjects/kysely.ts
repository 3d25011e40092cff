import { CompiledQuery, Kysely, MysqlDialect } from 'kysely';
import { createPool } from 'mysql2';
import { createDatabase } from 'txbound';
import { createKysely } from 'txbound/kysely';
import { POOL_SIZE, type Client, type Source, type Sql } from '../subject.js';

export function open(url: string, source: Source): Client {
  const kysely =
    source === 'own'
      ? new Kysely<object>({
          dialect: new MysqlDialect({ pool: createPool({ uri: url, connectionLimit: POOL_SIZE }) }),
        })
      : createKysely<object>(createDatabase({ url }));
  const on =
    (executor: Kysely<object>): Sql =>
    (text, values) =>
      executor.executeQuery(CompiledQuery.raw(text, values));
  return {
    plain: on(kysely),
    transaction(work, isolation) {
      const builder = kysely.transaction();
      return (isolation ? builder.setIsolationLevel(isolation) : builder).execute((trx) => work(on(trx)));
    },
  };
}
