import { createDatabase, withTransaction } from 'txbound';
import type { Client, Sql } from '../subject.js';

/** With default settings. */
export function open(url: string, method: 'query' | 'execute'): Client {
  const db = createDatabase({ url });
  const sql: Sql = (text, values) => db[method](text, values as never);
  return {
    plain: sql,
    transaction: (work, isolation) => withTransaction(() => work(sql), isolation && { isolation }),
    stream: (text) => db.stream(text),
  };
}
