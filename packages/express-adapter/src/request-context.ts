import type { Request, RequestHandler } from 'express';
import { visits } from 'txbound/adapter';
import { routePattern } from './route-pattern.js';

export const visitOf = visits((req: Request) => ({
  method: req.method,
  pattern: lazyPattern(req),
  requestId: req.headers['x-request-id'],
  req,
  res: req.res,
}));

/** Names each request by its route pattern and request id, for tags, spans and admission. Opens no transaction. */
export function requestContext(): RequestHandler {
  return function requestContext(req, _res, next) {
    visitOf(req).run(next);
  };
}

/** Express matches the route after the middleware has run, and may go on to another. */
function lazyPattern(req: Request): () => string | undefined {
  let known: unknown;
  let pattern: string | undefined;
  return () => {
    const route = req.route as { path: unknown } | undefined;
    if (route && route !== known) [known, pattern] = [route, routePattern(route, req)];
    return pattern;
  };
}
