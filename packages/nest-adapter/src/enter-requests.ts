import type { IncomingMessage, ServerResponse } from 'node:http';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { withRequest } from 'txbound';
import { requestIdOf } from 'txbound/adapter';
import { requestContext } from 'txbound/express';
import { refuseEarlyAnswer } from './early-answer.js';

interface FastifyRequest extends Pick<IncomingMessage, 'method' | 'headers'> {
  readonly routeOptions: { readonly url?: string };
}

type FastifyHook = (request: FastifyRequest, reply: { readonly raw: ServerResponse }, done: () => void) => void;

interface Fastify {
  addHook(name: 'onRequest', hook: FastifyHook): void;
}

/**
 * Names each request and watches its response. On the platform itself and not in an interceptor, so that guards and
 * middleware are covered too.
 */
export function enterRequests(adapter: AbstractHttpAdapter): void {
  if (adapter.getType() === 'fastify') {
    adapter.getInstance<Fastify>().addHook('onRequest', (request, { raw }, done) => {
      const route = `${request.method} ${request.routeOptions.url ?? '(middleware)'}`;
      withRequest({ route, requestId: requestIdOf(request) }, () => watch(request, raw, done));
    });
  } else {
    adapter.use(requestContext());
    adapter.use(watch);
  }
}

function watch(_request: unknown, res: ServerResponse, next: () => void): void {
  refuseEarlyAnswer(res);
  next();
}
