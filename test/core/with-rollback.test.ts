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

test("a hook's write outlives the failure of the next transaction", async () => {
  const db = t.open();
  const hook = () => visible(db).then(() => insert(db, 3));
  const seen = await withRollback(async () => {
    await withTransaction(() => insert(db, 1).then(() => afterCommit(hook)));
    const second = withTransaction(() => insert(db, 2).then(() => insert(db, 1)));
    expect(await failure(second)).toMatchObject({ code: 'ER_DUP_ENTRY' });
    return visible(db);
  });
  expect(seen).toEqual([1, 3]);
  expect(await t.ids()).toEqual([]);
});

test('a hook that waits for the next transaction does not hold it up for ever', async () => {
  const db = t.open();
  const next = gate();
  const seen = await withRollback(async () => {
    await withTransaction(() => insert(db, 1).then(() => afterCommit(() => next.opened)));
    await withTransaction(() => insert(db, 2).then(next.open));
    return visible(db);
  });
  expect(seen).toEqual([1, 2]);
});

test('concurrent transactions take turns, so that a failed one undoes only itself', async () => {
  const db = t.open();
  const pair = (first, second) => withTransaction(() => insert(db, first).then(() => insert(db, second)));
  const seen = await withRollback(() =>
    Promise.allSettled([pair(1, 2), pair(3, 3), pair(4, 5)]).then(() => visible(db)),
  );
  expect(seen).toEqual([1, 2, 4, 5]);
});

test('a detached write that a failing transaction would undo fails the test', async () => {
  const db = t.open();
  const work = async () => {
    await insert(db, 1);
    await detach(() => insert(db, 2));
    throw new Error('no');
  };
  const error = await failure(withRollback(() => failure(withTransaction(work))));
  expect(error.code).toBe('TX_ROLLBACK_ONLY');
});
