import { once } from 'node:events';
import http2 from 'node:http2';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { streamText } from 'hono/streaming';
import { currentTransaction } from 'txbound';
import * as fastifyAdapter from 'txbound/fastify';
import * as koaAdapter from 'txbound/koa';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { insert } from '../faults/support.js';
import { eventually, failure, never, useDatabase } from '../support/database.js';
import { FASTIFIES, HONOS, KOAS, listen } from './frameworks.js';

const t = useDatabase();

/** A database whose first COMMIT is refused. */
async function failingOnce() {
  const proxy = await t.proxy();
  proxy.inject(/^COMMIT/, { errno: 3100 });
  return t.open({ url: proxy.url });
}

/** Asks twice: the first COMMIT fails, and the second does not. */
async function expectAllOrNothing(get, status, body) {
  const failed = await get();
  expect([failed.status, (await failed.json()).code, await t.ids()]).toEqual([500, 'DATABASE_ERROR', []]);
  const response = await get();
  expect([await t.ids(), response.status, await response.text()]).toEqual([[1], status, body]);
}

describe.each(FASTIFIES)('%s', (_, fastify) => {
  const { transactional, txbound } = fastifyAdapter;

  async function serve(handler, define) {
    const app = fastify({ forceCloseConnections: true }).register(txbound);
    // An async hook, as sessions and compression have, makes `send` finish later.
    app.addHook('onSend', async (_request, _reply, payload) => sleep(1, payload));
    define?.(app);
    onTestFinished(() => app.close());
    const url = await app.get('/', transactional(handler)).listen({ port: 0, host: '127.0.0.1' });
    return Object.assign(() => fetch(url, { redirect: 'manual' }), { app });
  }

  test.each([
    ['return reply.send()', (reply) => reply.code(201).send('sent'), 201, 'sent'],
    ['a later send, and return reply', (reply) => (setTimeout(() => reply.send('late'), 10), reply), 200, 'late'],
    ['a send and a value', async (reply) => (reply.send('first'), 'second'), 200, 'first'],
    ['nothing', () => {}, 200, ''],
    ['a redirect', (reply) => reply.redirect('/next'), 302, ''],
    ['a Response', () => new Response('web', { status: 202 }), 202, 'web'],
    ['the raw response', (reply) => void reply.raw.writeHead(203).end('raw'), 203, 'raw'],
    ['a raw stream', (reply) => (Readable.from(['a', 'b']).pipe(reply.raw), reply), 200, 'ab'],
    ['a hijacked reply', (reply) => void (reply.hijack(), setTimeout(() => reply.raw.end('mine'), 10)), 200, 'mine'],
  ])('an answer by %s follows the commit', async (_, answer, status, body) => {
    const db = await failingOnce();
    await expectAllOrNothing(await serve((_request, reply) => insert(db, 1).then(() => answer(reply))), status, body);
  });

  test('a callback-style handler keeps its transaction until it sends, and rolls back on send(error)', async () => {
    const db = t.open();
    const payloads = [new Error('no'), 'ok'];
    const get = await serve(
      (_request, reply) => void setTimeout(() => insert(db, 1).then(() => void reply.send(payloads.shift())), 10),
    );
    expect([(await get()).status, await t.ids()]).toEqual([500, []]);
    expect([await (await get()).text(), await t.ids()]).toEqual(['ok', [1]]);
  });

  test('statements after send are part of the transaction, and hooks are not', async () => {
    const db = await failingOnce();
    const inside = [];
    const handler = async (_request, reply) => {
      await reply.send('sent');
      await sleep(20);
      await insert(db, 1);
    };
    const get = await serve(handler, (app) =>
      app.addHook('onSend', async () => void inside.push(currentTransaction())),
    );
    await expectAllOrNothing(get, 200, 'sent');
    expect(inside).toEqual([undefined, undefined]);
  });

  test('a lazy body cannot write after the commit', async () => {
    const db = t.open();
    async function* body() {
      yield 'then ';
      await sleep(200);
      yield String((await failure(insert(db, 2))).code);
    }
    const get = await serve(() => insert(db, 1).then(() => Readable.from(body())));
    expect([await (await get()).text(), await t.ids()]).toEqual(['then TX_CLOSED', [1]]);
  });

  test('a handler that has sent sees that it has', async () => {
    const db = t.open();
    const get = await serve(async (_request, reply) => {
      reply.redirect('/login');
      if (!reply.sent) await insert(db, 1);
    });
    expect([(await get()).status, await t.ids()]).toEqual([302, []]);
  });

  test.each([
    ['thrown', (reply) => Promise.reject((reply.code(401).header('www-authenticate', 'Basic'), new Error('who?')))],
    ['sent', (reply) => reply.code(401).header('www-authenticate', 'Basic').send(new Error('who?'))],
  ])("an error of the handler's own keeps its status and headers when it is %s", async (_, refuse) => {
    const db = t.open();
    const { status, headers } = await (await serve((_request, reply) => insert(db, 1).then(() => refuse(reply))))();
    expect([status, headers.get('www-authenticate'), await t.ids()]).toEqual([401, 'Basic', []]);
  });

  test("a status that a plain handler had set does not let MySQL's message out", async () => {
    const db = t.open();
    const plain = (_request, reply) => (reply.code(404), db.query('SELECT secret FROM items'));
    const { app } = await serve(never, (app) => app.get('/plain', plain));
    expect((await app.inject('/plain')).json()).toMatchObject({ statusCode: 500, code: 'DATABASE_ERROR' });
  });

  test('inject works, and a handler has its instance for this', async () => {
    const db = t.open();
    const { app } = await serve(async function () {
      await insert(db, 1);
      return { version: this.version };
    });
    expect([(await app.inject('/')).json(), await t.ids()]).toEqual([{ version: app.version }, [1]]);
  });
});

