import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { withRequest, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { eventually, failure, gate, never, useDatabase } from '../support/database.js';
import { expectRecovered, insert, running } from './support.js';

const t = useDatabase();
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const MANY_ROWS = `SELECT a.id FROM items a, items b, items c`;

test('when every holder opens a requires-new, only one fails with POOL_DEADLOCK', async () => {
  const db = t.open({ poolSize: 4, acquireTimeoutMs: 60_000 });
  const allHold = gate();
  let holding = 0;
  const results = await Promise.allSettled(
    times(4, (id) =>
      withTransaction(async () => {
        await insert(db, id);
        if (++holding === 4) allHold.open();
        await allHold.opened;
        await withTransaction(() => insert(db, 10 + id), { propagation: 'requires-new' });
      }),
    ),
  );
  expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(['POOL_DEADLOCK']);
  expect(await t.ids()).toHaveLength(6);
  await expectRecovered(t, db);
});

test('5,000 callers on a stuck pool are each rejected, and their memory is given back', async () => {
  const db = t.open({ poolSize: 1, acquireTimeoutMs: 1000 });
  const release = gate();
  const holder = withTransaction(() => insert(db, 1).then(() => release.opened));
  await eventually(() => db.snapshot().pool.held).toBe(1);
  setFlagsFromString('--expose-gc');
  const references = { routes: [], errors: [] };
  const alive = (kind) => {
    runInNewContext('gc')();
    return references[kind].filter((reference) => reference.deref()).length;
  };
  const codes = await Promise.all(
    times(5000, async () => {
      // The library copies a statement's values, but holds a waiting caller's request as it is.
      const route = () => 'POST /orders';
      references.routes.push(new WeakRef(route));
      const error = await failure(withRequest({ route }, () => withTransaction(() => insert(db, 2))));
      references.errors.push(new WeakRef(error));
      return error.code;
    }),
  );
  expect(new Set(codes)).toEqual(new Set(['POOL_TIMEOUT']));
  // V8's background compiler holds on to a closure while it works on it.
  await eventually(() => ({ routes: alive('routes'), errors: alive('errors') })).toEqual({ routes: 0, errors: 0 });
  release.open();
  await holder;
  await expectRecovered(t, db);
});

test('close() with running, queued and stuck work settles every promise and leaves no session', async () => {
  const db = t.open({ poolSize: 3 });
  const finish = gate();
  const work = {
    finishing: withTransaction(() => insert(db, 1).then(() => finish.opened)),
    stuck: withTransaction(() => insert(db, 2).then(never)),
    inStatement: withTransaction(() => insert(db, 3).then(() => db.query('SELECT SLEEP(60)'))),
    queued: withTransaction(() => insert(db, 4).then(never)),
    stillQueued: withTransaction(() => insert(db, 5)),
  };
  const outcomes = Promise.allSettled(Object.values(work));
  await running(t, /SLEEP/);
  const closed = db.close({ graceMs: 1000 });
  expect((await failure(insert(db, 6))).code).toBe('POOL_CLOSED');
  finish.open();
  await closed;
  expect((await outcomes).map(({ reason }) => reason?.code)).toEqual([undefined, ...Array(4).fill('POOL_CLOSED')]);
  await eventually(t.sessions).toEqual([]);
  expect(await t.ids()).toEqual([1]);
});

test('close() during a reset or a connect leaves no session', async () => {
  const proxy = await t.proxy();
  const db = t.open({ url: proxy.url });
  await db.withConnection(async () => {
    await db.query('SET @dirty = 1');
    proxy.delayMs = 200;
  });
  const waiting = Promise.allSettled([db.query('DO 0'), db.query('DO 0')]);
  await db.close({ graceMs: 0 });
  expect((await waiting).map(({ reason }) => reason?.code)).toEqual(['POOL_CLOSED', 'POOL_CLOSED']);
  await eventually(t.sessions).toEqual([]);
});

describe('what a borrower leaves behind, the next one does not see', () => {
  const STATE = `SELECT @x AS x, @@time_zone AS zone, @@sql_mode AS mode, @@character_set_client AS charset,
    DATABASE() AS \`schema\`, IS_USED_LOCK(DATABASE()) AS \`lock\`, (SELECT COUNT(*) FROM items) AS items`;
  const LEAVINGS = [
    'SET @x = 1',
    'select @x := 1',
    'SELECT 1 INTO @x',
    "SET time_zone = '+05:00'",
    "SET sql_mode = 'ANSI'",
    'SET NAMES latin1',
    'USE information_schema',
    'CREATE TEMPORARY TABLE items SELECT 1 AS id',
    'SELECT GET_LOCK(DATABASE(), 0)',
  ];

  test.each(LEAVINGS)('%s', async (sql) => {
    const db = t.open({ poolSize: 1, sessionVariables: { time_zone: '+01:00' } });
    const [clean] = await db.withConnection(() => db.query(STATE));
    expect(clean[0].zone).toBe('+01:00');
    await withTransaction(() => db.query(sql));
    expect((await db.withConnection(() => db.query(STATE)))[0]).toEqual(clean);
    await db.withConnection(() => db.query(sql));
    expect((await withTransaction(() => db.query(STATE)))[0]).toEqual(clean);
  });

  test.each(['BEGIN', 'SET autocommit = 0'])('a transaction left open by %s', async (opening) => {
    const db = t.open({ poolSize: 1 });
    const leftOpen = db.withConnection(() => db.query(opening).then(() => insert(db, 1)));
    expect((await failure(leftOpen)).code).toBe('TX_ROLLBACK_ONLY');
    await insert(db, 2);
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([2]);
  });

  test('a variable that a trigger sets', async () => {
    const db = t.open({ poolSize: 1 });
    await t.rows('CREATE TABLE audited (id INT)');
    await t.rows('CREATE TRIGGER note BEFORE INSERT ON audited FOR EACH ROW SET @x = NEW.id');
    await db.query('INSERT INTO audited VALUES (7)');
    expect((await db.withConnection(() => db.query('SELECT @x AS x')))[0]).toEqual([{ x: null }]);
  });
});

describe('streams', () => {
  const fill = () => t.rows('INSERT INTO items (id) VALUES ?', [times(100, (id) => [id])]);

  test.each(['destroyed', 'forgotten'])('one that is %s half-read gives its connection back', async (how) => {
    await fill();
    const db = t.open({ poolSize: 1 });
    const rows = db.stream({ sql: MANY_ROWS, maxAgeMs: how === 'forgotten' ? 1500 : 60_000 });
    await rows[Symbol.asyncIterator]().next();
    if (how === 'destroyed') rows.destroy();
    await expectRecovered(t, db);
    await eventually(async () => (await t.sessions()).filter((row) => row.INFO)).toEqual([]);
  });

  test('a reader that writes inside the loop, past the buffer, fails clearly', async () => {
    await fill();
    const db = t.open({ poolSize: 1 });
    const attempt = withTransaction(async () => {
      for await (const _row of db.stream(MANY_ROWS)) await db.query('UPDATE items SET n = 1');
    });
    expect(await failure(attempt)).toMatchObject({
      code: 'STATEMENT_REFUSED',
      message: expect.stringMatching(/LIMIT/),
    });
    await expectRecovered(t, db);
    expect(await t.rows('SELECT id FROM items WHERE n = 1')).toEqual([]);
  });
});
