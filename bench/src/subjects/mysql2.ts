import { createPool, type PoolOptions } from 'mysql2';
import { createDatabase } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { POOL_SIZE, type Client, type Source } from '../subject.js';

export function open(url: string, method: 'query' | 'execute', source: Source = 'own', options?: PoolOptions): Client {
  const callbackPool =
    source === 'own'
      ? createPool({ uri: url, connectionLimit: POOL_SIZE, ...options })
      : mysql2Pool(createDatabase({ url }));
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
