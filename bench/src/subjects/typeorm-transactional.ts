import * as library from 'typeorm-transactional';
import type { Client, Sql } from '../subject.js';
import { ownDataSource } from './typeorm.js';

export async function open(url: string): Promise<Client> {
  library.initializeTransactionalContext({ storageDriver: library.StorageDriver.AUTO });
  const dataSource = await library.addTransactionalDataSource(ownDataSource(url)).initialize();
  const sql: Sql = (text, values) => dataSource.query(text, values);
  const readCommitted = { isolationLevel: library.IsolationLevel.READ_COMMITTED };
  return {
    plain: sql,
    transaction: (work, isolation) => library.runInTransaction(() => work(sql), isolation && readCommitted),
  };
}
