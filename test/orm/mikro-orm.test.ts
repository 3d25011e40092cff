import { EntitySchema, RequestContext } from '@mikro-orm/mysql';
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

  test('so do changes from a scope that never asks for an entity manager', async () => {
    const { em } = await open();
    await mysql.rows('INSERT INTO items (id) VALUES (1)');
    await RequestContext.create(em, async () => {
      const item = await em.findOne(Item, 1);
      const set = (n, ending, options) => withTransaction(() => ((item.n = n), ending?.()), options);
      await set(1);
      await failure(set(2, fail));
      await em.flush();
      expect(await stored()).toEqual([{ id: 1, n: 1 }]);
      await set(3, () => failure(set(4, fail, { propagation: 'nested' })));
      await failure(set(5, () => withTransaction(() => em.count(Item), { propagation: 'requires-new' }).then(fail)));
    });
    expect(await stored()).toEqual([{ id: 1, n: 3 }]);
  });

  test('a rollback leaves earlier changes to be flushed, relations and versions included', async () => {
    const id = { type: 'number', primary: true };
    const Line = new EntitySchema({ name: 'Line', properties: { id, cart: { kind: 'm:1', entity: () => Cart } } });
    const Cart = new EntitySchema({
      name: 'Cart',
      properties: {
        id,
        details: { type: 'json' },
        version: { type: 'number', version: true },
        lines: { kind: '1:m', entity: () => Line, mappedBy: 'cart' },
      },
    });
    const { em, schema } = await open({ entities: [Cart, Line] });
    await schema.refresh({ dropUnknownTables: false });
    await RequestContext.create(em, async () => {
      const cart = em.create(Cart, { details: { tags: [] } });
      await em.flush();
      cart.details.tags.push('kept');
      em.create(Line, { cart: em.create(Cart, { details: {} }) });
      cart.lines.add(em.create(Line, { cart }));
      const undone = async () => {
        cart.details.tags.push('undone');
        em.create(Line, { cart });
        await em.flush();
        throw boom;
      };
      expect(await failure(withTransaction(undone))).toBe(boom);
      await withTransaction(() => {});
    });
    const carts = await em.fork().findAll(Cart, { populate: ['lines'], orderBy: { id: 'asc' } });
    expect(carts.map(({ details, version, lines }) => [details, version, lines.length])).toEqual([
      [{ tags: ['kept'] }, 2, 1],
      [{}, 1, 1],
    ]);
  });

  test("MikroORM's propagation treats it as the existing transaction", async () => {
    const { em } = await open();
    const write = (propagation, id) => em.transactional((inner) => void inner.create(Item, { id }), { propagation });
    const work = withTransaction(async () => {
      const modes = ['requires_new', 'not_supported', 'required', 'nested', 'supports', 'mandatory'];
      for (const [id, propagation] of modes.entries()) await write(propagation, id);
      expect(await em.count(Item)).toBe(6);
      await write('never', 9);
    });
    expect((await failure(work)).code).toBe('TX_PROPAGATION');
    expect(await mysql.ids()).toEqual([0, 1]);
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
