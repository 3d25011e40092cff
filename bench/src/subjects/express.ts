import express, { type RequestHandler } from 'express';
import { errorHandler, requestContext, transactional } from 'txbound/express';
import type { Service } from '../subject.js';
import { addByHand, addOnTxbound, ROUTE, serve, type Add } from './service.js';

const handler =
  (add: Add): RequestHandler =>
  async (request, response) => {
    await add(request.params.account);
    response.json({ ok: true });
  };

export function byHand(url: string): Promise<Service> {
  return serve(express().post(ROUTE, handler(addByHand(url))));
}

export function onTxbound(url: string): Promise<Service> {
  return serve(
    express()
      .use(requestContext())
      .post(ROUTE, transactional(handler(addOnTxbound(url))))
      .use(errorHandler()),
  );
}
