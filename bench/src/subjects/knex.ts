import { knex, type Knex } from 'knex';
import { createDatabase } from 'txbound';
import { knexConfig } from 'txbound/orm';
import { POOL_SIZE, type Client, type Sql } from '../subject.js';

export function open(url: string, source: 'own' | 'txbound'): Client {
  const builder = knex(
    source === 'own'
      ? { client: 'mysql2', connection: { uri: url }, pool: { max: POOL_SIZE } }
      : knexConfig(createDatabase({ url })),
  );
  const on =
    (executor: Knex): Sql =>
    (text, values) =>
      executor.raw(text, values as Knex.RawBinding[]);
  return {
    plain: on(builder),
    transaction: (work, isolationLevel) => builder.transaction((trx) => work(on(trx)), { isolationLevel }),
  };
}
