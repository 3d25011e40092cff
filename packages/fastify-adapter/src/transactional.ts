import type {
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
  RouteGenericInterface,
  RouteHandlerMethod,
} from 'fastify';
import { Endpoint, type TransactionalOptions } from 'txbound/adapter';
import { HeldReply } from './held-reply.js';
import { visitOf } from './visit.js';

type Handler<Route extends RouteGenericInterface> = RouteHandlerMethod<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  Route
>;

/**
 * Runs a handler in one transaction, and holds its reply back until that has committed. It rolls back on a throw, on
 * `reply.send(error)`, on a status that `commitOn` refuses, and when the client leaves.
 */
export function transactional<Route extends RouteGenericInterface = RouteGenericInterface>(
  handler: Handler<Route>,
  options?: TransactionalOptions,
): Handler<Route>;
export function transactional(handler: RouteHandlerMethod, options?: TransactionalOptions): RouteHandlerMethod {
  const endpoint = new Endpoint(handler, options, transactional);
  return function transactional(request, reply) {
    const visit = visitOf(reply);
    const run = (): unknown => handler.call(this, request, reply);
    const joined = endpoint.join(visit, run);
    if (joined) return joined;
    const held = new HeldReply(reply);
    endpoint.serve(visit, {
      async call(exchange) {
        held.hold(exchange);
        const result = run();
        const payload: unknown = await result;
        // As in Fastify, only a handler that returns nothing, and no promise, is expected to send later.
        if (result !== undefined && !held.answered && !reply.sent && !reply.raw.headersSent) reply.send(payload);
      },
      fail: (error, late) => held.fail(error, late),
    });
  };
}