describe.each(HONOS)('%s', (_, Hono, { transactional, txbound }) => {
  const quietly = () => onTestFinished(vi.spyOn(console, 'error').mockImplementation(() => {}).mockRestore);

  test('with no Node server and the default error handler, a response follows the commit', async () => {
    quietly();
    const db = await failingOnce();
    const app = new Hono().use(txbound()).get(
      '/',
      transactional((c) => insert(db, 1).then(() => c.text('sent'))),
    );
    await expectAllOrNothing(() => app.request('/'), 200, 'sent');
  });

  test.each([500, 200])(
    'as middleware, it rolls back when a later handler throws and onError answers %d',
    async (status) => {
      const db = t.open();
      const handler = async (c) => {
        await insert(db, c.req.param('id'));
        if (c.req.param('id') === '1') throw new Error('no');
        return c.text('ok');
      };
      const app = new Hono()
        .use(transactional((_c, next) => next()))
        .get('/:id', handler)
        .get('/wrapped/:id', transactional(handler))
        .onError((_error, c) => c.text('sorry', status));
      const answers = [];
      for (const path of ['/1', '/wrapped/1', '/2', '/wrapped/3']) answers.push(await (await app.request(path)).text());
      expect([answers, await t.ids()]).toEqual([
        ['sorry', 'sorry', 'ok', 'ok'],
        [2, 3],
      ]);
    },
  );

  test('a streaming helper commits at its first write', async () => {
    quietly();
    const db = await failingOnce();
    const events = (c) =>
      streamText(c, (stream) =>
        sleep(20)
          .then(() => insert(db, 1))
          .then(() => stream.write('sent')),
      );
    const app = new Hono().use(txbound()).get('/', transactional(events));
    await expectAllOrNothing(() => app.request('/'), 200, 'sent');
  });

  test('a handler that leaves the answer to earlier middleware commits', async () => {
    const db = t.open();
    const app = new Hono()
      .use((c, next) => next().then(() => c.text('saved')))
      .get(
        '/',
        transactional(() => insert(db, 1).then(() => {})),
      );
    expect([await (await app.request('/')).text(), await t.ids()]).toEqual(['saved', [1]]);
  });

  test("the request's signal rolls it back", async () => {
    quietly();
    const db = t.open();
    const client = new AbortController();
    const app = new Hono().use(txbound()).get(
      '/',
      transactional(() =>
        insert(db, 1)
          .then(() => client.abort())
          .then(never),
      ),
    );
    expect((await (await app.request('/', { signal: client.signal })).json()).code).toBe('TX_ABORTED');
    await eventually(t.locked).toBe(false);
    expect(await t.ids()).toEqual([]);
  });
});

