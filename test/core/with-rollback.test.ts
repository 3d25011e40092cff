import { afterCommit, currentTransaction, detach, slowDependency, withRollback, withTransaction } from 'txbound';
import { expect, test, vi } from 'vitest';
import { failure, gate, useDatabase } from '../support/database.js';

const t = useDatabase();
const insert = (db, id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);
const visible = async (db) => (await db.query('SELECT id FROM items ORDER BY id'))[0].map((row) => row.id);

test('the test sees its own writes, and none of them stays', async () => {
  const db = t.open();
  const seen = await withRollback(async () => {
    expect(currentTransaction()).toBeUndefined();
    await insert(db, 1);
    await withTransaction(() => insert(db, 2));
    await failure(withTransaction(() => insert(db, 3).then(() => insert(db, 1))));
    await withTransaction(() => withTransaction(() => insert(db, 4), { propagation: 'requires-new' }));
    return visible(db);
  });
  expect(seen).toEqual([1, 2, 4]);
  expect(await t.ids()).toEqual([]);
});

test('afterCommit and the guard behave as in production', async () => {
  const db = t.open();
  const target = vi.fn(() => insert(db, 2));
  const charge = slowDependency('payments', target);
  await withRollback(async () => {
    expect((await failure(withTransaction(() => insert(db, 1).then(charge)))).code).toBe('SLOW_DEPENDENCY');
    expect(target).not.toHaveBeenCalled();
    await withTransaction(() => insert(db, 1).then(() => afterCommit(charge)));
    expect(target).toHaveBeenCalledOnce();
    expect(await visible(db)).toEqual([1, 2]);
  });
  expect(await t.ids()).toEqual([]);
});

test("a failing test's error comes through", async () => {
  const db = t.open();
  const error = new Error('assertion');
  expect(await failure(withRollback(() => insert(db, 1).then(() => Promise.reject(error))))).toBe(error);
  expect(await t.ids()).toEqual([]);
});

test("a hook's write outlives the failure of the transaction that it overlaps", async () => {
  const db = t.open();
  const [begun, issued] = [gate(), gate()];
  const hook = () => begun.opened.then(() => Promise.all([insert(db, 3), issued.open()]));
  const seen = await withRollback(async () => {
    await withTransaction(() => insert(db, 1).then(() => afterCommit(hook)));
    const second = withTransaction(async () => {
      await insert(db, 2);
      begun.open();
      await issued.opened;
      throw new Error('no');
    });
    expect(await failure(second)).toMatchObject({ message: 'no' });
    return withTransaction(() => visible(db));
  });
  expect(seen).toEqual([1, 3]);
  expect(await t.ids()).toEqual([]);
});

test("the transaction around a requires-new one does not answer for that one's hook", async () => {
  const db = t.open();
  const issued = gate();
  const inner = () => afterCommit(() => Promise.all([insert(db, 1), issued.open()]));
  const seen = await withRollback(async () => {
    await withTransaction(() => withTransaction(inner, { propagation: 'requires-new' }).then(() => issued.opened));
    return withTransaction(() => visible(db));
  });
  expect(seen).toEqual([1]);
});

test('a transaction that waits for a plain write gets it in the end', async () => {
  const db = t.open();
  const seen = await withRollback(async () => {
    await withTransaction(() => insert(db, 1).then(() => detach(() => insert(db, 2))));
    return visible(db);
  });
  expect(seen).toEqual([1, 2]);
  expect(await t.ids()).toEqual([]);
});

test("a hook's failed statement is its own failure", async () => {
  const db = t.open();
  const codes = [];
  const hook = async () => {
    for (const sql of ['SELECT missing', 'DROP TABLE items']) codes.push((await failure(db.query(sql))).code);
  };
  await withRollback(() => withTransaction(() => afterCommit(hook)));
  expect(codes).toEqual(['ER_BAD_FIELD_ERROR', 'STATEMENT_REFUSED']);
});
