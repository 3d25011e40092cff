import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import { int, mysqlTable } from 'drizzle-orm/mysql-core';
import { withTransaction } from 'txbound';
import { createDrizzle } from 'txbound/drizzle';
import { mysql2Pool } from 'txbound/orm';
import { expect, test } from 'vitest';
import { failure, useDatabase } from '../support/database.js';

const mysql = useDatabase();
const items = mysqlTable('items', { id: int().primaryKey() });

test('takes a consistent snapshot', async () => {
  const read = async (tx) => {
    await mysql.rows('INSERT INTO items (id) VALUES (1)');
    return (await tx.execute(sql`SELECT id FROM items`))[0];
  };
  expect(await createDrizzle(mysql.open()).transaction(read, { withConsistentSnapshot: true })).toEqual([]);
});

test('takes a schema, and refuses a client of its own', async () => {
  const d = createDrizzle(mysql.open(), { schema: { items }, mode: 'default' });
  await d.insert(items).values({ id: 1 });
  expect(await d.query.items.findMany()).toEqual([{ id: 1 }]);
  expect(() => createDrizzle(mysql.open(), { client: {} })).toThrow('replaced by the database');
});

test('tx.rollback() undoes only its own transaction', async () => {
  const d = createDrizzle(mysql.open());
  await withTransaction(async () => {
    await d.insert(items).values({ id: 1 });
    await failure(
      d.transaction((tx) =>
        tx
          .insert(items)
          .values({ id: 2 })
          .then(() => tx.rollback()),
      ),
    );
  });
  expect(await mysql.ids()).toEqual([1]);
});

test('joins withTransaction on mysql2Pool too, in either style', async () => {
  const pool = mysql2Pool(mysql.open());
  for (const client of [pool, pool.promise()]) {
    const write = () => drizzle(client).transaction((tx) => tx.insert(items).values({ id: 1 }));
    await failure(withTransaction(() => write().then(() => Promise.reject(new Error('boom')))));
  }
  expect(await mysql.ids()).toEqual([]);
});
