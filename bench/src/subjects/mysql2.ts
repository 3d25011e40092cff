import { createPool } from 'mysql2';
import { POOL_SIZE, type Client } from '../subject.js';

export function open(url: string, method: 'query' | 'execute'): Client {
  const callbackPool = createPool({ uri: url, connectionLimit: POOL_SIZE });
  const pool = callbackPool.promise();
  return {
    plain: (text, values) => pool[method as 'query'](text, values as never),
    async transaction(work, isolation) {
      const connection = await pool.getConnection();
      try {
        if (isolation) await connection.query(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
        await connection.beginTransaction();
        await work((text, values) => connection[method as 'query'](text, values as never));
        await connection.commit();
      } catch (error) {
        await connection.rollback();
        throw error;
      } finally {
        connection.release();
      }
    },
    stream: (text) => callbackPool.query(text).stream(),
  };
}
