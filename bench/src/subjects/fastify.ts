import fastify, { type RouteHandler } from 'fastify';
import { transactional, txbound } from 'txbound/fastify';
import type { Service } from '../subject.js';
import { addByHand, addOnTxbound, ROUTE, serve, type Add } from './service.js';

const handler =
  (add: Add): RouteHandler<{ Params: { account: string } }> =>
  async (request) => {
    await add(request.params.account);
    return { ok: true };
  };

export async function byHand(url: string): Promise<Service> {
  const app = fastify().post(ROUTE, handler(addByHand(url)));
  await app.ready();
  return serve(app.routing);
}

export async function onTxbound(url: string): Promise<Service> {
  const app = fastify()
    .register(txbound)
    .post(ROUTE, transactional(handler(addOnTxbound(url))));
  await app.ready();
  return serve(app.routing);
}
