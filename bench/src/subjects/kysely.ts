import { CompiledQuery, Kysely, MysqlDialect } from 'kysely';
import { createPool } from 'mysql2';
import { createDatabase } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { POOL_SIZE, type Client, type Sql } from '../subject.js';

export function open(url: string, source: 'own' | 'txbound'): Client {
  const pool =
    source === 'own' ? createPool({ uri: url, connectionLimit: POOL_SIZE }) : mysql2Pool(createDatabase({ url }));
  const kysely = new Kysely<object>({ dialect: new MysqlDialect({ pool }) });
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
