import { mysql2Pool } from 'txbound/orm';
import { inSavepoint, ownPool } from './support.js';

function on(pool, connection) {
  const client = connection ?? pool;
  const self = {
    library: client,
    insert: (id) => client.query('INSERT INTO `items` (id) VALUES (?)', [id]),
    bump: (id) => client.execute('UPDATE items SET n = n + 1 WHERE id = ?', [id]),
    ids: async () => (await client.query('SELECT id FROM items ORDER BY id'))[0].map(({ id }) => id),
    raw: async (sql, values) => (await client.query(sql, values))[0],
    stream: () => (connection?.connection ?? pool.pool).query('SELECT id FROM items ORDER BY id').stream(),
    async begin({ isolation, readOnly } = {}) {
      const taken = await pool.getConnection();
      try {
        if (isolation) await taken.query(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
        await (readOnly ? taken.query('START TRANSACTION READ ONLY') : taken.beginTransaction());
      } catch (error) {
        taken.release();
        throw error;
      }
      const end = (method) => () => taken[method]().finally(() => taken.release());
      return { ...on(pool, taken), commit: end('commit'), rollback: end('rollback') };
    },
    async transaction(fn, options) {
      if (connection) return inSavepoint(self.raw, () => fn(self));
      const t = await self.begin(options);
      const result = await Promise.resolve(t)
        .then(fn)
        .catch((error) => t.rollback().then(() => Promise.reject(error)));
      await t.commit();
      return result;
    },
  };
  return self;
}

export const mysql2Library = {
  name: 'mysql2',
  lacks: ['callbacks', 'nested callbacks', 'migrate', 'own value options'],
  bind: async (db) => on(mysql2Pool(db).promise()),
  native: async (url, options) => on(ownPool(url, options).promise()),
};
