import { Sequelize, Transaction } from 'sequelize';
import { POOL_SIZE, type Client, type Sql } from '../subject.js';

export function open(url: string): Client {
  const sequelize = new Sequelize(url, { logging: false, pool: { max: POOL_SIZE } });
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
