import { withRequest, withTransaction } from 'txbound';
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
});
