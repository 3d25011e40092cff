import { setTimeout as sleep } from 'node:timers/promises';
import mysql from 'mysql2/promise';
import { withRequest, withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';

const t = useDatabase();
const TEXT = `张三 O'Brien {"a":"b\\n"}`;
const times = (count, make) => Array.from({ length: count }, make);

const WORKLOADS = {
  'one statement': { direct: 2, proxy: 3, run: (write) => withTransaction(write) },
  'one statement with an isolation level': {
    direct: 2,
    proxy: 4,
    run: (write) => withTransaction(write, { isolation: 'read committed' }),
  },
  'three statements in sequence': {
    direct: 4,
    proxy: 5,
    run: (write) => withTransaction(() => write().then(write).then(write)),
  },
  'a locking read, then four writes together': {
    direct: 3,
    proxy: 7,
    run: (write, read) => withTransaction(() => read().then(() => Promise.all(times(4, write)))),
  },
  'an order of ten lines': {
    direct: 3,
    proxy: 37,
    run: (write, read) => withTransaction(() => Promise.all(times(12, read)).then(() => Promise.all(times(23, write)))),
  },
  'a savepoint': {
    direct: 2,
    proxy: 4,
    run: (write) => withTransaction(() => withTransaction(write, { propagation: 'nested' })),
  },
  'a plain statement': { direct: 1, proxy: 1, run: (write) => write() },
};

describe.each([
  ['direct', 'query'],
  ['direct', 'execute'],
  ['proxy', 'query'],
  ['proxy', 'execute'],
])('in %s mode through %s', (mode, method) => {
  test.each(Object.entries(WORKLOADS).map(([name, workload]) => [name, workload[mode], workload.run]))(
    '%s takes %i round trips',
    async (_, roundTrips, run) => {
      const proxy = await t.proxy();
      const db = t.open({ url: proxy.url, mode: mode === 'direct' ? 'auto' : mode, poolSize: 1 });
      const write = () => db[method]('UPDATE items SET n = LENGTH(?)', [TEXT]);
      const read = () => db[method]('SELECT n FROM items WHERE ? <> "" FOR UPDATE', [TEXT]);
      const request = () => withRequest({ route: 'POST /orders' }, () => run(write, read));
      await request();
      Object.assign(proxy, { delayMs: 5, roundTrips: 0 });
      await request();
      expect(proxy.roundTrips).toBe(roundTrips);
    },
  );

  test("after 800 ms idle, a read takes 1 round trip and a transaction at most 3, as on mysql2's pool", async () => {
    const read = (target) => target[method]('SELECT n FROM items WHERE id = ?', [1]);
    const write = (target) => target[method]('UPDATE items SET n = 1 WHERE id = ?', [1]);
    const open = (url) => t.open({ url, mode: mode === 'direct' ? 'auto' : mode, poolSize: 1 });
    const onConnections = (pool) => {
      const held = (work) => async () => {
        const connection = await pool.getConnection();
        await work(connection).finally(() => connection.release());
      };
      const transaction = async (connection) => {
        await connection.beginTransaction();
        await write(connection);
        await connection.commit();
      };
      return { read: held(read), transaction: held(transaction), end: () => pool.end() };
    };
    const clients = {
      db(url) {
        const db = open(url);
        return { read: () => read(db), transaction: () => withTransaction(() => write(db)) };
      },
      mysql2Pool: (url) => onConnections(mysql2Pool(open(url)).promise()),
      mysql2: (url) => onConnections(mysql.createPool(url)),
    };

    const count = async (name, last, next) => {
      const proxy = await t.proxy();
      const client = clients[name](proxy.url);
      for (const kind of [next, last]) await client[kind]();
      await sleep(800);
      Object.assign(proxy, { delayMs: 5, roundTrips: 0 });
      await client[next]();
      const { roundTrips } = proxy;
      await client.end?.();
      return roundTrips;
    };
    const compare = async (last, next, most) => {
      const [theirs, ...ours] = await Promise.all(
        ['mysql2', 'db', 'mysql2Pool'].map((name) => count(name, last, next)),
      );
      const what = `a ${next} after a ${last}, through db and mysql2Pool: ${ours}`;
      expect.soft(Math.min(...ours), what).toBeGreaterThan(0);
      expect.soft(Math.max(...ours), what).toBeLessThanOrEqual(Math.min(most, theirs));
    };
    // All at once, so that they share one pause.
    await Promise.all(
      ['read', 'transaction'].flatMap((last) => [compare(last, 'read', 1), compare(last, 'transaction', 3)]),
    );
  });
});
