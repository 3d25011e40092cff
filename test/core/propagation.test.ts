import { setTimeout as sleep } from 'node:timers/promises';
import { afterCommit, currentTransaction, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { failure, gate, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const insert = (db, id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);
const nested = (fn) => withTransaction(fn, { propagation: 'nested' });

describe('propagation', () => {
  test.each([
    ['required', 'same', []],
    ['nested', 'same', []],
    ['mandatory', 'same', []],
    ['supports', 'same', []],
    ['requires-new', 'other', [2]],
    ['not-supported', 'none', [2]],
    ['never', 'TX_PROPAGATION', []],
  ])('%s inside a transaction that then fails', async (propagation, expected, survivors) => {
    const db = t.open();
    let relation;
    const attempt = withTransaction(async (outer) => {
      await insert(db, 1);
      const inner = async (tx) => (await insert(db, 2), tx === outer ? 'same' : tx ? 'other' : 'none');
      relation = await withTransaction(inner, { propagation }).catch((error) => error.code);
      expect(currentTransaction()).toBe(outer);
      throw new Error('no');
    });
    expect((await failure(attempt)).message).toBe('no');
    expect(relation).toBe(expected);
    expect(await t.ids()).toEqual(survivors);
  });

  test.each([
    ['required', 'no', []],
    ['nested', 'no', []],
    ['requires-new', 'no', []],
    ['mandatory', 'TX_PROPAGATION', []],
    ['supports', 'no', [1]],
    ['not-supported', 'no', [1]],
    ['never', 'no', [1]],
  ])('%s outside any transaction, failing after a write', async (propagation, expected, survivors) => {
    const db = t.open();
    const error = await failure(
      withTransaction(() => insert(db, 1).then(() => Promise.reject(new Error('no'))), { propagation }),
    );
    expect(error.code ?? error.message).toBe(expected);
    expect(await t.ids()).toEqual(survivors);
  });

  test('joining with another explicit isolation level is refused', async () => {
    const inner = (isolation) => withTransaction(() => 'joined', { isolation });
    await withTransaction(
      async () => {
        expect(await inner('serializable')).toBe('joined');
        expect(await failure(inner('read committed'))).toMatchObject({ code: 'TX_PROPAGATION' });
      },
      { isolation: 'serializable' },
    );
  });

  test('an inner readOnly is ignored', async () => {
    const db = t.open();
    await withTransaction(() => withTransaction(() => insert(db, 1), { readOnly: true }));
    expect(await t.ids()).toEqual([1]);
  });

  test.each([
    [100, Infinity],
    [Infinity, 100],
  ])('an inner maxAgeMs can only shorten (outer %d, inner %d)', async (outer, inner) => {
    const attempt = withTransaction(() => withTransaction(never, { maxAgeMs: inner }), { maxAgeMs: outer });
    expect(await failure(attempt)).toMatchObject({ code: 'TX_TIMEOUT' });
  });

  test('a late scope starts afresh after a commit, and is refused after a rollback', async () => {
    const db = t.open();
    const late = [];
    const leave = (id) => void late.push(sleep(20).then(() => withTransaction(() => insert(db, id))));
    await withTransaction(() => leave(1));
    await failure(withTransaction(() => (leave(2), Promise.reject(new Error('no')))));
    expect(await Promise.allSettled(late)).toMatchObject([{ status: 'fulfilled' }, { reason: { code: 'TX_CLOSED' } }]);
    expect(await t.ids()).toEqual([1]);
  });
});

describe('savepoints', () => {
  test('a failed savepoint undoes only itself, at any depth and as the first statement', async () => {
    const db = t.open();
    await withTransaction(async () => {
      await failure(nested(() => insert(db, 1).then(() => insert(db, 1))));
      await nested(async () => {
        await insert(db, 2);
        await failure(nested(() => insert(db, 3).then(() => insert(db, 3))));
      });
      await failure(nested(() => nested(() => insert(db, 4)).then(() => insert(db, 4))));
      await insert(db, 5);
    });
    expect(await t.ids()).toEqual([2, 5]);
  });

  test('a joined scope that throws dooms only its savepoint', async () => {
    const db = t.open();
    await withTransaction(async () => {
      await insert(db, 1);
      const swallowing = () => withTransaction(() => insert(db, 2).then(() => insert(db, 2))).catch(() => {});
      expect(await failure(nested(swallowing))).toMatchObject({ code: 'TX_ROLLBACK_ONLY', cause: { errno: 1062 } });
    });
    expect(await t.ids()).toEqual([1]);
  });

  test.each([
    ['write', 'INSERT INTO items (id) VALUES (2)', 'TX_ROLLBACK_ONLY', []],
    ['read', 'SELECT * FROM items', undefined, [3]],
  ])("rolling back over a parent's %s", async (_, sql, code, survivors) => {
    const db = t.open();
    const [written, parentDone] = [gate(), gate()];
    const attempt = withTransaction(async () => {
      const inner = nested(async () => {
        await insert(db, 1);
        written.open();
        await parentDone.opened;
        throw new Error('no');
      });
      await written.opened;
      await db.query(sql);
      parentDone.open();
      await failure(inner);
      await insert(db, 3);
    });
    expect(await attempt.catch((error) => error.code)).toBe(code);
    expect(await t.ids()).toEqual(survivors);
  });
});

describe('retries', () => {
  test('rerun after a deadlock, and run only the hooks of the attempt that committed', async () => {
    const db = t.open();
    await t.rows('INSERT INTO items (id) VALUES (1), (2)');
    const locked = [gate(), gate()];
    let attempts = 0;
    let hooks = 0;
    const cross = (first, second) =>
      withTransaction(
        async () => {
          attempts++;
          afterCommit(() => hooks++);
          await db.query('UPDATE items SET n = n + 1 WHERE id = ?', [first]);
          locked[first - 1].open();
          await locked[second - 1].opened;
          await db.query('UPDATE items SET n = n + 1 WHERE id = ?', [second]);
        },
        { retries: 5 },
      );
    await Promise.all([cross(1, 2), cross(2, 1)]);
    expect(attempts).toBeGreaterThan(2);
    expect(hooks).toBe(2);
    expect(await t.rows('SELECT n FROM items')).toEqual([{ n: 2 }, { n: 2 }]);
  });

  test('count as running work when the database closes', async () => {
    const db = t.open();
    let closing;
    const work = async () => {
      await db.query('INSERT INTO items (id) VALUES (1)');
      if (closing) return;
      closing = db.close();
      await db.query("SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213");
    };
    await withTransaction(work, { retries: 1 });
    await closing;
    expect(await t.ids()).toEqual([1]);
  });

  test('stop at the given number, and leave other errors alone', async () => {
    const run = async (error) => {
      let attempts = 0;
      expect(await failure(withTransaction(() => (attempts++, Promise.reject(error)), { retries: 2 }))).toBe(error);
      return attempts;
    };
    const timeout = Object.assign(new Error('timeout'), { code: 'ER_LOCK_WAIT_TIMEOUT' });
    expect(await run(new Error('wrapped', { cause: timeout }))).toBe(3);
    expect(await run(new Error('other'))).toBe(1);
  });
});
