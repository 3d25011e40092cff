import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { check, Endpoint, setMethod, type Exchange, type TransactionalOptions } from 'txbound/adapter';
import { visitOf } from './request-context.js';

/**
 * Runs a handler in one transaction, and holds its response back until that has committed. It rolls back on a throw,
 * on `next(error)`, on a status that `commitOn` refuses, and when the client leaves.
 */
export function transactional<
  Params = Request['params'],
  /* eslint-disable @typescript-eslint/no-explicit-any -- Express's own defaults */
  ResBody = any,
  ReqBody = any,
  Query = Request['query'],
  Locals extends Record<string, any> = Record<string, any>,
  /* eslint-enable @typescript-eslint/no-explicit-any */
>(
  handler: RequestHandler<Params, ResBody, ReqBody, Query, Locals>,
  options?: TransactionalOptions,
): RequestHandler<Params, ResBody, ReqBody, Query, Locals>;
export function transactional(handler: RequestHandler, options?: TransactionalOptions): RequestHandler {
  const endpoint = new Endpoint(handler, options, transactional);
  if (handler.length > 3) throw check.invalid('transactional', 'it wraps request handlers, not error middleware');

  return function transactional(req, res, next) {
    const visit = visitOf(req);
    const joined = endpoint.join(visit, () => handler(req, res, next));
    if (joined) return joined.catch(next);

    // `sendFile`, `render` and `format` report their errors to this one.
    const routerNext = req.next ?? next;
    const leave = (onward: NextFunction, signal: unknown): void => {
      req.next = routerNext;
      onward(signal);
    };
    const deferred = (exchange: Exchange, onward: NextFunction) => (signal?: unknown) => {
      if (signal && signal !== 'route' && signal !== 'router') exchange.fail(signal);
      else exchange.answer({ send: () => leave(onward, signal) });
    };
    endpoint.serve(visit, {
      call(exchange) {
        req.next = deferred(exchange, routerNext);
        treatFilesAsStreams(res, exchange);
        return handler(req, res, deferred(exchange, next));
      },
      fail: (error) => leave(next, error),
    });
  };
}

/** A file is not piped when it has no body to send, as for HEAD, and its callback still waits for the response. */
function treatFilesAsStreams(res: Response, exchange: Exchange): void {
  const { sendFile } = res;
  setMethod(res, 'sendFile', (...args: unknown[]) => {
    exchange.expectStream();
    Reflect.apply(sendFile, res, args);
  });
}
