import { createRequire } from 'node:module';
import { CREATE, FILL, inSavepoint, ownPool, template } from './support.js';

export function kyselyLibrary({ Kysely, MysqlDialect, sql, ...rest }, { createKysely }) {
  const { Migrator } = typeof rest.Migrator === 'function' ? rest : createRequire(import.meta.url)('kysely/migration');
  const on = (k) => ({
    library: k,
    insert: (id) => k.insertInto('items').values({ id }).execute(),
    bump: (id) =>
      k
        .updateTable('items')
        .set((e) => ({ n: e('n', '+', 1) }))
        .where('id', '=', id)
        .execute(),
    ids: async () => (await k.selectFrom('items').select('id').orderBy('id').execute()).map(({ id }) => id),
    raw: async (text, values) => (await template(sql, text, values).execute(k)).rows,
    stream: () => k.selectFrom('items').selectAll().orderBy('id').stream(),
    async transaction(fn, { isolation, readOnly } = {}) {
      if (k.isTransaction)
        return inSavepoint(
          (text) => sql.raw(text).execute(k),
          () => fn(on(k)),
        );
      let builder = k.transaction();
      if (isolation) builder = builder.setIsolationLevel(isolation);
      if (readOnly) builder = builder.setAccessMode('read only');
      return builder.execute((trx) => fn(on(trx)));
    },
    async begin() {
      const trx = await k.startTransaction().execute();
      return { ...on(trx), commit: () => trx.commit().execute(), rollback: () => trx.rollback().execute() };
    },
    async migrate() {
      const up = async (k) => {
        await sql.raw(CREATE).execute(k);
        await sql.raw(FILL).execute(k);
      };
      const provider = { getMigrations: async () => ({ first: { up } }) };
      const { error } = await new Migrator({ db: k, provider }).migrateToLatest();
      if (error) throw error;
    },
  });
  return {
    name: 'Kysely',
    lacks: ['nested callbacks', 'own value options'],
    bind: async (db) => on(createKysely(db)),
    native: async (url, options) => on(new Kysely({ dialect: new MysqlDialect({ pool: ownPool(url, options) }) })),
  };
}
