import { setTimeout as sleep } from 'node:timers/promises';
import { withRequest, withTransaction } from 'txbound';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, failure, useDatabase, useOwnServer } from '../support/database.js';
import { bump, expectRecovered, insert, lockRows, running } from './support.js';

const connects = (proxy) => proxy.commands.filter((command) => command.includes('CONNECTION_ID() + 0')).length;

describe('a client that leaves', () => {
  const t = useDatabase();
  const threadOf = async (db) => (await db.query('SELECT CONNECTION_ID() AS id'))[0][0].id;

  test.each([
    ['a long statement', /SLEEP/, (db) => db.query('DO SLEEP(60)')],
    ['a prepared statement', /SLEEP/, (db) => db.execute('SELECT SLEEP(?)', [60])],
    ['a wait for a lock', /id = 100/, (db) => bump(db, 100)],
    ['several statements', /SLEEP/, (db) => Promise.all([1, 2, 3].map(() => db.query('DO SLEEP(60)')))],
    ['a stream', /SLEEP/, (db) => db.stream('SELECT SLEEP(60)').toArray()],
  ])('during %s costs no connection', async (_, pattern, stall) => {
    await lockRows(t, 100);
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url, poolSize: 1 });
    const thread = await threadOf(db);
    for (let id = 1; id <= 3; id++) {
      const client = new AbortController();
      const work = () => withTransaction(() => insert(db, id).then(() => stall(db)));
      const outcome = failure(withRequest({ signal: client.signal }, work));
      await running(t, pattern);
      client.abort();
      expect((await outcome).code).toBe('TX_ABORTED');
      await withTransaction(() => insert(db, 10 + id));
    }
    expect(await threadOf(db)).toBe(thread);
    expect(connects(proxy)).toBe(2);
    expect(await t.ids()).toEqual([11, 12, 13, 100]);
  });

  test('never has the next borrower stopped in its place', async () => {
    const db = await t.openWarm({ poolSize: 1 });
    for (let round = 0; round < 25; round++) {
      const client = new AbortController();
      // The statement ends at about the moment of its KILL.
      const work = async () => {
        await insert(db, 1);
        setImmediate(() => client.abort());
        await db.query('DO SLEEP(?)', [0.096 + round / 2000]);
      };
      const [, [[{ interrupted }]]] = await Promise.all([
        failure(withTransaction(work, { signal: client.signal })),
        db.query('SELECT SLEEP(0.02) AS interrupted'),
      ]);
      expect(interrupted).toBe(0);
    }
    expect(await t.ids()).toEqual([]);
  });

  test('at five times capacity, the newest are served, on the same connections', async () => {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url });
    const served = [];
    const outcomes = [];
    for (let id = 0; id < 1000; id++) {
      const work = () => withTransaction(() => insert(db, id).then(() => db.query('DO SLEEP(0.2)')));
      outcomes.push(withRequest({ signal: AbortSignal.timeout(1000) }, work).then(() => served.push(id)));
      outcomes.at(-1).catch(() => {});
      if (id % 5 === 4) await sleep(20);
    }
    await Promise.allSettled(outcomes);
    // In order, nobody after the first second's arrivals would be.
    expect(served.filter((id) => id >= 500).length).toBeGreaterThan(50);
    expect(await t.ids()).toEqual(served.sort((a, b) => a - b));
    expect(connects(proxy)).toBeLessThanOrEqual(20);
    await expectRecovered(t, db);
  });
});

describe('a statement that runs out of time in a transaction that was begun by hand', () => {
  const t = useDatabase();

  test('takes the rest of that transaction with it', async () => {
    await lockRows(t, 100);
    const db = t.open();
    const work = async () => {
      await db.query('BEGIN');
      await insert(db, 1);
      await failure(db.query({ sql: 'UPDATE items SET n = 1 WHERE id = 100', timeout: 200 }));
      await db.query('COMMIT');
    };
    await failure(db.withConnection(work));
    expect(await t.ids()).toEqual([100]);
  });
});

describe('when semi-sync stalls every COMMIT', () => {
  const flags = ['--log-bin', '--plugin-load=semisync_source.so', '--rpl-semi-sync-source-timeout=600000'];
  const t = useOwnServer({ engine: 'mysql-8.4', flags });
  const semiSync = (state) => t.rows(`SET GLOBAL rpl_semi_sync_source_enabled = ${state}`);

  test.each([1, 3])('the server has at most twice a poolSize of %d, and the pool recovers', async (poolSize) => {
    const db = await t.openWarm({ poolSize, maxAgeMs: 300, acquireTimeoutMs: 1000 });
    await semiSync('ON');
    onTestFinished(() => semiSync('OFF'));
    let most = 0;
    for (let id = 0; id < 60; id++) {
      withTransaction(() => insert(db, id)).catch(() => {});
      await sleep(100);
      most = Math.max(most, (await t.sessions()).length);
    }
    expect(most).toBe(2 * poolSize);
    await eventually(() => t.eventsOf('connect-failed')[0]?.message).toMatch(/still has \d killed sessions/);
    await semiSync('OFF');
    await expectRecovered(t, db);
  });
});
