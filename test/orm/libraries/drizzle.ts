import { join } from 'node:path';
import { eq, sql } from 'drizzle-orm';
import { int, mysqlTable } from 'drizzle-orm/mysql-core';
import { drizzle } from 'drizzle-orm/mysql2';
import { migrate } from 'drizzle-orm/mysql2/migrator';
import { createDrizzle } from 'txbound/drizzle';
import { ownPool, template } from './support.js';

const items = mysqlTable('items', { id: int().primaryKey(), n: int().notNull().default(0) });

const on = (d) => ({
  library: d,
  insert: (id) => d.insert(items).values({ id }),
  bump: (id) =>
    d
      .update(items)
      .set({ n: sql`n + 1` })
      .where(eq(items.id, id)),
  ids: async () => (await d.select().from(items).orderBy(items.id)).map(({ id }) => id),
  raw: async (text, values = []) =>
    (
      await d.execute(
        template(
          sql,
          text,
          values.map((v) => sql.param(v)),
        ),
      )
    )[0],
  stream: () => d.select().from(items).orderBy(items.id).iterator(),
  transaction: (fn, { isolation, readOnly } = {}) =>
    d.transaction((tx) => fn(on(tx)), { isolationLevel: isolation, accessMode: readOnly && 'read only' }),
  migrate: () => migrate(d, { migrationsFolder: join(import.meta.dirname, '../migrations') }),
});

export const drizzleLibrary = {
  name: 'Drizzle',
  lacks: ['begin', 'own value options'],
  bind: async (db) => on(createDrizzle(db)),
  native: async (url, options) => on(drizzle({ client: ownPool(url, options) })),
};
