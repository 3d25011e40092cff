import { fileURLToPath } from 'node:url';
import { eq, sql as drizzleSql } from 'drizzle-orm';
import { int, mysqlTable } from 'drizzle-orm/mysql-core';
import { drizzle } from 'drizzle-orm/mysql2';
import { migrate as drizzleMigrate } from 'drizzle-orm/mysql2/migrator';
import knex from 'knex';
import { Kysely, Migrator, MysqlDialect, sql as kyselySql } from 'kysely';
import mysql from 'mysql2';
import { knexConfig, mysql2Pool, typeormDriver } from 'txbound/orm';
import { DataSource, EntitySchema } from 'typeorm';
import { onTestFinished } from 'vitest';

/*
 * Each library behind one small interface, on txbound (`bind`) and on its own pool (`native`):
 *   insert(id), bump(id)           lazy where the library's builders are
 *   ids(), raw(sql, values)        rows
 *   transaction(fn, options)       the library's own; nests when called on what `fn` received
 *   stream()                       an async iterable of the rows of `items`
 *   migrate()                      creates `migrated` with one row, through the library's migration runner
 */

const CREATE = 'CREATE TABLE migrated (id INT PRIMARY KEY)';
const FILL = 'INSERT INTO migrated SELECT 1 + SLEEP(0.3)';

function ownPool(url, options) {
  const pool = mysql.createPool({ uri: url, ...options });
  onTestFinished(() => pool.promise().end());
  return pool;
}

/** Builds a library's template from SQL with `?` in it. */
const template = (tag, sql, values = []) => tag(sql.split('?'), ...values);

let savepoints = 0;

function onKysely(k) {
  return {
    library: k,
    insert: (id) => k.insertInto('items').values({ id }).execute(),
    bump: (id) =>
      k
        .updateTable('items')
        .set((e) => ({ n: e('n', '+', 1) }))
        .where('id', '=', id)
        .execute(),
    ids: async () => (await k.selectFrom('items').select('id').orderBy('id').execute()).map(({ id }) => id),
    raw: async (sql, values) => (await template(kyselySql, sql, values).execute(k)).rows,
    stream: () => k.selectFrom('items').selectAll().orderBy('id').stream(),
    async transaction(fn, { isolation, readOnly } = {}) {
      if (k.isTransaction) return nestInKysely(k, fn);
      let builder = k.transaction();
      if (isolation) builder = builder.setIsolationLevel(isolation);
      if (readOnly) builder = builder.setAccessMode('read only');
      return builder.execute((trx) => fn(onKysely(trx)));
    },
    async migrate() {
      const up = async (k) => {
        await kyselySql.raw(CREATE).execute(k);
        await kyselySql.raw(FILL).execute(k);
      };
      const provider = { getMigrations: async () => ({ first: { up } }) };
      const { error } = await new Migrator({ db: k, provider }).migrateToLatest();
      if (error) throw error;
    },
  };
}

/** Kysely has savepoints only in its manual transactions. This is the SQL that those send. */
async function nestInKysely(trx, fn) {
  const name = kyselySql.id(`nested ${savepoints++}`);
  await kyselySql`savepoint ${name}`.execute(trx);
  try {
    const result = await fn(onKysely(trx));
    await kyselySql`release savepoint ${name}`.execute(trx);
    return result;
  } catch (error) {
    await kyselySql`rollback to ${name}`.execute(trx);
    throw error;
  }
}

const items = mysqlTable('items', { id: int().primaryKey(), n: int().notNull().default(0) });

function onDrizzle(d) {
  return {
    library: d,
    insert: (id) => d.insert(items).values({ id }),
    bump: (id) =>
      d
        .update(items)
        .set({ n: drizzleSql`n + 1` })
        .where(eq(items.id, id)),
    ids: async () => (await d.select().from(items).orderBy(items.id)).map(({ id }) => id),
    raw: async (sql, values) =>
      (
        await d.execute(
          template(
            drizzleSql,
            sql,
            values?.map((v) => drizzleSql.param(v)),
          ),
        )
      )[0],
    stream: () => d.select().from(items).orderBy(items.id).iterator(),
    transaction: (fn, { isolation, readOnly } = {}) =>
      d.transaction((tx) => fn(onDrizzle(tx)), { isolationLevel: isolation, accessMode: readOnly && 'read only' }),
    migrate: () => drizzleMigrate(d, { migrationsFolder: fileURLToPath(new URL('migrations', import.meta.url)) }),
  };
}

