import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { getRequestListener } from '@hono/node-server';
import Router from '@koa/router';
import express5 from 'express';
import express4 from 'express4';
import fastify5 from 'fastify';
import fastify4 from 'fastify4';
import { Hono } from 'hono';
import { Hono as Hono5 } from 'hono5';
import Koa3 from 'koa';
import Koa2 from 'koa2';
import { onTestFinished } from 'vitest';
import { besideVersion } from '../support/beside-version.js';

/*
 * Each framework serves the same small application:
 *   POST /shops/:shop/items/:id   runs `work` in the adapter's transactional handler, with `options`
 *   POST /plain/:id               runs it in a plain handler
 *   GET /monitor                  the live page of `db`
 * `work({ id, req, header })` returns `{ status, body }`, where the body is JSON or a Readable. An error that `own`
 * accepts is answered by the application's own error handler, with 418.
 */

const require = createRequire(import.meta.url);

export async function listen(listener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const onExpress = (express) => (app) => {
  const { errorHandler, monitor, requestContext, transactional } = require('txbound/express');
  const handler = async (req, res, next) => {
    try {
      const { status, body } = await app.work({ id: req.params.id, req, header: (...pair) => res.append(...pair) });
      if (body instanceof Readable) await pipeline(body, res.status(status));
      else res.status(status).json(body);
    } catch (error) {
      next(error);
    }
  };
  return listen(
    express()
      .set('env', 'test')
      .use(requestContext(), (_req, res, next) => (res.append('set-cookie', 'before=1'), next()))
      .use('/shops/:shop', express.Router().post('/items/:id', transactional(handler, app.options)))
      .post('/plain/:id', handler)
      .get('/monitor', monitor(app.db))
      .use((error, _req, res, next) => (app.own(error) ? res.status(418).json('own') : next(error)))
      .use(errorHandler({ onError() {} })),
  );
};

const onFastify = (fastify) => async (app) => {
  const { monitor, transactional, txbound } = require('txbound/fastify');
  const handler = async (request, reply) => {
    const header = (...pair) => reply.header(...pair);
    const { status, body } = await app.work({ id: request.params.id, req: request.raw, header });
    reply.code(status);
    return body instanceof Readable ? body : JSON.stringify(body);
  };
  const server = fastify({ forceCloseConnections: true })
    .register(txbound)
    .addContentTypeParser('application/octet-stream', (_request, _payload, done) => done())
    .addHook('onRequest', async (_request, reply) => void reply.header('set-cookie', 'before=1'))
    .setErrorHandler((error, _request, reply) =>
      reply.code(app.own(error) ? 418 : 500).send(app.own(error) ? '"own"' : error),
    )
    .register(async (shop) => shop.post('/items/:id', transactional(handler, app.options)), { prefix: '/shops/:shop' })
    .post('/plain/:id', handler)
    .get('/monitor', monitor(app.db));
  onTestFinished(() => server.close());
  return server.listen({ port: 0, host: '127.0.0.1' });
};

const onHono =
  (Hono, { monitor, transactional, txbound }) =>
  (app) => {
    const handler = async (c) => {
      const header = (...pair) => c.header(...pair, { append: true });
      const { status, body } = await app.work({ id: c.req.param('id'), req: c.env.incoming, header });
      return body instanceof Readable ? c.newResponse(Readable.toWeb(body), status) : c.json(body, status);
    };
    const server = new Hono()
      .use(txbound(), (c, next) => (c.header('set-cookie', 'before=1'), next()))
      .route('/shops/:shop', new Hono().post('/items/:id', transactional(handler, app.options)))
      .post('/plain/:id', handler)
      .get('/monitor', monitor(app.db))
      .onError((error, c) =>
        app.own(error) ? c.json('own', 418) : c.text('Internal Server Error', error.status ?? 500),
      );
    return listen(getRequestListener(server.fetch, { overrideGlobalObjects: false }));
  };

const onKoa = (Koa) => (app) => {
  const { monitor, transactional, txbound } = require('txbound/koa');
  const handler = async (ctx) => {
    const { status, body } = await app.work({
      id: ctx.params.id,
      req: ctx.req,
      header: (...pair) => ctx.append(...pair),
    });
    Object.assign(ctx, { status, body: body instanceof Readable ? body : JSON.stringify(body) });
  };
  const router = new Router()
    .use('/shops/:shop', new Router().post('/items/:id', transactional(handler, app.options)).routes())
    .post('/plain/:id', handler)
    .get('/monitor', monitor(app.db));
  const own = (ctx, next) =>
    next().catch((error) =>
      app.own(error) ? Object.assign(ctx, { status: 418, body: '"own"' }) : Promise.reject(error),
    );
  const server = Object.assign(new Koa(), { silent: true })
    .use(txbound())
    .use((ctx, next) => (ctx.append('set-cookie', 'before=1'), own(ctx, next)))
    .use(router.routes());
  return listen(server.callback());
};

const onNest = (platform) => async (app) => {
  const nest = Object.assign(
    {},
    ...['common', 'testing', `platform-${platform.toLowerCase()}`].map((name) => require(`@nestjs/${name}`)),
  );
  const { Catch, Controller, HttpCode, HttpException, Param, Post, Req, StreamableFile, Test } = nest;
  const { getDatabaseToken, Transactional, TxboundModule } = require('txbound/nest');
  const { monitor } = require(`txbound/${platform.toLowerCase()}`);
  const handler = async (id, request) => {
    const { status, body } = await app.work({ id, req: request.raw ?? request, header() {} });
    if (status >= 400) throw new HttpException(body, status);
    return body instanceof Readable ? new StreamableFile(body) : JSON.stringify(body);
  };
  @Controller()
  class Items {
    @Post('shops/:shop/items/:id')
    @HttpCode(201)
    @Transactional(app.options)
    add(@Param('id') id, @Req() request) {
      return handler(id, request);
    }

    @Post('plain/:id')
    plain(@Param('id') id, @Req() request) {
      return handler(id, request);
    }
  }
  @Catch(Object.defineProperty(class {}, Symbol.hasInstance, { value: app.own }))
  class Own {
    catch = (_error, host) => host.switchToHttp().getResponse().status(418).send('"own"');
  }
  const module = await Test.createTestingModule({
    imports: [TxboundModule.forRoot({ url: 'mysql://127.0.0.1/unused' })],
    controllers: [Items],
  })
    .overrideProvider(getDatabaseToken())
    .useValue(app.db)
    .setLogger({ log() {}, error() {}, warn() {} })
    .compile();
  const adapter = new nest[`${platform}Adapter`]();
  const server = module.createNestApplication(adapter, { forceCloseConnections: true }).useGlobalFilters(new Own());
  adapter.getInstance().addContentTypeParser?.('application/octet-stream', (_request, _payload, done) => done());
  adapter.get('/monitor', monitor(app.db));
  onTestFinished(() => server.close());
  await server.listen(0, '127.0.0.1');
  return server.getUrl();
};

export const HONOS = [
  ['Hono 4', Hono, require('txbound/hono')],
  ['Hono 5', Hono5, besideVersion('hono-adapter', 'hono', 'hono5')],
];
export const FASTIFIES = [
  ['Fastify 4', fastify4],
  ['Fastify 5', fastify5],
];
export const KOAS = [
  ['Koa 2', Koa2],
  ['Koa 3', Koa3],
];

/** Those with a `transactional(handler)`, which owns the whole response. Nest's handlers only return a value. */
export const WRAPPING = [
  ['Express 4', onExpress(express4)],
  ['Express 5', onExpress(express5)],
  ...FASTIFIES.map(([name, fastify]) => [name, onFastify(fastify)]),
  ...HONOS.map(([name, ...hono]) => [name, onHono(...hono)]),
  ...KOAS.map(([name, Koa]) => [name, onKoa(Koa)]),
];
export const FRAMEWORKS = [...WRAPPING, ['Nest on Express', onNest('Express')], ['Nest on Fastify', onNest('Fastify')]];
