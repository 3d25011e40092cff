import { onTestFinished } from 'vitest';
import { CREATE, FILL } from './support.js';

const on = (k) => ({
  library: k,
  insert: (id) => k('items').insert({ id }),
  bump: (id) => k('items').increment('n').where({ id }),
  ids: () => k('items').orderBy('id').pluck('id'),
  raw: async (sql, values = []) => (await k.raw(sql, values))[0],
  stream: () => k('items').orderBy('id').stream(),
  transaction: (fn, { isolation, readOnly } = {}) =>
    k.transaction(async (trx) => fn(on(trx)), { isolationLevel: isolation, readOnly }),
  async begin() {
    const trx = await k.transaction();
    return { ...on(trx), commit: () => trx.commit(), rollback: () => trx.rollback() };
  },
  migrate() {
    const migration = {
      up: (k) => k.raw(CREATE).then(() => k.raw(FILL)),
      down: (k) => k.schema.dropTable('migrated'),
    };
    const migrationSource = {
      getMigrations: async () => ['first'],
      getMigrationName: String,
      getMigration: () => migration,
    };
    return k.migrate.latest({ migrationSource });
  },
});

export const knexLibrary = (knex, { createKnex }) => ({
  name: 'Knex',
  bind: async (db, connection) => on(createKnex(db, { connection, log: { warn() {} } })),
  async native(url, options) {
    const k = knex({ client: 'mysql2', connection: { uri: url, ...options }, pool: { min: 0 } });
    onTestFinished(() => k.destroy());
    return on(k);
  },
});
