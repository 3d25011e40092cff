import { RequestContext } from '@mikro-orm/mysql';
import { withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, failure, gate, useDatabase } from '../support/database.js';
import { instance, Item } from './libraries/mikro-orm.js';

const mysql = useDatabase();
const boom = new Error('boom');
const fail = () => Promise.reject(boom);
const open = (options) => instance(mysql.open(), undefined, options);
const stored = () => mysql.rows('SELECT id, n FROM items ORDER BY id');

describe('inside withTransaction', () => {
  test('each scope is flushed at its end, and a failed flush fails that scope', async () => {
    const { em } = await open();
    const create = (id, options) => withTransaction(() => void em.create(Item, { id }), options);
    await create(1);
    expect((await failure(create(1))).code).toBe('ER_DUP_ENTRY');
    await withTransaction(async () => {
      expect((await failure(create(1, { propagation: 'nested' }))).code).toBe('ER_DUP_ENTRY');
      await create(2, { propagation: 'nested' });
      await create(3);
    });
    await create(4, { readOnly: true });
    expect(await mysql.ids()).toEqual([1, 2, 3]);
  });

  test("transactions do not flush each other's entities", async () => {
    const { em } = await open();
    const flushed = gate();
    await RequestContext.create(em, async () => {
      const undone = withTransaction(async () => {
        em.create(Item, { id: 1 });
        await flushed.opened;
        throw boom;
      });
      await withTransaction(() => em.persist(em.create(Item, { id: 2 })).flush());
      flushed.open();
      await failure(undone);
      await em.flush();
    });
    expect(await mysql.ids()).toEqual([2]);
  });

  test('entities that were loaded before share its fate', async () => {
    const { em } = await open();
    await mysql.rows('INSERT INTO items (id) VALUES (1), (2)');
    await RequestContext.create(em, async () => {
      const [first, second] = await em.findAll(Item, { orderBy: { id: 'asc' } });
      const change = async (n) => {
        first.n = n;
        await em.remove(second).flush();
      };
      await failure(withTransaction(() => change(5).then(fail)));
      await em.flush();
      expect([first.n, await stored()]).toEqual([
        0,
        [
          { id: 1, n: 0 },
          { id: 2, n: 0 },
        ],
      ]);
      await withTransaction(() => change(6));
      expect(await em.findOne(Item, 1)).toBe(first);
      expect(await em.findOne(Item, 2)).toBeNull();
    });
    expect(await stored()).toEqual([{ id: 1, n: 6 }]);
  });

  test('subscribers hear of a commit only once the work has committed', async () => {
    const heard = [];
    const afterTransactionCommit = async () => heard.push(await mysql.ids());
    const afterTransactionRollback = () => heard.push('rollback');
    const { em } = await open({ subscribers: [{ afterTransactionCommit, afterTransactionRollback }] });
    const write = (id) => em.transactional((inner) => void inner.create(Item, { id }));
    await failure(withTransaction(() => write(1).then(fail)));
    await withTransaction(() => write(2));
    await eventually(() => heard).toEqual(['rollback', [2]]);
  });
});

test.each([
  [{ pool: { max: 5 } }, 'as poolSize'],
  [{ replicas: [{}] }, '"replicas" are not supported'],
  [{ onCreateConnection() {} }, 'as sessionVariables'],
  [{ dbName: 'other' }, 'in url or connection'],
])('refuses %o', async (options, message) => {
  await expect(open(options)).rejects.toThrow(message);
});
