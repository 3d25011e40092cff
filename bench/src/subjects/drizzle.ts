import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import { createPool } from 'mysql2';
import { createDatabase } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { POOL_SIZE, type Client, type Sql } from '../subject.js';

export function open(url: string, source: 'own' | 'txbound'): Client {
  const client =
    source === 'own' ? createPool({ uri: url, connectionLimit: POOL_SIZE }) : mysql2Pool(createDatabase({ url }));
  const orm = drizzle({ client });
  const on =
    (executor: Pick<typeof orm, 'execute'>): Sql =>
    (text, values) =>
      executor.execute(sql(text.split('?') as unknown as TemplateStringsArray, ...values));
  return {
    plain: on(orm),
    transaction: (work, isolationLevel) => orm.transaction((tx) => work(on(tx)), isolationLevel && { isolationLevel }),
  };
}
