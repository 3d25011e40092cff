import mysql2 from 'mysql2';
import { onTestFinished } from 'vitest';
import { CREATE, FILL } from './support.js';

class First1700000000000 {
  async up(runner) {
    await runner.query(CREATE);
    await runner.query(FILL);
  }
}

export function typeormLibrary({ DataSource, EntitySchema }, { createDataSource }) {
  const Item = new EntitySchema({
    name: 'Item',
    tableName: 'items',
    columns: { id: { type: 'int', primary: true }, n: { type: 'int', default: 0 } },
  });

  /** An initialized data source, on `db` or else on its own pool. */
  async function dataSource(db, given) {
    const options = { entities: [Item], migrations: [First1700000000000], ...given };
    const own = { type: 'mysql', driver: mysql2, connectorPackage: 'mysql2' };
    const source = db ? createDataSource(db, options) : new DataSource({ ...own, ...options });
    await source.initialize();
    onTestFinished(() => source.isInitialized && source.destroy());
    return source;
  }

  function on(manager, source) {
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
        const run = async (inner) => fn(on(inner, source));
        return isolation ? manager.transaction(isolation.toUpperCase(), run) : manager.transaction(run);
      },
      async begin() {
        const runner = source.createQueryRunner();
        await runner.startTransaction();
        const end = (method) => () => runner[method]().finally(() => runner.release());
        return {
          ...on(runner.manager, source),
          commit: end('commitTransaction'),
          rollback: end('rollbackTransaction'),
        };
      },
      migrate: () => source.runMigrations(),
    };
  }

  const open = (source) => on(source.manager, source);
  return {
    name: 'TypeORM',
    lacks: ['readOnly'],
    Item,
    dataSource,
    bind: async (db, extra) => open(await dataSource(db, { extra })),
    native: async (url, options) =>
      open(await dataSource(undefined, { url, extra: { allowPublicKeyRetrieval: true, ...options } })),
  };
}
