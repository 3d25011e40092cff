import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { Readable } from 'node:stream';
import { finished, pipeline } from 'node:stream/promises';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import busboy from 'busboy';
import knex from 'knex';
import { afterCommit, afterRollback, currentTransaction, withRollback, withTransaction } from 'txbound';
import { transactional } from 'txbound/express';
import { knexConfig } from 'txbound/knex';
import { describe, expect, test, vi } from 'vitest';
import { eventually, failure, gate, never, useDatabase } from '../support/database.js';
import { insert, serve, startRequest, VERSIONS } from './support.js';

const t = useDatabase();
const FILE = fileURLToPath(import.meta.url);
const BIG = 'x'.repeat(100_000);

/** Each way to answer, with the status and the body that it gives. */
const ANSWERS = {
  json: [(res) => res.status(201).json({ ok: true }), 201, '{"ok":true}'],
  send: [(res) => res.send('sent'), 200, 'sent'],
  end: [(res) => res.status(204).end(), 204, ''],
  writeHead: [(res) => res.writeHead(202, { 'x-more': '1' }).end('head'), 202, 'head'],
  write: [(res) => (res.write('a'), res.write('b'), res.end('c')), 200, 'abc'],
  flushHeaders: [(res) => (res.flushHeaders(), void setTimeout(() => res.end('late'), 20)), 200, 'late'],
  pipe: [(res) => Readable.from([BIG, BIG, BIG]).pipe(res), 200, BIG.repeat(3)],
  pipeline: [(res) => pipeline(Readable.from([BIG, 'end']), res), 200, `${BIG}end`],
  'an empty pipeline': [(res) => pipeline(Readable.from([]), res), 200, ''],
  'an awaited flush and finish': [(res) => (res.flushHeaders(), finished(res.end('done'))), 200, 'done'],
  sendFile: [(res) => res.sendFile(FILE, { dotfiles: 'allow' }), 200, readFileSync(FILE, 'utf8')],
  redirect: [(res) => res.redirect(303, '/next'), 303, 'See Other. Redirecting to /next'],
};

