import { setTimeout as sleep } from 'node:timers/promises';
import { detach, slowDependency, withRequest, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, failure, gate, never, useDatabase } from '../support/database.js';
import { hangingServer } from '../support/hanging-server.js';
import { insert } from './support.js';

const t = useDatabase();
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const request = (route, fn) => withRequest({ route }, () => withTransaction(fn));
const hang = (db, route, call, count = 20) =>
  times(count, () => request(route, () => db.query('DO 0').then(call)).catch(() => {}));

/** Commits two rows from transactions that are both open at once. */
function needingTwo(db, route, id, call = () => {}) {
  const gates = [gate(), gate()];
  const half = (mine) => async () => {
    await insert(db, id + mine);
    await call();
    gates[mine].open();
    await gates[1 - mine].opened;
  };
  return Promise.all([request(route, half(0)), request(route, half(1))]);
}

describe('beside hung routes', () => {
  test.each([1, 3, 5, 10])(
    'with %d hung on one host, other routes are served, whether or not they call out',
    async (count) => {
      const [down, up] = [await hangingServer(), await hangingServer()];
      up.recover();
      const db = t.open();
      const callUp = () => fetch(up.url).then((response) => response.text());
      await request('healthy', () => insert(db, 1));
      await request('calling', () => insert(db, 2).then(callUp));
      for (let route = 0; route < count; route++) {
        hang(db, `sick ${route}`, () => callUp().then(() => fetch(down.url)));
        await sleep(100);
      }
      await eventually(() => db.snapshot().heldBack.length).toBe(count);

      await needingTwo(db, 'healthy', 3);
      await needingTwo(db, 'calling', 5, callUp);
      await Promise.all(times(100, (id) => request(id % 2 ? 'healthy' : 'calling', () => insert(db, 10 + id))));
      expect(await t.ids()).toHaveLength(106);
    },
  );

  test.each([
    ['a promise', () => never],
    ['a statement', (db) => () => db.query('DO SLEEP(60)')],
  ])('five that have never run hang on %s, and a known route is served', async (_, call) => {
    const db = t.open();
    await request('healthy', () => insert(db, 1));
    for (let route = 0; route < 5; route++) hang(db, `sick ${route}`, call(db));
    await eventually(() => db.snapshot().heldBack.length).toBe(5);
    await needingTwo(db, 'healthy', 2);
    expect(await t.ids()).toEqual([1, 2, 3]);
    expect(db.snapshot().pool.held).toBe(7);
  });

  test('one hung route leaves room for a route that has never run', async () => {
    const db = t.open();
    await db.query('DO 0');
    hang(db, 'sick', never);
    await eventually(() => db.snapshot().pool.held).toBe(6);
    await request('new', () => insert(db, 1));
    expect(await t.ids()).toEqual([1]);
  });
});

test('seven holders that have never run can each make a statement that has never run', async () => {
  const db = t.open();
  const allHold = gate();
  let holding = 0;
  const job = (id) =>
    withRequest({ route: `job ${id}` }, () =>
      db.withConnection(async () => {
        if (++holding === 7) allHold.open();
        await allHold.opened;
        await detach(() => insert(db, id));
      }),
    );
  await Promise.all(times(7, job));
  expect(await t.ids()).toHaveLength(7);
});

describe('a route that is held back', () => {
  const pinned = (db, work) =>
    db.withConnection(() =>
      db
        .query('BEGIN')
        .then(work)
        .then(() => db.query('COMMIT')),
    );

  test.each([
    ['a host', (api) => [`HTTP ${api.host}`, () => fetch(api.url)], (_db, work) => withTransaction(work)],
    ['a host, from a pinned connection', (api) => [`HTTP ${api.host}`, () => fetch(api.url)], pinned],
    [
      'a registered dependency',
      (api) => ['dependency payments', slowDependency('payments', () => api.recovered, { mode: 'warn' })],
      (_db, work) => withTransaction(work),
    ],
  ])('by %s is told why, and recovers by itself', async (_, dependencyOf, transaction) => {
    const api = await hangingServer();
    const [dependency, call] = dependencyOf(api);
    const db = t.open({ acquireTimeoutMs: 2000 });
    await db.query('DO 0');
    const order = (id) =>
      withRequest({ route: 'POST /orders' }, () => transaction(db, () => insert(db, id).then(call)));
    const first = Promise.allSettled(times(10, order));
    const error = await failure(order(10));

    const { holders, heldBack, routes } = db.snapshot();
    expect(error.code).toBe('POOL_TIMEOUT');
    expect(error.message).toMatch(new RegExp(`is held back, because \\d .* stalled while waiting on ${dependency}\\.`));
    expect(error.message).toMatch(
      new RegExp(`on "POST /orders".*thread ${holders[0].threadId}.*admission\\.test\\.ts`),
    );
    expect((await t.sessions()).map(({ ID }) => ID)).toContain(holders[0].threadId);
    expect(heldBack).toEqual([
      { route: 'POST /orders', dependency, holders: expect.arrayContaining([holders[0].id]), waiting: 0 },
    ]);
    expect(t.eventsOf('held-back')).toMatchObject([
      { route: 'POST /orders', dependency, message: expect.stringContaining(dependency) },
    ]);
    expect(routes.find(({ route }) => route === 'POST /orders').calls).toEqual([dependency]);

    const waiting = order(11);
    api.recover();
    await Promise.all([first, waiting, ...times(20, (id) => order(20 + id))]);
    expect((await t.ids()).filter((id) => id >= 10)).toHaveLength(21);
    expect(db.snapshot().heldBack).toEqual([]);
  });

  test('recovers although the calls that hung never end', async () => {
    const db = t.open();
    let call = () => {};
    const charge = slowDependency('payments', async () => call(), { mode: 'warn' });
    const order = (id) => request('POST /orders', () => insert(db, id).then(charge));
    await db.query('DO 0');
    await order(1);
    call = never;
    hang(db, 'POST /orders', charge, 3);
    await eventually(() => db.snapshot().heldBack).toHaveLength(1);
    call = () => {};
    await Promise.all(times(20, (id) => order(10 + id)));
    expect(await t.ids()).toHaveLength(21);
  });
});

test.each([
  ['a lone route', {}, () => {}],
  ['any route, with fairShare off,', { fairShare: false }, (db) => db.query('DO 0')],
])('%s gets the whole pool', async (_, options, other) => {
  const db = t.open({ poolSize: 5, ...options });
  await other(db);
  hang(db, 'only', never, 9);
  await eventually(() => db.snapshot().pool).toMatchObject({ held: 5, waiting: 4 });
});

test.each([
  [2, 2],
  [3, 3],
  [10, 9],
])('beside a health check, a busy route in a pool of %d uses %d', async (poolSize, used) => {
  const db = t.open({ poolSize });
  await withRequest({ route: 'health' }, () => db.query('DO 0'));
  let [held, most] = [0, 0];
  const work = async () => {
    await db.query('DO 0');
    most = Math.max(most, ++held);
    await db.query('DO SLEEP(0.02)');
    held--;
  };
  await Promise.all(times(20 * poolSize, () => request('busy', work)));
  expect(most).toBe(used);
});

test('150 workers that queue patiently on ten connections get no error', async () => {
  const db = t.open();
  const worker = async (index) => {
    for (let round = 0; round < 8; round++) {
      await withTransaction(() => insert(db, 8 * index + round).then(() => db.query('DO SLEEP(0.05)')));
    }
  };
  await Promise.all(times(150, worker));
  expect(await t.ids()).toHaveLength(1200);
});
