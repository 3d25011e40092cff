import { setTimeout as sleep } from 'node:timers/promises';
import { afterCommit, afterRollback, withTransaction } from 'txbound';
import { describe, expect, test, vi } from 'vitest';
import { eventually, failure, gate, isProxyMode, useDatabase } from '../support/database.js';
import { approachDeadlock, bump, deadlockRival, expectRecovered, insert, lockRows, written } from './support.js';

const t = useDatabase();
const ignore = () => {};
const nested = (fn) => withTransaction(fn, { propagation: 'nested' });

describe('errors that the callback catches', () => {
  test.each([
    ['directly', (db) => bump(db, 101)],
    ['inside a savepoint', (db) => nested(() => bump(db, 101))],
    ['from execute', (db) => db.execute('UPDATE items SET n = 1 WHERE id = ?', [101])],
  ])('after a deadlock caught %s, nothing commits', async (_, provoke) => {
    const db = t.open();
    const rival = await deadlockRival(t);
    const attempt = withTransaction(async () => {
      await insert(db, 1);
      await approachDeadlock(t, db, rival);
      await provoke(db).catch(ignore);
      await insert(db, 2).catch(ignore);
    });
    expect(await failure(attempt)).toMatchObject({ code: 'TX_ROLLBACK_ONLY', cause: { errno: 1213 } });
    await expectRecovered(t, db);
    expect(await written(t)).toEqual([]);
  });

  test('statements sent ahead of a deadlock reject, and one that blocks is killed', async () => {
    const db = t.open();
    const rival = await deadlockRival(t);
    const bystander = await lockRows(t, 200);
    let results;
    const attempt = withTransaction(async () => {
      await approachDeadlock(t, db, rival);
      results = await Promise.allSettled([bump(db, 101), insert(db, 1), bump(db, 200), insert(db, 2)]);
    });
    expect((await failure(attempt)).cause.errno).toBe(1213);
    expect(results.map(({ status }) => status)).toEqual(Array(4).fill('rejected'));
    await eventually(async () => (await t.sessions()).filter((row) => row.INFO)).toEqual([]);
    await bystander.query('ROLLBACK');
    await expectRecovered(t, db);
    expect(await written(t)).toEqual([]);
  });

  test('after a lock timeout or a duplicate key, the rest commits', async () => {
    const db = t.open({ sessionVariables: { innodb_lock_wait_timeout: 1 } });
    await lockRows(t, 100);
    await withTransaction(async () => {
      await insert(db, 1);
      expect((await failure(bump(db, 100))).errno).toBe(1205);
      expect((await failure(insert(db, 1))).errno).toBe(1062);
      await insert(db, 2);
    });
    expect(await written(t)).toEqual([1, 2]);
  });

  test('a joined scope that throws dooms its owner, with the cause', async () => {
    const db = t.open();
    const cause = new Error('inner');
    const attempt = withTransaction(async () => {
      await insert(db, 1);
      await withTransaction(() => Promise.reject(cause)).catch(ignore);
    });
    expect(await failure(attempt)).toMatchObject({ code: 'TX_ROLLBACK_ONLY', cause });
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
  });
});

describe('hidden commits', () => {
  test('DDL between an INSERT and a throw is refused, and nothing commits', async () => {
    const db = t.open();
    const attempt = withTransaction(async () => {
      await insert(db, 1);
      expect((await failure(db.query('CREATE TABLE other (id INT)'))).code).toBe('STATEMENT_REFUSED');
      throw new Error('stop');
    });
    expect((await failure(attempt)).message).toBe('stop');
    expect(await t.rows("SHOW TABLES LIKE 'other'")).toEqual([]);
    expect(await t.ids()).toEqual([]);
    await expectRecovered(t, db);
  });

  const define = async (body) => {
    await t.rows('DROP PROCEDURE IF EXISTS work');
    await t.rows(`CREATE PROCEDURE work() BEGIN ${body}; END`);
  };

  test.each([
    'COMMIT',
    'ROLLBACK',
    'COMMIT; UPDATE items SET n = 1',
    'ROLLBACK; UPDATE items SET n = 1',
    'START TRANSACTION',
    'DROP TABLE IF EXISTS nothing',
    "COMMIT; SIGNAL SQLSTATE '45000'",
  ])('a procedure that runs %s ends in COMMIT_UNKNOWN, with no hook and no retry', async (body) => {
    await define(body);
    const db = t.open();
    const hook = vi.fn();
    const work = vi.fn(async () => {
      afterCommit(hook);
      afterRollback(hook);
      await insert(db, 1);
      await db.query('CALL work()').catch(ignore);
      await insert(db, 2);
    });
    const error = await failure(withTransaction(work, { retries: 2 }));
    expect(error).toMatchObject({ code: 'COMMIT_UNKNOWN', message: expect.stringContaining('procedure') });
    await expectRecovered(t, db);
    expect(await t.ids()).not.toContain(2);
    expect(work).toHaveBeenCalledOnce();
    expect(hook).not.toHaveBeenCalled();
  });

  test('a procedure that leaves the transaction alone is part of it', async () => {
    await define('INSERT INTO items (id) VALUES (5); SELECT 7 AS seven');
    const db = t.open();
    await failure(withTransaction(() => db.query('CALL work()').then(() => Promise.reject(new Error('no')))));
    expect(await t.ids()).toEqual([]);
    const [[rows]] = await withTransaction(() => db.query('CALL work()'));
    expect(rows).toEqual([{ seven: 7 }]);
    expect(await t.ids()).toEqual([5]);
  });

  test('a plain CALL that leaves a transaction open is not a success', async () => {
    await define('START TRANSACTION; INSERT INTO items (id) VALUES (5)');
    const db = t.open({ poolSize: 1 });
    expect((await failure(db.query('CALL work()'))).code).toBe('COMMIT_UNKNOWN');
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
  });
});

