import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, Env, Handler, Input, MiddlewareHandler } from 'hono';
import type { HandlerResponse } from 'hono/types';
import { routePath } from 'hono/route';
import type { Database } from 'txbound';
import { Endpoint, errorAnswer, livePage, text, visits, type TransactionalOptions } from 'txbound/adapter';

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
    if (!answer || (await c.res.clone().text()) !== 'Internal Server Error') return;
    c.res = Response.json(answer.body, answer);
  };
}

/**
 * Runs a handler in one transaction, and returns its response once that has committed. It rolls back on a throw, on a
 * status that `commitOn` refuses, and when the client leaves. What the handler's `next()` runs is inside it too.
 */
export function transactional<
  /* eslint-disable @typescript-eslint/no-explicit-any -- Hono's own defaults */
  E extends Env = any,
  P extends string = any,
  I extends Input = Input,
  R extends HandlerResponse<any> = any,
  /* eslint-enable @typescript-eslint/no-explicit-any */
>(
  handler: Handler<E, P, I, R>,
  options?: TransactionalOptions,
): Handler<E, P, I, Promise<Awaited<R>> & HandlerResponse<unknown>>;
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
          const returned = (await handler(c, next)) as Response | undefined;
          const body = c.finalized ? c.res : returned;
          // Hono catches what `next()` throws, and leaves it in `c.error`.
          exchange.answer({
            status: body?.status ?? 404,
            body,
            failed: c.error !== undefined,
            send: () => resolve(returned),
          });
        },
        fail(error, late) {
          if (late) return resolve(void text.printFailure('A handler failed after its response had started.', error));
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

/** A handler for the live page and the snapshot. It checks no credentials. */
export function monitor(db: Database): Handler {
  const answer = livePage(db);
  return (c) => {
    const { body, ...init } = answer(c.req.method, c.req.header('accept'));
    return new Response(body, init);
  };
}
