import { MikroORM, type EntityManager } from '@mikro-orm/mysql';
import { createDatabase } from 'txbound';
import { createMikroOrm } from 'txbound/mikro-orm';
import { POOL_SIZE, type Client, type Source, type Sql } from '../subject.js';

export async function open(url: string, source: Source): Promise<Client> {
  const options = { entities: [], discovery: { warnWhenNoEntities: false } };
  const own = { clientUrl: url.split('?')[0], pool: { max: POOL_SIZE } };
  const orm = await (source === 'own'
    ? MikroORM.init({ ...options, ...own })
    : createMikroOrm(createDatabase({ url }), options));
  const on =
    (em: EntityManager): Sql =>
    (text, values) =>
      em.execute(text, values);
  return {
    plain: on(orm.em.fork()),
    transaction: (work) => orm.em.fork().transactional((em) => work(on(em))),
  };
}
