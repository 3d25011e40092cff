import { runInNewContext } from 'node:vm';
import { withTransaction } from 'txbound';
import { createKnex } from 'txbound/knex';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { failure, never, useDatabase } from '../support/database.js';
import { runProgram } from '../support/program.js';

const t = useDatabase();

test('nothing of the library looks like an open handle', async () => {
  // Jest's rule: an async resource is open until it is destroyed, unless its hasRef() says otherwise.
  const { stdout } = await runProgram(
    `const open = [];
    const init = (_id, type, _trigger, resource) => /^txbound/.test(type) && resource.hasRef?.() !== false && open.push(type);
    require('node:async_hooks').createHook({ init }).enable();
    forgetModules();
    const db = require('txbound').createDatabase(options);
    await withTransaction(() => db.stream('SELECT 1').toArray().then(() => afterCommit(() => {})));
    await db.close();
    console.log(open);`,
    t.schema.url,
  );
  expect(stdout).toBe('[]\n');
});

test("once its databases are closed, the library leaves no listener on Node's modules", async () => {
  // Jest shares those modules between test files, so a listener would keep each file's memory for the whole run.
  const { stdout } = await runProgram(
    `const { hasSubscribers } = require('node:diagnostics_channel');
    const hooks = () => Reflect.ownKeys(require('node:http').ClientRequest.prototype).length;
    const before = hooks();
    const print = () => console.log(hasSubscribers('undici:request:create'), hooks() > before);
    const [first, second] = [txbound.createDatabase(options), txbound.createDatabase(options)];
    await Promise.all([first.close(), first.close()]);
    print();
    await second.close();
    print();
    txbound.createDatabase(options);
    print();`,
    t.schema.url,
  );
  expect(stdout).toBe('true true\nfalse false\ntrue true\n');
});

describe('under fake timers', () => {
  function fakeTimers() {
    // mysql2 itself needs the real nextTick.
    vi.useFakeTimers({
      toFake: ['setTimeout', 'clearTimeout', 'setImmediate', 'queueMicrotask', 'performance', 'Date'],
    });
    onTestFinished(() => void vi.useRealTimers());
  }

  test('a test that moves the clock does not age its transaction', async () => {
    fakeTimers();
    const db = t.open();
    await withTransaction(async () => {
      await db.query('INSERT INTO items (id) VALUES (1)');
      expect(vi.getTimerCount()).toBe(0);
      vi.advanceTimersByTime(3_600_000);
      expect(await db.stream('SELECT id FROM items').toArray()).toEqual([{ id: 1 }]);
    });
    expect(await t.ids()).toEqual([1]);
  });

  test('limits and retries keep real time', { timeout: 5000 }, async () => {
    fakeTimers();
    const db = await t.openWarm();
    const hangs = () => db.query('INSERT INTO items (id) VALUES (1)').then(never);
    expect((await failure(withTransaction(hangs, { maxAgeMs: 50 }))).code).toBe('TX_TIMEOUT');
    const work = vi.fn().mockRejectedValueOnce(Object.assign(new Error(), { code: 'ER_LOCK_DEADLOCK' }));
    await withTransaction(() => work(), { retries: 1 });
    expect(await t.ids()).toEqual([]);
  });
});

describe("values from another realm, as Node's own are under Jest", () => {
  test('an error is seen through', async () => {
    const conflict = runInNewContext(
      "new Error('', { cause: Object.assign(new Error(), { code: 'ER_LOCK_DEADLOCK' }) })",
    );
    const work = vi.fn().mockRejectedValueOnce(conflict).mockResolvedValue('second');
    expect(await withTransaction(() => work(), { retries: 1 })).toBe('second');
  });

  test("a date is written in the library's time zone", async () => {
    const knex = createKnex(t.open(), { connection: { timezone: '+05:00' } });
    const [[{ at }]] = await knex.raw('SELECT ? AS at', [runInNewContext('new Date(0)')]);
    expect(at).toBe('1970-01-01 05:00:00.000');
  });
});
