import Router, { type RouterMiddleware } from '@koa/router';
import Koa from 'koa';
import { transactional, txbound } from 'txbound/koa';
import type { Service } from '../subject.js';
import { addByHand, addOnTxbound, ROUTE, serve, type Add } from './service.js';

const handler =
  (add: Add): RouterMiddleware =>
  async (ctx) => {
    await add(ctx.params.account);
    ctx.body = { ok: true };
  };

export function byHand(url: string): Promise<Service> {
  return serve(new Koa().use(new Router().post(ROUTE, handler(addByHand(url))).routes()).callback());
}

export function onTxbound(url: string): Promise<Service> {
  const router = new Router().post(ROUTE, transactional(handler(addOnTxbound(url))));
  return serve(new Koa().use(txbound()).use(router.routes()).callback());
}
