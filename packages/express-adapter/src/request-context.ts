import type { Request, RequestHandler } from 'express';
import { withRequest, type RequestOptions } from 'txbound';
import { requestIdOf } from 'txbound/adapter';
import { useHashTables } from './hash-tables.js';
import { routeName } from './route-name.js';

const NAMES = Symbol('txbound.names');

/** Names each request by its route pattern and request id, for tags, spans and admission. Opens no transaction. */
export function requestContext(): RequestHandler {
  return function requestContext(req, res, next) {
    useHashTables(req, res);
    withRequest(namesOf(req), next);
  };
}

/** Kept on the request, because middleware that continues from a callback of its own can lose the async context. */
export function namesOf(req: Request & { [NAMES]?: RequestOptions }): RequestOptions {
  return (req[NAMES] ??= { requestId: requestIdOf(req), route: lazyRouteName(req) });
}

/** Express matches the route after the middleware has run, and may go on to another. */
function lazyRouteName(req: Request): () => string {
  let route: unknown;
  let name: string | undefined;
  return () => {
    if (name === undefined || route !== req.route) {
      route = req.route;
      name = routeName(req);
    }
    return name;
  };
}
