import mysql2 from 'mysql2';
import { onTestFinished } from 'vitest';
import { partsOf } from './support.js';

/** `options`, for an instance with its own pool at `url`. */
export function ownSequelizeOptions(url, options) {
  const { user: username, allowPublicKeyRetrieval, ...parts } = partsOf(url);
  const dialectOptions = { allowPublicKeyRetrieval, ...options?.dialectOptions };
  return { ...parts, username, dialect: 'mysql', dialectModule: mysql2, ...options, dialectOptions };
}

export function sequelizeLibrary({ Sequelize, DataTypes }, { createSequelize }) {
  /** An instance with the model `Item`, on `db` or else on its own pool at `url`. */
  function instance(db, url, given) {
    const options = { logging: false, ...given };
    const sequelize = db ? createSequelize(db, options) : new Sequelize(ownSequelizeOptions(url, options));
    onTestFinished(() => sequelize.close());
    const columns = {
      id: { type: DataTypes.INTEGER, primaryKey: true },
      n: { type: DataTypes.INTEGER, defaultValue: 0 },
    };
    sequelize.define('Item', columns, { tableName: 'items', timestamps: false });
    return sequelize;
  }

  function on(sequelize, transaction) {
    const { Item } = sequelize.models;
    return {
      library: sequelize,
      handle: transaction,
      insert: (id) => Item.create({ id }, { transaction }),
      bump: (id) => Item.increment('n', { where: { id }, transaction }),
      ids: async () => (await Item.findAll({ order: ['id'], transaction })).map(({ id }) => id),
      raw: async (sql, replacements) => (await sequelize.query(sql, { replacements, transaction }))[0],
      transaction: (fn, { isolation } = {}) =>
        sequelize.transaction({ transaction, isolationLevel: isolation?.toUpperCase() }, async (t) =>
          fn(on(sequelize, t)),
        ),
      async begin() {
        const t = await sequelize.transaction();
        return { ...on(sequelize, t), commit: () => t.commit(), rollback: () => t.rollback() };
      },
    };
  }

  return {
    name: 'Sequelize',
    lacks: ['readOnly', 'stream', 'migrate'],
    instance,
    bind: async (db, dialectOptions) => on(instance(db, undefined, { dialectOptions })),
    native: async (url, dialectOptions) => on(instance(undefined, url, { dialectOptions })),
  };
}