describe.each(KOAS)('%s', (_, Koa) => {
  const { transactional, txbound } = koaAdapter;

  async function serve(...middleware) {
    const app = Object.assign(new Koa(), { silent: true }).use(txbound());
    for (const one of middleware) app.use(one);
    const url = await listen(app.callback());
    return () => fetch(url);
  }

  test.each([
    ['the raw response', (ctx) => Object.assign(ctx, { respond: false }).res.writeHead(203).end('raw'), 203, 'raw'],
    [
      'a later raw answer',
      (ctx) => setTimeout(() => ctx.res.writeHead(200).end('late'), 10, (ctx.respond = false)),
      200,
      'late',
    ],
    ['flushed headers', (ctx) => Object.assign(ctx, { body: 'flushed' }).flushHeaders(), 200, 'flushed'],
  ])('an answer by %s follows the commit', async (_, answer, status, body) => {
    const db = await failingOnce();
    await expectAllOrNothing(
      await serve(transactional((ctx) => insert(db, 1).then(() => void answer(ctx)))),
      status,
      body,
    );
  });

  test('as middleware, it covers the handlers after it, wrapped or not', async () => {
    const db = await failingOnce();
    const handler = transactional((ctx) => insert(db, 1).then(() => (ctx.body = 'sent')));
    await expectAllOrNothing(
      await serve(
        transactional((_ctx, next) => next()),
        handler,
      ),
      200,
      'sent',
    );
  });

  test('a handler that leaves the answer to earlier middleware commits', async () => {
    const db = await failingOnce();
    const envelope = (ctx, next) => next().then(() => (ctx.body = 'saved'));
    await expectAllOrNothing(
      await serve(
        envelope,
        transactional(() => insert(db, 1)),
      ),
      200,
      'saved',
    );
  });

  test.each([
    ['a body', (ctx) => (ctx.body = 'sent')],
    ['the raw response', (ctx) => Object.assign(ctx, { respond: false }).res.end('sent')],
  ])('over HTTP/2, %s follows the commit', async (_, answer) => {
    const db = await failingOnce();
    const app = Object.assign(new Koa(), { silent: true }).use(txbound());
    app
      .use((ctx, next) => next((ctx.status = 200)))
      .use(transactional((ctx) => insert(db, 1).then(() => void answer(ctx))));
    const server = http2.createServer(app.callback()).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const client = http2.connect(`http://127.0.0.1:${server.address().port}`);
    onTestFinished(() => client.close(() => server.close()));
    const get = async () => {
      const stream = client.request();
      const [headers] = await once(stream, 'response');
      return new Response(Buffer.concat(await stream.toArray()), { status: headers[':status'] });
    };
    await expectAllOrNothing(get, 200, 'sent');
  });

  test('middleware that swallows a failed commit does not send the success', async () => {
    const db = await failingOnce();
    const handler = transactional((ctx) => insert(db, 1).then(() => (ctx.body = { ok: true })));
    const response = await (await serve((_ctx, next) => next().catch(() => {}), handler))();
    expect([response.status, await response.text()]).toEqual([500, 'Internal Server Error']);
  });
});
