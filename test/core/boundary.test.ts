import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from 'rxjs';
import {
  afterCommit,
  afterRollback,
  currentTransaction,
  detach,
  inTransaction,
  withRequest,
  withTransaction,
} from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, failure, gate, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const insert = (db, id) => db.query('INSERT INTO items SET ?', [{ id }]);

describe('the boundary', () => {
  test.each(['query', 'execute'])('commits when the callback resolves, and not before (%s)', async (method) => {
    const db = t.open();
    const result = await withTransaction(async () => {
      const [header] = await db[method]('INSERT INTO items (id) VALUES (?)', [1]);
      expect(await t.ids()).toEqual([]);
      const [rows, fields] = await db[method]('SELECT id FROM items');
      return { written: header.affectedRows, rows, column: fields[0].name };
    });
    expect(result).toEqual({ written: 1, rows: [{ id: 1 }], column: 'id' });
    expect(await t.ids()).toEqual([1]);
  });

  test.each([
    ['an array of query builders', (db) => [{ then: (done) => insert(db, 2).then(done) }]],
    ['an Observable', (db) => defer(() => insert(db, 2))],
    ['an Observable', (db) => ({ pages: [defer(() => insert(db, 2))] })],
    [
      'a generator',
      async function* (db) {
        yield await insert(db, 2);
      },
    ],
  ])('refuses %s as the result, whose statements would autocommit', async (what, lazy) => {
    const db = t.open();
    const work = () => insert(db, 1).then(() => lazy(db));
    for (const run of [() => withTransaction(work), inTransaction(work)]) {
      expect(await failure(run())).toMatchObject({ code: 'TX_PROPAGATION', message: expect.stringContaining(what) });
    }
    expect(await t.ids()).toEqual([]);
  });

  test('a returned Readable still gives its values, and its late statements are refused', async () => {
    const db = t.open();
    async function* rows() {
      yield await insert(db, 1);
    }
    const { harmless, late } = await withTransaction(() => ({
      harmless: Readable.from('a'),
      late: Readable.from(rows()),
    }));
    expect(await harmless.toArray()).toEqual(['a']);
    expect((await failure(late.toArray())).code).toBe('TX_CLOSED');
    expect(await t.ids()).toEqual([]);
  });

  test("rolls back when the callback throws, and rejects with the callback's own error", async () => {
    const db = t.open();
    const error = new Error('no');
    const attempt = withTransaction(async () => {
      await insert(db, 1);
      throw error;
    });
    expect(await failure(attempt)).toBe(error);
    expect(await t.ids()).toEqual([]);
    expect(await t.locked()).toBe(false);
  });

  test('a scope with no statement opens no connection', async () => {
    const db = t.open();
    expect(await withTransaction((tx) => tx.threadId)).toBeUndefined();
    expect(db.snapshot().pool).toMatchObject({ held: 0, idle: 0, preparing: 0 });
  });

  test('plain writes and transactions can alternate on one connection', async () => {
    const db = t.open({ poolSize: 1 });
    for (const id of [1, 3]) {
      await withTransaction(() => insert(db, id), { isolation: 'serializable' });
      await withTransaction(() => db.query('SELECT 1'), { readOnly: true });
      await insert(db, id + 1);
      expect((await t.ids()).at(-1)).toBe(id + 1);
    }
    expect(await t.ids()).toEqual([1, 2, 3, 4]);
  });

  test('a lazy thenable that the callback returns runs inside the transaction', async () => {
    const db = t.open();
    const lazy = { then: (resolve) => resolve(insert(db, 1).then(() => currentTransaction()?.name)) };
    expect(await withTransaction(() => lazy, { name: 'outer' })).toBe('outer');
  });

  test('a second database is refused', async () => {
    const [first, second] = [t.open(), t.open({ name: 'second' })];
    const attempt = withTransaction(async () => {
      await insert(first, 1);
      await insert(second, 2);
    });
    expect(await failure(attempt)).toMatchObject({
      code: 'STATEMENT_REFUSED',
      message: expect.stringContaining('"second"'),
    });
    expect(await t.ids()).toEqual([]);
  });

  test('isolation applies to its own transaction only', async () => {
    const db = t.open({ poolSize: 1 });
    const seesOthersCommit = (id, options) =>
      withTransaction(async () => {
        await db.query('SELECT * FROM items');
        await t.rows('INSERT INTO items (id) VALUES (?)', [id]);
        return (await db.query('SELECT * FROM items WHERE id = ?', [id]))[0].length === 1;
      }, options);
    expect(await seesOthersCommit(1, { isolation: 'READ_COMMITTED' })).toBe(true);
    expect(await seesOthersCommit(2)).toBe(false);
  });

  test('readOnly refuses a write, also after a statement that touches no table', async () => {
    const db = t.open();
    const attempt = withTransaction(() => db.query('SELECT 1').then(() => insert(db, 1)), { readOnly: true });
    expect(await failure(attempt)).toMatchObject({ errno: 1792 });
  });

  test("a server's error carries the stack of the code that awaited it", async () => {
    const db = t.open();
    async function placeOrder() {
      await db.query('SELECT * FROM missing');
    }
    expect((await failure(placeOrder())).stack).toContain('placeOrder');
  });

  test('values are taken when the statement is issued', async () => {
    const db = t.open();
    const values = [0];
    await Promise.all([1, 2].map((id) => ((values[0] = id), db.query('INSERT INTO items (id) VALUES (?)', values))));
    expect(await t.ids()).toEqual([1, 2]);
  });

  test('a value that the driver rejects fails its statement alone', async () => {
    const db = t.open();
    await withTransaction(async () => {
      const [bad] = await Promise.allSettled([db.execute('SELECT ?', [undefined]), insert(db, 1)]);
      expect(bad.reason).toBeInstanceOf(TypeError);
    });
    expect(await t.ids()).toEqual([1]);
  });

  test('detach and withRequest start outside the transaction', async () => {
    const db = t.open();
    const attempt = withTransaction(async () => {
      await insert(db, 1);
      await detach(() => insert(db, 2));
      await withRequest({ route: 'job' }, () => insert(db, 3));
      throw new Error('no');
    });
    await failure(attempt);
    expect(await t.ids()).toEqual([2, 3]);
  });
});

