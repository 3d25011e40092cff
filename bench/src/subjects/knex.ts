import { knex, type Knex } from 'knex';
import { createDatabase } from 'txbound';
import { createKnex } from 'txbound/knex';
import { POOL_SIZE, type Client, type Source, type Sql } from '../subject.js';

export function open(url: string, source: Source, config?: Knex.Config): Client {
  const builder =
    source === 'own'
      ? knex({ client: 'mysql2', connection: { uri: url }, pool: { max: POOL_SIZE }, ...config })
      : createKnex(createDatabase({ url }));
  const on =
    (executor: Knex): Sql =>
    (text, values) =>
      executor.raw(text, values as Knex.RawBinding[]);
  return {
    plain: on(builder),
    transaction: (work, isolationLevel) => builder.transaction((trx) => work(on(trx)), { isolationLevel }),
  };
}