describe.each(VERSIONS)('%s', (_, express) => {
  const serveOne = (handler, options) => serve(express, (app) => app.get('/', transactional(handler, options)));

  test('statements that follow an end with a callback are part of the transaction', async () => {
    const db = t.open();
    const sent = vi.fn();
    const server = await serveOne(async (_req, res) => {
      res.end('done', sent);
      await db.query('DO SLEEP(0.02)');
      await insert(db, 1);
    });
    expect(await (await server.fetch('/')).text()).toBe('done');
    expect(await t.ids()).toEqual([1]);
    await eventually(() => sent).toHaveBeenCalledOnce();
  });

  describe.each(Object.entries(ANSWERS))('a response by %s', (_, [answer, status, body]) => {
    const serveAnswer = (db) =>
      serve(express, (app) => {
        app.use((_req, res, next) => (res.cookie('before', '1').set('x-shared', 'before'), next()));
        app.get(
          '/',
          transactional(async (_req, res) => {
            await insert(db, 1);
            await answer(res.cookie('order', '1').set({ 'x-order': '1', 'x-shared': 'handler' }));
          }),
        );
      });

    test('arrives whole, and only after the commit', async () => {
      const proxy = await t.proxy();
      proxy.inject(/^COMMIT/, { sql: 'BEGIN NOT A STATEMENT' });
      const server = await serveAnswer(t.open({ url: proxy.url }));
      expect((await server.fetch()).status).toBe(500);

      const response = await server.fetch();
      expect(await t.ids()).toEqual([1]);
      expect([response.status, await response.text()]).toEqual([status, body]);
      expect(response.headers.getSetCookie()).toHaveLength(2);
    });

    test.each([
      ['refused', { errno: 3100 }, 'DATABASE_ERROR', []],
      ['unanswered', 'lose-reply', 'COMMIT_UNKNOWN', [1]],
    ])('gives way to an error when COMMIT is %s', async (_, fault, code, ids) => {
      const proxy = await t.proxy();
      proxy.inject(/^COMMIT/, fault);
      const response = await (await serveAnswer(t.open({ url: proxy.url }))).fetch();
      expect([response.status, (await response.json()).code]).toEqual([500, code]);
      expect(response.headers.getSetCookie()).toEqual(['before=1; Path=/']);
      expect(response.headers.get('x-shared')).toBe('before');
      for (const name of ['x-order', 'x-more', 'location', 'last-modified', 'retry-after']) {
        expect(response.headers.has(name), name).toBe(false);
      }
      expect(await t.ids()).toEqual(ids);
    });
  });

  test('a whole response waits for the rest of the handler, which can still undo it', async () => {
    const db = t.open();
    const server = await serveOne(async (req, res) => {
      res.on('finish', () => {});
      res.json({ sent: res.headersSent });
      await sleep(30);
      await insert(db, 1);
      if (req.query.fail) throw new Error('after the response');
    });
    expect((await server.fetch('/?fail=1')).status).toBe(500);
    expect(await t.ids()).toEqual([]);
    expect(await (await server.fetch()).json()).toEqual({ sent: false });
    expect(await t.ids()).toEqual([1]);
  });

  test.each([
    ['finished', (res) => finished(res).catch(() => {})],
    ['once', (res) => once(res, 'finish').catch(() => {})],
    ['a callback to end', (res) => res.end('sent', () => {})],
  ])('a clean-up by %s does not commit half of the work', async (_, listen) => {
    const db = t.open();
    const server = await serveOne(async (req, res) => {
      await insert(db, 1);
      listen(res);
      res.end();
      await sleep(50);
      await insert(db, req.query.id);
    });
    expect([(await server.fetch('/?id=1')).status, await t.ids()]).toEqual([500, []]);
    expect([(await server.fetch('/?id=2')).status, await t.ids()]).toEqual([200, [1, 2]]);
  });

  test.each([
    ['finished', (res) => finished(res.send('done'))],
    ['a listener', (res) => new Promise((done) => res.send('done').on('finish', done))],
    ['a callback to end', (res) => new Promise((done) => res.end('done', done))],
  ])('a handler that waits for its whole response by %s is rolled back, and told why', async (_, wait) => {
    const db = await t.openWarm();
    const server = await serveOne((_req, res) => insert(db, 1).then(() => wait(res)), { maxAgeMs: 500 });
    expect([(await server.fetch()).status, await t.ids()]).toEqual([503, []]);
    expect(server.errors).toMatchObject([
      { code: 'TX_TIMEOUT', message: expect.stringContaining('must not wait for it') },
    ]);
  });

  test("writes from busboy roll back with a 422, and those of earlier middleware's listeners do not", async () => {
    const db = t.open();
    const audits = [];
    const server = await serve(express, (app) => {
      app.use((req, _res, next) => (req.on('end', () => audits.push(insert(db, 9))), next()));
      const upload = (req, res) => {
        const writes = [];
        const form = busboy(req).on('field', (_name, id) => writes.push(insert(db, id)));
        req.pipe(form).on('close', () => Promise.all(writes).then(() => res.sendStatus(422)));
      };
      app.post('/', transactional(upload));
    });
    async function* body() {
      for (const part of ['a=1&', 'b=2&', 'c=3']) yield await sleep(20, Buffer.from(part));
    }
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    expect((await server.fetch('/', { method: 'POST', headers, body: body(), duplex: 'half' })).status).toBe(422);
    await Promise.all(audits);
    expect(await t.ids()).toEqual([9]);
  });

  test('a whole response from an async listener waits for the rest of that listener', async () => {
    const db = t.open();
    const handler = (req, res) =>
      void req.resume().on('end', async () => {
        await insert(db, 1);
        res.json('saved');
        await sleep(30);
        await insert(db, req.query.id);
      });
    const server = await serveOne(handler);
    expect([(await server.fetch('/?id=1')).status, await t.ids()]).toEqual([500, []]);
    expect([(await server.fetch('/?id=2')).status, await t.ids()]).toEqual([200, [1, 2]]);
  });

  test('a listener that fires after the rollback cannot write, and one that was removed does not fire', async () => {
    const db = t.open();
    const [late, removed] = [gate(), vi.fn()];
    const server = await serve(express, (app) => {
      const refuse = (req, res) => {
        req.once('data', removed).off('data', removed);
        req.once('end', () => late.open(failure(insert(db, 1)))).resume();
        res.sendStatus(422);
      };
      app.post('/', transactional(refuse));
    });
    const client = request(server.url, { method: 'POST', headers: { connection: 'keep-alive' } }).on('error', () => {});
    client.write('a');
    await once(client, 'response');
    client.end('b');
    expect([(await late.opened).code, await t.ids(), removed.mock.calls]).toEqual(['TX_CLOSED', [], []]);
  });

  test('a held response that has ended says so, and takes no more output', async () => {
    const seen = [];
    const server = await serveOne((_req, res) => {
      seen.push(res.writableEnded);
      res.json('first');
      seen.push(res.writableEnded);
      res.statusMessage = '好';
      res.write('second', (error) => seen.push(error.message));
      res.end('third');
    });
    const response = await server.fetch();
    expect([response.statusText, await response.json()]).toEqual(['OK', 'first']);
    expect(seen).toEqual([false, true, 'The response had already been ended.']);
  });

  test('a client that leaves while its whole response is held rolls the transaction back', async () => {
    const db = t.open();
    const server = await serveOne(async (_req, res) => {
      await insert(db, 1);
      res.json('held');
      hangUp();
      await once(res, 'close');
    });
    const hangUp = startRequest(server.url);
    await eventually(() => server.errors).toMatchObject([{ code: 'TX_ABORTED' }]);
    expect(await t.ids()).toEqual([]);
  });

  test.each([
    ['a savepoint', (_db, work) => withTransaction(work, { propagation: 'nested' })],
    ['a transaction of its own', (_db, work) => withTransaction(work, { propagation: 'requires-new' })],
    ["a query builder's transaction", (db, work) => knex(knexConfig(db)).transaction(work)],
  ])('success from %s that then fails is not sent', async (_, inner) => {
    const db = t.open();
    const server = await serveOne(async (_req, res) => {
      await insert(db, 1);
      const answerThenFail = async () => {
        await insert(db, 2);
        res.sendStatus(201);
        throw new Error('after the response');
      };
      await failure(inner(db, answerThenFail));
    });
    expect(await (await server.fetch()).json()).toMatchObject({ statusCode: 500, code: 'TX_ROLLBACK_ONLY' });
    expect(await t.ids()).toEqual([]);
  });

  test('a callback-style handler that fails straight after its answer rolls back', async () => {
    const db = t.open();
    const server = await serveOne((_req, res, next) => {
      const twice = insert(db, 1).then(() => insert(db, 1));
      twice.finally(() => res.end()).catch(next);
    });
    expect((await server.fetch()).status).toBe(500);
    expect(await t.ids()).toEqual([]);
  });

  test('a held response behaves as a sent one', async () => {
    const seen = [];
    const server = await serveOne((_req, res) => {
      res.json('first');
      seen.push(res.headersSent);
      for (const again of [() => res.status(202).json('second'), () => res.writeHead(500)]) {
        expect(again).toThrow(expect.objectContaining({ code: 'ERR_HTTP_HEADERS_SENT' }));
      }
    });
    const response = await server.fetch();
    expect([response.status, await response.json(), seen]).toEqual([200, 'first', [true]]);
  });

  test.each([
    ['a number as the body', (res) => res.end(42)],
    ['an undefined status', (res) => res.status(undefined).json('failed')],
    ['a status of 0', (res) => Object.assign(res, { statusCode: 0 }).end()],
    ['a bad status message', (res) => Object.assign(res, { statusMessage: '好' }).end()],
    ['a bad status message with writeHead', (res) => Object.assign(res, { statusMessage: '好' }).writeHead(200).end()],
    ['a bad header', (res) => res.writeHead(200, { 'x-bad': 'a\nb' }).end()],
  ])('%s is refused before the commit', async (_, answer) => {
    const db = t.open();
    const server = await serveOne((_req, res) => insert(db, 1).then(() => answer(res)));
    expect((await server.fetch()).status).toBe(500);
    expect(await t.ids()).toEqual([]);
  });

  test('a callback-style handler keeps its transaction until it answers', async () => {
    const db = t.open();
    const server = await serveOne((req, res, next) => {
      setTimeout(() => {
        insert(db, 1).then(() => {
          res.send('ok');
          if (req.query.fail) next(new Error('no'));
        }, next);
      }, 10);
    });
    expect((await server.fetch('/?fail=1')).status).toBe(500);
    expect(await t.ids()).toEqual([]);
    expect(await (await server.fetch()).text()).toBe('ok');
    expect(await t.ids()).toEqual([1]);
  });

  test.each([
    ['a throw', 500, () => Promise.reject(new Error('no'))],
    ['a rejection with no error', 500, () => Promise.reject()],
    ['next(error)', 418, (_res, next) => next(Object.assign(new Error('no'), { status: 418 }))],
    ['a status of 400', 400, (res) => res.status(400).json({})],
    ['a status in writeHead', 409, (res) => res.writeHead(409).end()],
    ['a streamed error', 502, (res) => (res.status(502).write('a'), res.end())],
    ['a missing file', 404, (res) => res.sendFile('/txbound-no-such-file')],
  ])('%s rolls back', async (_, status, answer) => {
    const db = t.open();
    const hooks = [];
    const server = await serveOne(async (_req, res, next) => {
      afterCommit(() => hooks.push('commit'));
      afterRollback(() => hooks.push('rollback'));
      await insert(db, 1);
      await answer(res, next);
    });
    expect((await server.fetch()).status).toBe(status);
    expect([await t.ids(), await t.locked(), hooks]).toEqual([[], false, ['rollback']]);
  });

  test('commitOn chooses the statuses that commit', async () => {
    const db = t.open();
    const server = await serveOne(
      ({ query }, res) => insert(db, query.status).then(() => res.sendStatus(Number(query.status))),
      { commitOn: (status) => status < 500 },
    );
    expect((await server.fetch('/?status=401')).status).toBe(401);
    expect((await server.fetch('/?status=500')).status).toBe(500);
    expect(await t.ids()).toEqual([401]);
  });

  test('a success in a doomed transaction becomes an error, and an error is sent as it is', async () => {
    const db = t.open();
    const server = await serveOne(async (req, res) => {
      await insert(db, 1);
      await withTransaction(() => insert(db, 1)).catch(() => res.sendStatus(Number(req.query.status)));
    });
    expect((await (await server.fetch('/?status=200')).json()).code).toBe('TX_ROLLBACK_ONLY');
    expect((await server.fetch('/?status=409')).status).toBe(409);
    expect(await t.ids()).toEqual([]);
  });

  test.each([undefined, 'route'])('next(%s) commits, and then continues outside the transaction', async (signal) => {
    const db = t.open();
    const server = await serve(express, (app) => {
      app.get(
        '/',
        transactional(async (_req, _res, next) => {
          next(signal);
          await insert(db, 1);
        }),
      );
      app.get('/', async (_req, res) => {
        const committed = await t.ids();
        await insert(db, 2);
        res.json({ committed, inside: currentTransaction() !== undefined });
      });
    });
    expect(await (await server.fetch()).json()).toEqual({ committed: [1], inside: false });
    expect(await t.ids()).toEqual([1, 2]);
  });

  test('two wrapped handlers in a row are two transactions, and one that calls another is one', async () => {
    const db = t.open({ poolSize: 1 });
    const second = transactional(async (req, res) => {
      await insert(db, 2);
      if (req.query.fail) throw new Error('no');
      res.send('ok');
    });
    const server = await serve(express, (app) => {
      app.get(
        '/row',
        transactional((_req, _res, next) => insert(db, 1).then(() => next())),
        second,
      );
      app.get(
        '/call',
        transactional((...args) => insert(db, 1).then(() => second(...args))),
      );
    });
    expect((await server.fetch('/call?fail=1')).status).toBe(500);
    expect(await t.ids()).toEqual([]);
    expect((await server.fetch('/row?fail=1')).status).toBe(500);
    expect(await t.ids()).toEqual([1]);
    await t.rows('DELETE FROM items');
    expect(await (await server.fetch('/call')).text()).toBe('ok');
    expect(await t.ids()).toEqual([1, 2]);
  });

  test.each([0, 50])('a statement %i ms after the first write rejects and cuts the response', async (delayMs) => {
    const db = t.open();
    const server = await serveOne(async (_req, res) => {
      await insert(db, 1);
      res.write('started');
      if (delayMs) await sleep(delayMs);
      await insert(db, 2);
      res.end();
    });
    await failure(server.fetch().then((response) => response.text()));
    expect(await t.ids()).toEqual([1]);
    expect(server.errors.map(({ code }) => code)).toEqual(['TX_CLOSED']);
  });

  test('an awaited sendFile with no body does not hang', async () => {
    const server = await serve(express, (app) => {
      // Its listener for `finish` is the one that the handler's sendFile will share.
      app.use((req, res, next) => res.sendFile('/txbound-no-such-file', () => next()));
      app.get(
        '/',
        transactional((_req, res) => new Promise((done) => res.sendFile(FILE, { dotfiles: 'allow' }, done))),
      );
    });
    expect((await server.fetch('/', { method: 'HEAD' })).status).toBe(200);
  });

  describe('rows piped to the response', () => {
    const pipeRows = (db, sql) => (_req, res) =>
      pipeline(
        db.stream(sql).map((row) => `${row.id}\n`),
        res,
      );
    const fill = (count) => t.rows('INSERT INTO items (id) VALUES ?', [Array.from({ length: count }, (_, id) => [id])]);

    test('flow from a readOnly handler', async () => {
      await fill(20_000);
      const db = t.open();
      const server = await serveOne(pipeRows(db, 'SELECT id FROM items'), { readOnly: true });
      expect((await (await server.fetch()).text()).split('\n')).toHaveLength(20_001);
      await eventually(() => db.snapshot().holders).toEqual([]);
      expect(server.errors).toEqual([]);
    });

    test.each([50, 20_000])('are refused from any other, with %i rows', async (count) => {
      await fill(count);
      const server = await serveOne(pipeRows(t.open(), 'SELECT id FROM items'));
      expect((await server.fetch()).status).toBe(500);
      expect(server.errors[0].message).toMatch(/readOnly: true/);
    });

    test("report the statement's own error", async () => {
      const server = await serveOne(pipeRows(t.open(), 'SELECT nothing FROM items'), { readOnly: true });
      expect((await server.fetch()).status).toBe(500);
      expect(server.errors.map(({ code }) => code)).toEqual(['ER_BAD_FIELD_ERROR']);
    });
  });

  test('a readOnly handler is not held, and cannot write', async () => {
    const db = t.open();
    const { opened, open } = gate();
    const server = await serveOne(
      async (_req, res) => {
        await db.query('SELECT id FROM items');
        res.write('first ');
        await opened;
        res.end(String((await failure(insert(db, 1))).errno));
      },
      { readOnly: true },
    );
    const response = await server.fetch();
    expect(db.snapshot().holders).toHaveLength(1);
    open();
    expect(await response.text()).toBe('first 1792');
  });

  test('200 clients that leave mid-request leave nothing borrowed, locked or written', async () => {
    const db = t.open({ acquireTimeoutMs: 60_000 });
    let arrived = 0;
    const server = await serveOne(async (_req, res) => {
      const id = ++arrived;
      await insert(db, id);
      if (id % 3 === 0) await db.query('SELECT SLEEP(60)');
      if (id % 3 === 1) res.json({ id });
      await never();
    });
    const clients = Array.from({ length: 200 }, () => startRequest(server.url));
    await eventually(() => [arrived, db.snapshot().holders.length]).toEqual([200, 10]);
    clients.forEach((hangUp) => hangUp());

    await eventually(() => server.errors.length).toBe(200);
    expect(new Set(server.errors.map(({ code }) => code))).toEqual(new Set(['TX_ABORTED']));
    await eventually(() => db.snapshot()).toMatchObject({ holders: [], waiters: [] });
    await eventually(t.locked).toBe(false);
    expect(await t.ids()).toEqual([]);
  });

  test('a handler does not start for a client that has left', async () => {
    const handler = vi.fn();
    const { opened, open } = gate();
    const server = await serve(express, (app) => {
      app.use((_req, res, next) => (res.on('close', next), open()));
      app.get('/', transactional(handler));
    });
    const hangUp = startRequest(server.url);
    await opened;
    hangUp();
    await eventually(() => server.errors.map(({ code }) => code)).toEqual(['TX_ABORTED']);
    expect(handler).not.toHaveBeenCalled();
  });

  describe('after a timeout', () => {
    const answerLate = (res, next) => {
      res.status(201).cookie('order', '1').json({ ok: true });
      res.write('more');
      res.end();
      next();
      next(new Error('late'));
    };

    /** The handler goes on at `moment`: while the error middleware is at work, or after it has answered. */
    async function timeOut(moment, resume) {
      const db = await t.openWarm();
      const moments = new EventEmitter();
      const done = gate();
      const server = await serve(express, (app) => {
        const handler = async (_req, res, next) => {
          res.set('x-order', '1');
          await insert(db, 1);
          resume(moments, moment, () => done.open(answerLate(res, next)));
        };
        app.get('/', transactional(handler, { maxAgeMs: 750 }));
        app.use(async (error, _req, res, next) => {
          res.on('finish', () => moments.emit('after'));
          await nextTurn();
          moments.emit('during');
          await sleep(30);
          next(error);
        });
      });
      return { db, server, done: done.opened };
    }

    test.each(['during', 'after'])('output %s the error does no harm', async (moment) => {
      const { server, done } = await timeOut(moment, (moments, name, go) => once(moments, name).then(go));
      const response = await server.fetch();
      await done;
      expect([response.status, (await response.json()).code]).toEqual([503, 'TX_TIMEOUT']);
      expect([response.headers.has('x-order'), response.headers.getSetCookie()]).toEqual([false, []]);
      expect([server.errors.length, await t.ids()]).toEqual([1, []]);
    });

    test.each([
      ['during', 500],
      ['after', 503],
    ])('output %s the error, from a callback that lost its context, is no success', async (moment, status) => {
      const elsewhere = gate();
      const outside = elsewhere.opened.then((go) => go());
      const { server } = await timeOut(moment, (moments, name, go) => moments.on(name, () => elsewhere.open(go)));
      const response = await server.fetch();
      await outside;
      expect(response.status).toBe(status);
      expect(await t.ids()).toEqual([]);
    });
  });

  test('a server that starts inside withRollback commits nothing', async () => {
    const db = t.open();
    await withRollback(async () => {
      const server = await serveOne(({ query }, res) =>
        insert(db, query.status)
          .then(() => res.status(Number(query.status)).write('a'))
          .then(() => res.end()),
      );
      for (const status of [200, 400]) expect((await server.fetch(`/?status=${status}`)).status).toBe(status);
      expect((await db.query('SELECT id FROM items'))[0]).toEqual([{ id: 200 }]);
    });
    expect(await t.ids()).toEqual([]);
  });

  test('error middleware and finish listeners can use the database', async () => {
    const db = t.open({ poolSize: 1 });
    const afterFinish = [];
    const server = await serve(express, (app) => {
      const handler = async (req, res) => {
        const id = Number(req.params.id);
        res.on('finish', () => afterFinish.push(insert(db, id + 1)));
        await insert(db, id);
        if (id === 10) throw new Error('no');
        if (id === 20) return res.json({});
        res.write('streamed');
        await sleep(30);
        res.end();
      };
      app.get('/:id', transactional(handler));
      app.use((_error, _req, res, _next) => withTransaction(() => insert(db, 12)).then(() => res.redirect('/sorry')));
    });
    const statuses = [];
    for (const id of [10, 20, 30]) statuses.push((await server.fetch(`/${id}`)).status);
    expect(statuses).toEqual([302, 200, 200]);
    await eventually(t.ids).toEqual([11, 12, 20, 21, 30, 31]);
    // A row shows before its reply arrives, and closing the database in between would reject the statement.
    await Promise.all(afterFinish);
  });
});

test.each([
  [[() => {}, { retries: 2 }], /"retries" is refused/],
  [[() => {}, { propagation: 'nested' }], /"propagation" is refused/],
  [[() => {}, { commitOn: 400 }], /"commitOn": expected a function/],
  [[() => {}, { timeout: 1 }], /unknown option "timeout"/],
  [[() => {}, () => {}], /one handler/],
  [[(_error, _req, _res, _next) => {}], /not error middleware/],
  [[{ readOnly: true }], /expected a function/],
])('bad arguments are refused when the route is defined: %#', (args, message) => {
  expect(() => transactional(...args)).toThrow(message);
});
