import type * as Fastify from 'fastify';
import type { RouteHandlerMethod } from 'fastify';
import { Endpoint, type TransactionalOptions } from 'txbound/adapter';
import { HeldReply } from './held-reply.js';
import { visitOf } from './visit.js';

/**
 * Runs a handler in one transaction, and holds its reply back until that has committed. It rolls back on a throw, on
 * `reply.send(error)`, on a status that `commitOn` refuses, and when the client leaves.
 */
export function transactional<
  Server extends Fastify.RawServerBase = Fastify.RawServerDefault,
  Request extends Fastify.RawRequestDefaultExpression<Server> = Fastify.RawRequestDefaultExpression<Server>,
  Reply extends Fastify.RawReplyDefaultExpression<Server> = Fastify.RawReplyDefaultExpression<Server>,
  Route extends Fastify.RouteGenericInterface = Fastify.RouteGenericInterface,
  Config = Fastify.ContextConfigDefault,
  Schema extends Fastify.FastifySchema = Fastify.FastifySchema,
  Provider extends Fastify.FastifyTypeProvider = Fastify.FastifyTypeProviderDefault,
  Logger extends Fastify.FastifyBaseLogger = Fastify.FastifyBaseLogger,
>(
  handler: RouteHandlerMethod<Server, Request, Reply, Route, Config, Schema, Provider, Logger>,
  options?: TransactionalOptions,
): RouteHandlerMethod<Server, Request, Reply, Route, Config, Schema, Provider, Logger>;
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
        try {
          const result = run();
          const payload: unknown = await result;
          // As in Fastify, only a handler that returns nothing, and no promise, is expected to send later.
          if (result !== undefined && !reply.sent && !reply.raw.headersSent) reply.send(payload);
        } catch (error) {
          held.noteFailure(error);
          throw error;
        }
      },
      fail: (error, late) => held.fail(error, late),
    });
    return held.outcome;
  };
}
