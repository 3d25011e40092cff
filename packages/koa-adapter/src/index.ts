import type { DefaultContext, DefaultState, Middleware, ParameterizedContext } from 'koa';
import type { Database } from 'txbound';
import { Endpoint, errorAnswer, livePage, visits, type TransactionalOptions } from 'txbound/adapter';

export type { TransactionalOptions };

const visitOf = visits((ctx: ParameterizedContext & { _matchedRoute?: string | RegExp }) => ({
  method: ctx.method,
  // @koa/router and koa-router leave it here.
  pattern: () => ctx._matchedRoute?.toString(),
  requestId: ctx.req.headers['x-request-id'],
  req: ctx.req,
  res: ctx.res,
}));

/** Names each request, and answers the errors of txbound and of MySQL that no later middleware has caught. */
export function txbound(): Middleware {
  return function txbound(ctx, next) {
    return visitOf(ctx)
      .run(next)
      .catch((error: unknown) => {
        const answer = errorAnswer(error);
        if (!answer) throw error;
        if (answer.worthLogging) ctx.app.emit('error', error, ctx);
        if (ctx.headerSent) return void (ctx.res.writableEnded || ctx.res.destroy());
        for (const name of ['content-encoding', 'content-disposition']) ctx.remove(name);
        ctx.set(answer.headers);
        Object.assign(ctx, { respond: true, status: answer.status, type: 'json', body: answer.body });
      });
  };
}

/**
 * Runs a handler in one transaction, and lets Koa answer only once that has committed. It rolls back on a throw, on a
 * status that `commitOn` refuses, and when the client leaves. What the handler's `next()` runs is inside it too.
 */
export function transactional<State = DefaultState, Context = DefaultContext, Body = unknown>(
  handler: Middleware<State, Context, Body>,
  options?: TransactionalOptions,
): Middleware<State, Context, Body>;
export function transactional(handler: Middleware, options?: TransactionalOptions): Middleware {
  const endpoint = new Endpoint(handler, options, transactional);
  return function transactional(ctx, next) {
    const visit = visitOf(ctx);
    const joined = endpoint.join(visit, (): unknown => handler(ctx, next));
    if (joined) return joined;
    return new Promise<void>((send, reject) =>
      endpoint.serve(visit, {
        async call(exchange) {
          await handler(ctx, next);
          if (ctx.respond === false && !ctx.headerSent) ctx.res.once('close', send);
          else exchange.answer({ status: statusOf(ctx), body: ctx.body, send });
        },
        fail(error, late) {
          if (late) {
            ctx.app.emit('error', error, ctx);
            return send();
          }
          // Middleware that only logs the error must not send the handler's body.
          Object.assign(ctx, { respond: true, body: undefined, status: 500 });
          reject(error);
        },
      }),
    );
  };
}

/** Koa starts with 404. A handler that has set no status leaves the answer to earlier middleware. */
function statusOf({ response }: ParameterizedContext): number | undefined {
  const isSet = response.status !== 404 || (response as { _explicitStatus?: boolean })._explicitStatus;
  return isSet ? response.status : undefined;
}

/** A handler for the live page and the snapshot. It checks no credentials. */
export function monitor(db: Database): Middleware {
  const answer = livePage(db);
  return (ctx) => {
    const { status, headers, body = '' } = answer(ctx.method, ctx.get('accept'));
    ctx.set(headers);
    Object.assign(ctx, { status, body });
  };
}
