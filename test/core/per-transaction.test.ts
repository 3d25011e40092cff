import { AsyncResource } from 'node:async_hooks';
import { perTransaction, withRequest, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { failure, gate, useDatabase } from '../support/database.js';

const t = useDatabase();
const boom = new Error('boom');
const insert = (db, id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);

/** A getter whose values are 1, 2, 3 and so on, in the order in which they are made. */
function numbered() {
  let made = 0;
  return perTransaction(() => ++made);
}

describe('perTransaction gives', () => {
  test('one value for each transaction', async () => {
    const db = t.open();
    const get = numbered();
    const work = (id) => withTransaction(async () => [get(), await insert(db, id).then(() => get())]);
    expect([...(await Promise.all([work(1), work(2)])), await work(3)]).toEqual([1, 2, 3].map((n) => [n, n]));
    expect(await t.ids()).toEqual([1, 2, 3]);
  });

  test.each([
    ['required', 1],
    ['mandatory', 1],
    ['supports', 1],
    ['nested', 1],
    ['requires-new', 2],
    ['not-supported', 2],
  ])('a %s scope value number %i', async (propagation, inner) => {
    const get = numbered();
    const seen = await withTransaction(async () => [get(), await withTransaction(() => get(), { propagation }), get()]);
    expect(seen).toEqual([1, inner, 1]);
  });

  test('the transaction a value that was first asked for in a nested scope', async () => {
    const get = numbered();
    const inNested = () => withTransaction(() => get(), { propagation: 'nested' });
    expect(await withTransaction(async () => [await inNested(), get(), await inNested()])).toEqual([1, 1, 1]);
  });

  test('a new value to each retry', async () => {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url });
    const get = numbered();
    const seen = [];
    proxy.inject(/INSERT/, { errno: 1213, sqlState: '40001' });
    await withTransaction(() => (seen.push(get()), insert(db, 1)), { retries: 1 });
    expect(seen).toEqual([1, 2]);
    expect(await t.ids()).toEqual([1]);
  });

  test('one value for each request, outside its transactions', async () => {
    const get = numbered();
    const request = () => withRequest({}, async () => [get(), await withTransaction(() => get()), get()]);
    expect([await request(), await request()]).toEqual([
      [1, 2, 1],
      [3, 4, 3],
    ]);
  });

  test('a fresh value at each call outside both', () => {
    const get = numbered();
    expect([get(), get(), get()]).toEqual([1, 2, 3]);
  });

  test('each getter its own value, made once even if it is undefined', async () => {
    let calls = 0;
    const [get, getNothing] = [numbered(), perTransaction(() => void calls++)];
    expect(calls).toBe(0);
    expect(await withTransaction(() => [get(), getNothing(), get(), getNothing()])).toEqual([
      1,
      undefined,
      1,
      undefined,
    ]);
    expect(calls).toBe(1);
  });
});

describe('a loader that batches', () => {
  /** Like DataLoader: the calls of one tick share a query, which runs in the first caller's context. */
  function createLoader(db) {
    let batch;
    const dispatch = async (ids) => {
      await new Promise(setImmediate);
      batch = undefined;
      return (await db.query('SELECT id FROM items WHERE id IN (?)', [ids]))[0];
    };
    return async function exists(id) {
      if (!batch) {
        const ids = [];
        batch = { ids, rows: dispatch(ids) };
      }
      batch.ids.push(id);
      return (await batch.rows).some((row) => row.id === id);
    };
  }

  /** A writer and a reader ask for the writer's row in one tick. The writer then rolls back. */
  async function whoSeesTheRow(db, loader) {
    const asked = gate();
    const seen = {};
    const reader = withRequest({}, () => asked.opened.then(() => loader()(1)));
    const writer = withTransaction(async () => {
      await insert(db, 1);
      asked.open();
      seen.writer = await loader()(1);
      seen.reader = await reader;
      throw boom;
    });
    expect(await failure(writer)).toBe(boom);
    expect(await t.ids()).toEqual([]);
    return seen;
  }

  test("shows one caller another's uncommitted row when it is shared", async () => {
    const db = t.open();
    const shared = createLoader(db);
    expect(await whoSeesTheRow(db, () => shared)).toEqual({ writer: true, reader: true });
  });

  test('does not under perTransaction', async () => {
    const db = t.open();
    const loader = perTransaction(() => createLoader(db));
    expect(await whoSeesTheRow(db, loader)).toEqual({ writer: true, reader: false });
  });
});

describe('a shared queue', () => {
  /** Like p-queue: one job at a time, each started by the end of the one before it, and so in that one's context. */
  function createQueue() {
    const jobs = [];
    const drain = async () => {
      for (; jobs.length > 0; jobs.shift()) await jobs[0]();
    };
    return (job) =>
      new Promise((resolve, reject) => {
        if (jobs.push(() => job().then(resolve, reject)) === 1) void drain();
      });
  }

  test.each([
    ["loses a job's write to another caller's rollback", (job) => job, []],
    ['keeps it when jobs are wrapped in AsyncResource.bind', (job) => AsyncResource.bind(job), [2]],
  ])('%s', async (_, wrap, ids) => {
    const db = t.open();
    const enqueue = createQueue();
    const write = (id) => enqueue(wrap(() => insert(db, id)));
    const queued = gate();
    const second = queued.opened.then(() => withTransaction(() => write(2)));
    const first = withTransaction(async () => {
      queued.open();
      await write(1);
      await second;
      throw boom;
    });
    expect(await failure(first)).toBe(boom);
    expect(await t.ids()).toEqual(ids);
  });
});
