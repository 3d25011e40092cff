import { createDatabase } from 'txbound';
import { createDataSource } from 'txbound/typeorm';
import { DataSource, type EntityManager } from 'typeorm';
import { POOL_SIZE, type Client, type Source, type Sql } from '../subject.js';

export function ownDataSource(url: string): DataSource {
  return new DataSource({ type: 'mysql', url, poolSize: POOL_SIZE, extra: { allowPublicKeyRetrieval: true } });
}

export async function open(url: string, source: Source): Promise<Client> {
  const dataSource = source === 'own' ? ownDataSource(url) : createDataSource(createDatabase({ url }));
  await dataSource.initialize();
  const on =
    (manager: EntityManager): Sql =>
    (text, values) =>
      manager.query(text, values);
  return {
    plain: on(dataSource.manager),
    transaction: (work) => dataSource.transaction((manager) => work(on(manager))),
  };
}
