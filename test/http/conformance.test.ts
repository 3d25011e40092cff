import { request } from 'node:http';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterCommit, afterRollback, httpAnswerFor, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { insert } from '../faults/support.js';
import { eventually, failure, gate, never, useDatabase } from '../support/database.js';
import { FRAMEWORKS, WRAPPING } from './frameworks.js';

const t = useDatabase();
const ITEM = '/shops/a/items/1';
const CREATED = { status: 201, body: { ok: true } };
const BUSY = { statusCode: 503, message: 'The service is busy. Try again shortly.' };

async function start(serve, db, work, { options, own = () => false } = {}) {
  const url = await serve({ db, work, options, own });
  const post = (path = ITEM, init) => fetch(url + path, { method: 'POST', ...init });
  /** A request whose body the test writes by hand. */
  const open = () =>
    request(url + ITEM, { method: 'POST', agent: false, headers: { 'content-type': 'application/octet-stream' } }).on(
      'error',
      () => {},
    );
  return { url, post, open };
}

const whole = async (response) => [response.status, await response.json()];

describe.each(FRAMEWORKS)('%s', (_, serve) => {
  test.each([
    [ITEM, 'POST /shops/:shop/items/:id'],
    ['/plain/1', 'POST /plain/:id'],
  ])('names %s by its pattern and its request id', async (path, route) => {
    const db = t.open();
    const holder = () => withTransaction(() => db.query('DO 0').then(() => db.snapshot().holders[0]));
    const { post } = await start(serve, db, async () => ({ status: 201, body: await holder() }));
    const headers = { 'x-request-id': `'*/ r-1`, 'content-type': 'application/json' };
    expect(await (await post(`${path}?x=1`, { headers, body: '{}' })).json()).toMatchObject({
      route,
      requestId: `'*/ r-1`,
    });
    expect((await (await post(path)).json()).requestId).toMatch(/^[\da-f-]{36}$/);
  });

  describe.each([
    ['a whole response', () => CREATED, '{"ok":true}'],
    ['a stream', () => ({ status: 201, body: Readable.from([Buffer.from('a'), Buffer.from('b')]) }), 'ab'],
  ])('%s', (_, answer, text) => {
    test.each([
      ['refused', { errno: 3100 }, 'DATABASE_ERROR', []],
      ['unanswered', 'lose-reply', 'COMMIT_UNKNOWN', [1]],
    ])('gives way to an error when COMMIT is %s, and otherwise follows it', async (_, fault, code, ids) => {
      const proxy = await t.proxy();
      proxy.inject(/^COMMIT/, fault);
      const db = t.open({ url: proxy.url });
      const { post } = await start(serve, db, ({ id }) => insert(db, id).then(answer));
      expect(await whole(await post())).toMatchObject([500, { statusCode: 500, code }]);
      expect(await t.ids()).toEqual(ids);

      const response = await post('/shops/a/items/2');
      expect(await t.ids()).toEqual([...ids, 2]);
      expect([response.status, await response.text()]).toEqual([201, text]);
    });
  });

  test.each([
    ['a throw', 500, () => Promise.reject(new Error('no'))],
    ['a status of 422', 422, () => ({ status: 422, body: { ok: false } })],
  ])('%s rolls back', async (_, status, answer) => {
    const db = t.open();
    const hooks = [];
    const { post } = await start(serve, db, async () => {
      afterCommit(() => hooks.push('commit'));
      afterRollback(() => hooks.push('rollback'));
      await insert(db, 1);
      return answer();
    });
    expect((await post()).status).toBe(status);
    expect([await t.ids(), await t.locked(), hooks]).toEqual([[], false, ['rollback']]);
  });

  test('a success in a doomed transaction becomes an error', async () => {
    const db = t.open();
    const work = () => insert(db, 1).then(() => withTransaction(() => insert(db, 1)).catch(() => CREATED));
    expect(await whole(await (await start(serve, db, work)).post())).toMatchObject([500, { code: 'TX_ROLLBACK_ONLY' }]);
    expect(await t.ids()).toEqual([]);
  });

  test.each([ITEM, '/plain/1'])(
    'a timeout on %s is a 503, and a failed statement a 500, with nothing of their messages',
    async (path) => {
      const db = await t.openWarm({ maxAgeMs: 500 });
      let work = () => insert(db, 1).then(never);
      const { post } = await start(serve, db, () => withTransaction(work));
      const busy = await post(path);
      expect([busy.headers.get('retry-after'), ...(await whole(busy))]).toEqual([
        '1',
        503,
        { ...BUSY, code: 'TX_TIMEOUT' },
      ]);
      expect(busy.headers.get('content-type')).toMatch(/^application\/json/);

      work = () => db.query('SELECT secret FROM items');
      expect(await whole(await post(path))).toEqual([500, httpAnswerFor(await failure(work())).body]);
      expect(await t.ids()).toEqual([]);
    },
  );

  test("the application's own error handler comes first, and runs outside the transaction", async () => {
    const db = t.open();
    const logged = [];
    const own = (error) =>
      error.errno === 1062 && logged.push(db.query('INSERT IGNORE INTO items (id) VALUES (9)')) > 0;
    const { post } = await start(serve, db, () => insert(db, 1).then(() => insert(db, 1)), { own });
    expect(await whole(await post())).toEqual([418, 'own']);
    await Promise.all(logged);
    expect(await t.ids()).toEqual([9]);
  });

  test('a client that leaves rolls the transaction back', async () => {
    const db = t.open();
    const resume = gate();
    let late;
    const { open } = await start(serve, db, async () => {
      await insert(db, 1);
      late = resume.opened.then(() => insert(db, 2));
      return late.then(() => CREATED);
    });
    const client = open().end();
    await eventually(t.locked).toBe(true);
    client.destroy();
    await eventually(() => db.snapshot().holders).toEqual([]);
    resume.open();
    expect(await failure(late)).toMatchObject({ code: 'TX_CLOSED', cause: { code: 'TX_ABORTED' } });
    expect([await t.ids(), await t.locked()]).toEqual([[], false]);
  });

  test.each([
    [201, [1]],
    [422, []],
  ])('a write from a listener on the request shares the fate of a %d', async (status, ids) => {
    const db = t.open();
    const listening = gate();
    const { open } = await start(serve, db, async ({ req }) => {
      await new Promise((written) => listening.open(req.resume().once('end', () => written(insert(db, 1)))));
      return { status, body: {} };
    });
    const client = open();
    client.write('a');
    await listening.opened;
    await sleep(20);
    const response = await new Promise((answered) => client.end('b').on('response', answered));
    expect([response.resume().statusCode, await t.ids()]).toEqual([status, ids]);
  });

  test('mounts the live page', async () => {
    const { url } = await start(serve, t.open({ name: 'main' }), never);
    expect(await (await fetch(`${url}/monitor`)).json()).toMatchObject({ name: 'main', holders: [] });
    const page = await fetch(`${url}/monitor`, { headers: { accept: 'text/html' } });
    expect([page.headers.get('content-type'), page.headers.has('content-security-policy')]).toEqual([
      'text/html; charset=utf-8',
      true,
    ]);
    expect(await page.text()).toContain('tests: pool main');
  });
});

