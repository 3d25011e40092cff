import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, Handler, MiddlewareHandler } from 'hono';
import { routePath } from 'hono/route';
import type { Database } from 'txbound';
import {
  Endpoint,
  errorAnswer,
  livePage,
  text,
  visits,
  type Exchange,
  type TransactionalOptions,
} from 'txbound/adapter';

export type { TransactionalOptions };

const visitOf = visits((c: Context) => {
  // On @hono/node-server. Asking for the request's signal would make that build a whole Request.
  const { incoming, outgoing } = (c.env ?? {}) as { incoming?: IncomingMessage; outgoing?: ServerResponse };
  return {
    method: c.req.method,
    // Hono 4 has two builds, and the helper of one cannot read the other's context. Hono 5 has only the helper.
    pattern: () => c.req.routePath ?? routePath(c),
    requestId: incoming ? incoming.headers['x-request-id'] : c.req.header('x-request-id'),
    req: incoming,
    res: outgoing,
    signal: outgoing ? undefined : c.req.raw.signal,
  };
});

/** Names each request, and answers the errors of txbound and of MySQL that `app.onError` has left to Hono's default. */
export function txbound(): MiddlewareHandler {
  return async function txbound(c, next) {
    await visitOf(c).run(next);
    const answer = c.error && c.res.status === 500 && errorAnswer(c.error);
    if (!answer || !(await isDefaultAnswer(c.res))) return;
    // Hono carries the old headers over.
    c.res = Response.json(answer.body, answer);
    for (const name of ['content-encoding', 'content-length']) c.res.headers.delete(name);
  };
}

async function isDefaultAnswer(response: Response): Promise<boolean> {
  if (!response.headers.get('content-type')?.startsWith('text/plain')) return false;
  return response.headers.has('content-encoding') || (await response.clone().text()) === 'Internal Server Error';
}

/**
 * Runs a handler in one transaction, and returns its response once that has committed. It rolls back on a throw, on a
 * status that `commitOn` refuses, and when the client leaves. What the handler's `next()` runs is inside it too.
 */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- only `any` lets the route's own types through
export function transactional<H extends (c: any, next: any) => unknown>(handler: H, options?: TransactionalOptions): H;
export function transactional(handler: Handler, options?: TransactionalOptions): Handler {
  const endpoint = new Endpoint(handler, options, transactional);
  return function transactional(c, next) {
    const visit = visitOf(c);
    const joined = endpoint.join(visit, (): unknown => handler(c, next));
    if (joined) return joined;
    const headers = [...c.newResponse(null).headers];
    return new Promise((resolve, reject) =>
      endpoint.serve(visit, {
        async call(exchange) {
          tieStreams(c, exchange);
          const returned = (await handler(c, next)) as Response | undefined;
          const body = c.finalized ? c.res : returned;
          // Hono catches what `next()` throws, and leaves it in `c.error`.
          exchange.answer({
            status: body?.status,
            body,
            failed: c.error !== undefined,
            send: () => resolve(returned),
          });
        },
        fail(error, late) {
          if (late) {
            text.printFailure('A handler failed after its response had started.', error);
            return resolve(undefined);
          }
          // The first assignment keeps Hono from carrying the handler's headers over.
          c.res = undefined;
          c.res = new Response(null, { status: 500, headers });
          c.status(500);
          reject(error);
        },
      }),
    );
  };
}

/** Hono's streaming helpers all answer through this method. Asking a response for its body would slow every request. */
function tieStreams(c: Context, exchange: Exchange): void {
  const { newResponse } = c;
  const value = (body: unknown, ...rest: unknown[]): unknown =>
    Reflect.apply(newResponse, c, [body instanceof ReadableStream ? exchange.tie(body) : body, ...rest]);
  // In Hono 5 it is a getter.
  Object.defineProperty(c, 'newResponse', { value, configurable: true, writable: true });
}

/** A handler for the live page and the snapshot. It checks no credentials. */
export function monitor(db: Database): Handler {
  const answer = livePage(db);
  return (c) => {
    const { body, ...init } = answer(c.req.method, c.req.header('accept'));
    return new Response(body, init);
  };
}
