// Compiled, and never run. Each expected error shows that a type came through, and is not `any`.
import Router, { type RouterContext } from '@koa/router';
import fastify from 'fastify';
import { Hono } from 'hono';
import type { Database } from 'txbound';
import * as onFastify from 'txbound/fastify';
import * as onHono from 'txbound/hono';
import * as onKoa from 'txbound/koa';

declare const db: Database;

fastify()
  .register(onFastify.txbound)
  .post<{ Body: { n: number } }>(
    '/',
    // @ts-expect-error: it is a number.
    onFastify.transactional(async (request) => request.body.n.length),
  );
fastify({ http2: true })
  .register(onFastify.txbound)
  .get('/monitor', onFastify.monitor(db))
  .get(
    '/',
    onFastify.transactional(async (request) => request.raw.stream.id),
  );

new Hono<{ Variables: { user: number } }>()
  .use(
    onHono.txbound(),
    onHono.transactional((_c, next) => next()),
  )
  .get('/monitor', onHono.monitor(db))
  .get(
    '/:id',
    // @ts-expect-error: it is a number.
    onHono.transactional(async (c) => c.text(c.req.param('id').trim() + c.get('user').length)),
  );

new Router<{ user: number }>().get('/monitor', onKoa.monitor(db)).get(
  '/:id',
  // @ts-expect-error: it is a number.
  onKoa.transactional(async (ctx: RouterContext<{ user: number }>) => (ctx.body = ctx.state.user.length)),
);
