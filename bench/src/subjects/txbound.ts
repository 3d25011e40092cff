import { createDatabase, withRequest, withTransaction, type DatabaseOptions } from 'txbound';
import type { Client, Sql } from '../subject.js';

/** With default settings, and each run in a named request. */
export function open(url: string, method: 'query' | 'execute', onEvent?: DatabaseOptions['onEvent']): Client {
  const db = createDatabase({ url, onEvent });
  const sql: Sql = (text, values) => db[method](text, values as never);
  let requests = 0;
  return {
    request: (run, options) =>
      withRequest(options ?? { route: 'POST /orders/:id', requestId: `request-${++requests}` }, run),
    plain: sql,
    transaction: (work, isolation) => withTransaction(() => work(sql), isolation && { isolation }),
    stream: (text) => db.stream(text),
  };
}
