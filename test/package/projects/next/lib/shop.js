import { afterCommit, createDatabase, slowDependency, TxboundError, withTransaction } from 'txbound';

export const EDITION = 'first';

function open() {
  globalThis.opened = (globalThis.opened ?? 0) + 1;
  return createDatabase({ url: process.env.DATABASE_URL, onEvent() {} });
}

const db = (globalThis.db ??= open());
const pay = (globalThis.pay ??= slowDependency('payments', () => {}));
const insert = (id) => db.query('INSERT INTO items VALUES (?)', [id]);

/** Commits one row and rolls back another, and says how that went. */
export async function order() {
  let hook = 'did not run';
  await withTransaction(() => insert(1).then(() => afterCommit(() => (hook = 'ran'))));
  const error = await withTransaction(() => insert(2).then(pay)).catch((error) => error);
  const code = error instanceof TxboundError && error.code;
  return `${EDITION} edition: hook ${hook}, ${code}, ${globalThis.opened} database. ${error.message}`;
}
