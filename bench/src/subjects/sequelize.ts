import { Sequelize, Transaction, type PoolOptions } from 'sequelize';
import { createDatabase } from 'txbound';
import { createSequelize } from 'txbound/sequelize';
import { POOL_SIZE, type Client, type Source, type Sql } from '../subject.js';

export function open(url: string, source: Source, pool?: PoolOptions): Client {
  const sequelize =
    source === 'own'
      ? new Sequelize(url, { logging: false, pool: { max: POOL_SIZE, ...pool } })
      : createSequelize(createDatabase({ url }), { logging: false });
  const on =
    (transaction?: Transaction): Sql =>
    (text, replacements) =>
      sequelize.query(text, { replacements, transaction, raw: true });
  const readCommitted = { isolationLevel: Transaction.ISOLATION_LEVELS.READ_COMMITTED };
  return {
    plain: on(),
    transaction: (work, isolation) =>
      sequelize.transaction(isolation ? readCommitted : {}, (transaction) => work(on(transaction))),
  };
}
