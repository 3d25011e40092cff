import { getRequestListener } from '@hono/node-server';
import { Hono, type Handler } from 'hono';
import { transactional, txbound } from 'txbound/hono';
import type { Service } from '../subject.js';
import { addByHand, addOnTxbound, ROUTE, serve, type Add } from './service.js';

const handler =
  (add: Add): Handler =>
  async (c) => {
    await add(c.req.param('account'));
    return c.json({ ok: true });
  };

export function byHand(url: string): Promise<Service> {
  return serve(getRequestListener(new Hono().post(ROUTE, handler(addByHand(url))).fetch));
}

export function onTxbound(url: string): Promise<Service> {
  return serve(
    getRequestListener(new Hono().use(txbound()).post(ROUTE, transactional(handler(addOnTxbound(url)))).fetch),
  );
}
