import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import { createPool } from 'mysql2';
import { createDatabase } from 'txbound';
import { createDrizzle } from 'txbound/drizzle';
import { POOL_SIZE, type Client, type Source, type Sql } from '../subject.js';

export function open(url: string, source: Source): Client {
  const orm =
    source === 'own'
      ? drizzle(createPool({ uri: url, connectionLimit: POOL_SIZE }))
      : createDrizzle(createDatabase({ url }));
  const on =
    (executor: Pick<typeof orm, 'execute'>): Sql =>
    (text, values) =>
      executor.execute(sql(text.split('?') as unknown as TemplateStringsArray, ...values));
  return {
    plain: on(orm),
    transaction: (work, isolationLevel) => orm.transaction((tx) => work(on(tx)), isolationLevel && { isolationLevel }),
  };
}
