import { setTimeout as sleep } from 'node:timers/promises';
import { afterCommit, afterRollback, withTransaction } from 'txbound';
import { beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { eventually, failure, never, useDatabase } from '../support/database.js';
import { approachDeadlock, bump, deadlockRival, expectRecovered, insert, written } from './support.js';

const t = useDatabase();
const ignore = () => {};
const boom = new Error('boom');

/** Each dooms the current transaction and returns normally. */
const DOOMS = [
  {
    name: 'its connection is killed',
    cause: { code: expect.stringMatching(/^(PROTOCOL_CONNECTION_LOST|ECONNRESET)$/) },
    doom: (_db, tx) => t.rows(`KILL ${tx.threadId}`),
  },
  {
    name: "a joined scope's error is caught",
    cause: boom,
    doom: () => withTransaction(() => Promise.reject(boom)).catch(ignore),
  },
  {
    name: 'a deadlock is caught',
    cause: { errno: 1213 },
    async doom(db) {
      await approachDeadlock(t, db, await deadlockRival(t));
      await bump(db, 101).catch(ignore);
    },
  },
];

describe.each(DOOMS)('when $name', ({ cause, doom }) => {
  const reason = { code: 'TX_ROLLBACK_ONLY', cause };

  test('the signal aborts with the true cause, and a callback that waits on it rejects with that', async () => {
    const db = t.open();
    let signal;
    const attempt = withTransaction(
      async (tx) => {
        signal = tx.signal;
        await insert(db, 1);
        await doom(db, tx);
        await sleep(60_000, undefined, { signal });
      },
      { maxAgeMs: Infinity },
    );
    const error = await failure(attempt);
    expect(error).toMatchObject(reason);
    expect(error).toBe(signal.reason);
    await expectRecovered(t, db);
    expect(await written(t)).toEqual([]);
  });

  test('a signal that is first read afterwards has aborted', async () => {
    const db = t.open();
    let seen;
    const attempt = withTransaction(async (tx) => {
      await insert(db, 1);
      await doom(db, tx);
      await eventually(() => db.snapshot().pool.held).toBe(0);
      seen = tx.signal.reason;
    });
    expect(await failure(attempt)).toMatchObject(reason);
    expect(seen).toMatchObject(reason);
    expect(await written(t)).toEqual([]);
  });

  test('a callback that never settles gets the true cause at its age limit, and no timeout is reported', async () => {
    const db = await t.openWarm();
    const stuck = (tx) => insert(db, 1).then(() => doom(db, tx).then(never));
    expect(await failure(withTransaction(stuck, { maxAgeMs: 1500 }))).toMatchObject(reason);
    await expectRecovered(t, db);
    expect(await written(t)).toEqual([]);
    expect(t.eventsOf('timeout')).toEqual([]);
  });
});

test('a savepoint that fails leaves the signal alone', async () => {
  const db = t.open();
  const aborted = await withTransaction(async ({ signal }) => {
    const joinedScopeThrows = () => insert(db, 1).then(() => withTransaction(() => Promise.reject(boom)));
    await withTransaction(joinedScopeThrows, { propagation: 'nested' }).catch(ignore);
    await insert(db, 2);
    return signal.aborted;
  });
  expect(aborted).toBe(false);
  expect(await t.ids()).toEqual([2]);
});

describe('a rollback that the server warns about', () => {
  beforeAll(async () => {
    await t.rows('CREATE TABLE legacy (id INT) ENGINE = MyISAM');
    await t.rows(`CREATE FUNCTION make_scratch() RETURNS INT
      BEGIN CREATE TEMPORARY TABLE scratch (n INT); RETURN 1; END`);
  });
  beforeEach(() => t.rows('DELETE FROM legacy'));

  test.each([
    ['an error of its own', boom],
    ['a lock timeout', Object.assign(new Error('Lock wait timeout'), { code: 'ER_LOCK_WAIT_TIMEOUT', errno: 1205 })],
  ])('after a write to a MyISAM table and %s, the outcome is unknown, with no retry and no hook', async (_, thrown) => {
    const db = t.open();
    const hook = vi.fn();
    const work = vi.fn(async () => {
      afterCommit(hook);
      afterRollback(hook);
      await insert(db, 1);
      await db.query('INSERT INTO legacy VALUES (1)');
      throw thrown;
    });
    const error = await failure(withTransaction(work, { retries: 2 }));
    expect(error.code).toBe('COMMIT_UNKNOWN');
    expect(error.cause).toBe(thrown);
    await expectRecovered(t, db);
    expect(await t.rows('SELECT id FROM legacy')).toEqual([{ id: 1 }]);
    expect(await t.ids()).toEqual([]);
    expect(work).toHaveBeenCalledOnce();
    expect(hook).not.toHaveBeenCalled();
  });

  test('the outcome is also unknown if the warning cannot be read', async () => {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url });
    proxy.inject(/SHOW WARNINGS/, 'cut');
    const attempt = withTransaction(() => db.query('INSERT INTO legacy VALUES (1)').then(() => Promise.reject(boom)));
    expect(await failure(attempt)).toMatchObject({ code: 'COMMIT_UNKNOWN', cause: boom });
    expect(await t.rows('SELECT id FROM legacy')).toEqual([{ id: 1 }]);
  });

  test('a procedure does not hide a write to a MyISAM table', async () => {
    await t.rows('CREATE PROCEDURE write_legacy() INSERT INTO legacy VALUES (1)');
    const db = t.open();
    const attempt = withTransaction(async () => {
      await insert(db, 1);
      await db.query('CALL write_legacy()');
      throw boom;
    });
    expect(await failure(attempt)).toMatchObject({ code: 'COMMIT_UNKNOWN', cause: boom });
  });

  test.each([
    'CREATE TEMPORARY TABLE scratch (id INT)',
    'CREATE TEMPORARY TABLE scratch (id INT); INSERT INTO scratch VALUES (1); DROP TEMPORARY TABLE scratch',
    'SELECT make_scratch()',
    'SELECT id FROM legacy',
    "DO CAST('not a number' AS SIGNED)",
  ])("after %s, the callback's error is kept", async (script) => {
    const db = t.open();
    const rolledBack = vi.fn();
    const attempt = withTransaction(async () => {
      afterRollback(rolledBack);
      await insert(db, 1);
      for (const sql of script.split('; ')) await db.query(sql);
      throw boom;
    });
    expect(await failure(attempt)).toBe(boom);
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
    expect(rolledBack).toHaveBeenCalledOnce();
  });
});