describe.each(WRAPPING)('transactional on %s', (_, serve) => {
  test("a failed commit drops the handler's headers, and keeps earlier ones", async () => {
    const proxy = await t.proxy();
    proxy.inject(/^COMMIT/, { errno: 3100 });
    const db = t.open({ url: proxy.url });
    const { post } = await start(serve, db, ({ header }) => {
      header('set-cookie', 'order=1');
      header('location', '/orders/1');
      return insert(db, 1).then(() => CREATED);
    });
    const seen = ({ status, headers }) => [status, headers.getSetCookie(), headers.get('location')];
    expect(seen(await post())).toEqual([500, ['before=1'], null]);
    expect(seen(await post())).toEqual([201, ['before=1', 'order=1'], '/orders/1']);
  });

  test('a stream that a failed commit leaves unsent is closed', async () => {
    const proxy = await t.proxy();
    proxy.inject(/^COMMIT/, { errno: 3100 });
    const db = t.open({ url: proxy.url });
    const body = new Readable({ read: () => body.push(Buffer.alloc(100_000)) });
    const { post } = await start(serve, db, () => insert(db, 1).then(() => ({ status: 201, body })));
    expect((await post()).status).toBe(500);
    await eventually(() => body.destroyed).toBe(true);
  });

  test("a stream's work before its first chunk is part of the transaction, and its failure then rolls back", async () => {
    const db = t.open();
    async function* chunks(id) {
      await sleep(20);
      await insert(db, id);
      yield Buffer.from('sent');
    }
    const { post } = await start(serve, db, ({ id }) =>
      insert(db, 1).then(() => ({ status: 201, body: Readable.from(chunks(id)) })),
    );
    expect([(await post()).status, await t.ids()]).toEqual([500, []]);
    expect([await (await post('/shops/a/items/2')).text(), await t.ids()]).toEqual(['sent', [1, 2]]);
  });

  test('commitOn chooses the statuses that commit', async () => {
    const db = t.open();
    const work = ({ id }) => insert(db, id).then(() => ({ status: Number(id), body: {} }));
    const { post } = await start(serve, db, work, { options: { commitOn: (status) => status < 500 } });
    for (const status of [401, 502]) expect((await post(`/shops/a/items/${status}`)).status).toBe(status);
    expect(await t.ids()).toEqual([401]);
  });

  test('a handler that answers after its timeout changes nothing', async () => {
    const db = await t.openWarm();
    const [resume, done] = [gate(), gate()];
    const work = async ({ header }) => {
      await insert(db, 1);
      await resume.opened;
      setImmediate(done.open);
      header('location', '/orders/1');
      return CREATED;
    };
    const { post } = await start(serve, db, work, { options: { maxAgeMs: 300 } });
    const response = await post();
    resume.open();
    await done.opened;
    expect(await whole(response)).toEqual([503, { ...BUSY, code: 'TX_TIMEOUT' }]);
    expect(await t.ids()).toEqual([]);
  });

  test.each([
    [true, 201],
    [false, 500],
  ])('with readOnly %s, rows that are streamed as the body give %d', async (readOnly, status) => {
    await t.rows('INSERT INTO items (id) VALUES ?', [Array.from({ length: 20_000 }, (_, id) => [id])]);
    const db = t.open();
    const work = () => ({
      status: 201,
      body: db.stream('SELECT id FROM items').map(({ id }) => Buffer.from(`${id}\n`)),
    });
    const response = await (await start(serve, db, work, { options: { readOnly } })).post();
    expect([response.status, (await response.text()).split('\n').length]).toEqual([status, readOnly ? 20_001 : 1]);
    await eventually(() => db.snapshot().holders).toEqual([]);
  });
});