function onKnex(k) {
  return {
    library: k,
    insert: (id) => k('items').insert({ id }),
    bump: (id) => k('items').increment('n').where({ id }),
    ids: () => k('items').orderBy('id').pluck('id'),
    raw: async (sql, values = []) => (await k.raw(sql, values))[0],
    stream: () => k('items').orderBy('id').stream(),
    transaction: (fn, { isolation, readOnly } = {}) =>
      k.transaction(async (trx) => fn(onKnex(trx)), { isolationLevel: isolation, readOnly }),
    migrate() {
      const migration = {
        up: (k) => k.raw(CREATE).then(() => k.raw(FILL)),
        down: (k) => k.schema.dropTable('migrated'),
      };
      return k.migrate.latest({
        migrationSource: {
          getMigrations: async () => ['first'],
          getMigrationName: String,
          getMigration: () => migration,
        },
      });
    },
  };
}

export const Item = new EntitySchema({
  name: 'Item',
  tableName: 'items',
  columns: { id: { type: 'int', primary: true }, n: { type: 'int', default: 0 } },
});

class First1700000000000 {
  async up(runner) {
    await runner.query(CREATE);
    await runner.query(FILL);
  }
}

export async function dataSource(options) {
  const source = new DataSource({ type: 'mysql', entities: [Item], migrations: [First1700000000000], ...options });
  await source.initialize();
  onTestFinished(() => source.isInitialized && source.destroy());
  return source;
}

function onTypeorm(manager) {
  const repository = manager.getRepository(Item);
  return {
    library: manager,
    insert: (id) => repository.createQueryBuilder().insert().values({ id }).updateEntity(false).execute(),
    bump: (id) => repository.increment({ id }, 'n', 1),
    ids: async () => (await repository.find({ order: { id: 'ASC' } })).map(({ id }) => id),
    raw: (sql, values) => manager.query(sql, values),
    async *stream() {
      yield* await repository.createQueryBuilder().select('id').orderBy('id').stream();
    },
    transaction(fn, { isolation } = {}) {
      const run = async (inner) => fn(onTypeorm(inner));
      return isolation ? manager.transaction(isolation.toUpperCase(), run) : manager.transaction(run);
    },
    migrate: () => manager.dataSource.runMigrations(),
  };
}

const kyselyOn = (pool) => onKysely(new Kysely({ dialect: new MysqlDialect({ pool }) }));
export const quiet = { warn() {} };

/** `options` are mysql2's. TypeORM takes them itself; the others have them from the pool or the database. */
export const libraries = [
  {
    name: 'Kysely',
    bind: async (db) => kyselyOn(mysql2Pool(db)),
    native: async (url, options) => kyselyOn(ownPool(url, options)),
  },
  {
    name: 'Drizzle',
    bind: async (db) => onDrizzle(drizzle({ client: mysql2Pool(db) })),
    native: async (url, options) => onDrizzle(drizzle({ client: ownPool(url, options) })),
  },
  {
    name: 'Knex',
    bind: async (db) => onKnex(knex(knexConfig(db, { log: quiet }))),
    async native(url, options) {
      const k = knex({ client: 'mysql2', connection: { uri: url, ...options }, pool: { min: 0 } });
      onTestFinished(() => k.destroy());
      return onKnex(k);
    },
  },
  {
    name: 'TypeORM',
    bind: async (db, options) => onTypeorm((await dataSource({ driver: typeormDriver(db), extra: options })).manager),
    native: async (url, options) =>
      onTypeorm((await dataSource({ url, extra: { allowPublicKeyRetrieval: true, ...options } })).manager),
  },
];

/** The error of txbound or MySQL, out of the wrapper that Drizzle and TypeORM put round it. */
export const unwrapped = (error) => error.driverError ?? ('params' in error ? error.cause : error);

/** The code that `work` rejects with. */
export const codeOf = (work) =>
  Promise.resolve(work).then(
    () => 'no error',
    (error) => unwrapped(error).code ?? error,
  );
