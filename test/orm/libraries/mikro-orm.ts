import { EntitySchema, MikroORM, raw } from '@mikro-orm/mysql';
import { createMikroOrm } from 'txbound/mikro-orm';
import { onTestFinished } from 'vitest';
import { partsOf } from './support.js';

export const Item = new EntitySchema({
  name: 'Item',
  tableName: 'items',
  properties: { id: { type: 'number', primary: true, autoincrement: false }, n: { type: 'number', default: 0 } },
});

/** An instance on `db`, or else on its own pool at `url`. */
export async function instance(db, url, given) {
  const options = { entities: [Item], logger() {}, ...given };
  let orm;
  if (db) orm = await createMikroOrm(db, options);
  else {
    const { database: dbName, host, port, user, password } = partsOf(url);
    orm = await MikroORM.init({ host, port, user, password, dbName, ...options });
  }
  onTestFinished(() => orm.close());
  return orm;
}

/** `manager` gives an entity manager that ignores MikroORM's own async context, so that each call says where it goes. */
const on = (manager) => ({
  library: manager(),
  insert: (id) => manager().insert(Item, { id }),
  bump: (id) => manager().nativeUpdate(Item, { id }, { n: raw('n + 1') }),
  ids: async () =>
    (await manager().findAll(Item, { orderBy: { id: 'asc' }, disableIdentityMap: true })).map(({ id }) => id),
  raw: (sql, values) => manager().execute(sql, values),
  stream: () => manager().stream(Item, { orderBy: { id: 'asc' } }),
  transaction: (fn, { isolation, readOnly } = {}) =>
    manager().transactional(async (em) => fn(on(() => em)), { isolationLevel: isolation, readOnly }),
  async begin() {
    const em = manager();
    await em.begin();
    return { ...on(() => em), commit: () => em.commit(), rollback: () => em.rollback() };
  },
});

const open = ({ em }) => on(() => em.fork({ disableContextResolution: true }));

export const mikroOrmLibrary = {
  name: 'MikroORM',
  lacks: ['migrate'],
  bind: async (db, driverOptions) => open(await instance(db, undefined, { driverOptions })),
  native: async (url, driverOptions) => open(await instance(undefined, url, { driverOptions })),
};