describe('work that nobody awaits', () => {
  test.each([
    ['statements', (db, id) => insert(db, id)],
    ['scopes', (db, id) => withTransaction(() => sleep(20).then(() => insert(db, id)))],
  ])('forEach(async) still running %s when the callback returns: nothing commits', async (_, write) => {
    const db = t.open();
    const attempt = withTransaction(async () => {
      await insert(db, 1);
      [2, 3].forEach((id) => write(db, id).catch(ignore));
    });
    expect(await failure(attempt)).toMatchObject({
      code: 'TX_ROLLBACK_ONLY',
      message: expect.stringMatching(/forEach/),
    });
    await sleep(50);
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
  });

  test.each(['commit', 'rollback'])('a forgotten promise that queries after the %s is refused unsent', async (end) => {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url });
    const later = gate();
    let forgotten;
    await withTransaction(async function checkout() {
      await insert(db, 1);
      forgotten = later.opened.then(() => insert(db, 2));
      if (end === 'rollback') throw new Error('no');
    }).catch(ignore);
    later.open();
    const error = await failure(forgotten);
    expect(error.code).toBe('TX_CLOSED');
    expect(error.message).toMatch(/"checkout".*afterCommit.*detach/);
    expect(proxy.commands.join()).not.toContain('VALUES (2)');
    await expectRecovered(t, db);
  });

  test('one branch of Promise.all fails while another writes on: nothing commits', async () => {
    const db = t.open();
    let writer;
    const attempt = withTransaction(() => {
      writer = (async () => {
        for (let id = 1; id < 100; id++) await insert(db, id).then(() => sleep(5));
      })();
      return Promise.all([writer, db.query('SELECT * FROM missing')]);
    });
    expect((await failure(attempt)).errno).toBe(1146);
    expect((await failure(writer)).code).toBe('TX_CLOSED');
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
  });

  test("of two nested scopes at once, only the failed one's rows are undone", async () => {
    const db = t.open();
    const step = (ids, fails) =>
      nested(async () => {
        for (const id of ids) await insert(db, id);
        if (fails) throw new Error('no');
      });
    await withTransaction(() => Promise.allSettled([step([1, 2], false), step([3, 4], true), step([5], false)]));
    expect(await t.ids()).toEqual([1, 2, 5]);
  });
});

describe("the library's own statements fail", () => {
  const opening = isProxyMode ? /START TRANSACTION/ : /autocommit = 0/;

  test.each([
    ['refused', { errno: 1105 }],
    ['cut', 'cut'],
    ['ignored', isProxyMode ? 'lose-reply' : { sql: 'DO 0' }],
  ])('when the opening statement is %s, no write is sent', async (_, fault) => {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url, poolSize: 1 });
    proxy.inject(opening, fault);
    await failure(withTransaction(() => Promise.all([insert(db, 1), insert(db, 2)])));
    expect(proxy.commands.join()).not.toContain('INSERT');
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
  });

  test.each([
    ['refused', { errno: 1105 }],
    ['cut', 'cut'],
    ['never answered', 'silence'],
  ])("when ROLLBACK is %s, the application's error is kept and the session is not reused", async (_, fault) => {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url, poolSize: 1 });
    const error = new Error('mine');
    proxy.inject(/^ROLLBACK/, fault);
    expect(await failure(withTransaction(() => insert(db, 1).then(() => Promise.reject(error))))).toBe(error);
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
  });

  test('a COMMIT that the server refuses is a rollback', async () => {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url, poolSize: 1 });
    const rolledBack = vi.fn();
    proxy.inject(/^COMMIT/, { errno: 1213, sqlState: '40001' });
    const attempt = withTransaction(() => insert(db, 1).then(() => afterRollback(rolledBack)));
    expect((await failure(attempt)).errno).toBe(1213);
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
    expect(rolledBack).toHaveBeenCalledOnce();
  });
});