describe('signals', () => {
  test.each(['option', 'request'])('an abort rolls back and rejects with TX_ABORTED (%s)', async (carrier) => {
    const db = t.open();
    const controller = new AbortController();
    const { signal } = controller;
    let seen;
    const work = async (tx) => {
      seen = tx.signal;
      await insert(db, 1);
      controller.abort('left');
      await never();
    };
    const attempt =
      carrier === 'option' ? withTransaction(work, { signal }) : withRequest({ signal }, () => withTransaction(work));
    expect(await failure(attempt)).toMatchObject({ code: 'TX_ABORTED', cause: 'left' });
    expect(seen.aborted).toBe(true);
    await eventually(t.locked).toBe(false);
    expect(await t.ids()).toEqual([]);
  });

  test('a signal that has already aborted keeps the callback from running', async () => {
    const attempt = withTransaction(() => expect.fail('ran'), { signal: AbortSignal.abort() });
    expect(await failure(attempt)).toMatchObject({ code: 'TX_ABORTED' });
  });

  test('an abort during the wait for a connection gives up the place in the queue', async () => {
    const db = t.open({ poolSize: 1 });
    const release = gate();
    const holder = withTransaction(() => insert(db, 1).then(() => release.opened));
    const controller = new AbortController();
    const waiters = withRequest({ signal: controller.signal }, () => [
      insert(db, 2),
      withTransaction(() => insert(db, 3)),
    ]);
    controller.abort();
    for (const error of await Promise.all(waiters.map(failure))) expect(error.code).toBe('TX_ABORTED');
    release.open();
    await holder;
    expect(db.snapshot().pool).toMatchObject({ held: 0, waiting: 0 });
    expect(await t.ids()).toEqual([1]);
  });
});

describe('hooks', () => {
  test('start in order, after the connection is returned, outside every scope, and unawaited', async () => {
    const db = t.open();
    const seen = [];
    await withTransaction(async () => {
      await insert(db, 1);
      afterCommit(() => (seen.push(['first', db.snapshot().pool.held, currentTransaction()]), never()));
      afterRollback(() => seen.push('rollback'));
      afterCommit(() => seen.push('second'));
    });
    expect(seen).toEqual([['first', 0, undefined], 'second']);
  });

  test('a failing hook is an event and affects nothing else', async () => {
    const db = t.open();
    const error = new Error('hook');
    await withTransaction(async () => {
      await insert(db, 1);
      afterCommit(() => Promise.reject(error));
      afterCommit(() => insert(db, 2));
    });
    await eventually(t.ids).toEqual([1, 2]);
    expect(t.eventsOf('hook-failed')).toMatchObject([{ error }]);
  });

  test('a rolled-back savepoint drops its afterCommit hooks and keeps its afterRollback hooks', async () => {
    const seen = [];
    await withTransaction(async () => {
      const inner = () => {
        afterCommit(() => seen.push('inner commit'));
        afterRollback(() => seen.push('inner rollback'));
        throw new Error('no');
      };
      await failure(withTransaction(inner, { propagation: 'nested' }));
      afterCommit(() => seen.push('outer commit'));
    });
    expect(seen).toEqual(['inner rollback', 'outer commit']);
  });

  test('throw where there is no live scope', async () => {
    expect(() => afterCommit(() => {})).toThrow(expect.objectContaining({ code: 'TX_PROPAGATION' }));
    let late;
    await withTransaction(() => void (late = sleep(5).then(() => afterRollback(() => {}))));
    expect(await failure(late)).toMatchObject({ code: 'TX_CLOSED' });
  });

  test("a hook's Observable is subscribed to, and its error reported", async () => {
    const db = t.open();
    await withTransaction(async () => {
      await insert(db, 1);
      for (const id of [1, 2]) afterCommit(() => defer(() => insert(db, id)));
    });
    await db.close();
    expect(await t.ids()).toEqual([1, 2]);
    expect(t.eventsOf('hook-failed')).toMatchObject([{ error: { code: 'ER_DUP_ENTRY' } }]);
  });

  test('a hook that names its work with withRequest may still use a closing database', async () => {
    const db = t.open();
    const closing = gate();
    const hook = () => closing.opened.then(() => withRequest({ route: 'mail' }, () => insert(db, 2)));
    await withTransaction(() => insert(db, 1).then(() => afterCommit(hook)));
    await Promise.all([db.close(), closing.open()]);
    expect(await t.ids()).toEqual([1, 2]);
  });

  test('close() waits for a hook, which may still use the database', async () => {
    const db = t.open();
    await withTransaction(async () => {
      await insert(db, 1);
      afterCommit(() => sleep(100).then(() => insert(db, 2)));
    });
    await db.close();
    expect(await t.ids()).toEqual([1, 2]);
  });
});
