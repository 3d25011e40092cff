import type { ServerResponse } from 'node:http';
import type { AbstractHttpAdapter } from '@nestjs/core';
import type { FastifyInstance } from 'fastify';
import { requestContext } from 'txbound/express';
import { nameRequests } from 'txbound/fastify';
import { refuseEarlyAnswer } from './early-answer.js';

/**
 * Names each request and watches its response. On the platform itself and not in an interceptor, so that guards and
 * middleware are covered too.
 */
export function enterRequests(adapter: AbstractHttpAdapter): void {
  if (adapter.getType() === 'fastify') {
    const fastify = adapter.getInstance<FastifyInstance>();
    nameRequests(fastify);
    fastify.addHook('onRequest', (request, { raw }, done) => watch(request, raw, done));
  } else {
    adapter.use(requestContext());
    adapter.use(watch);
  }
}

function watch(_request: unknown, res: ServerResponse, next: () => void): void {
  refuseEarlyAnswer(res);
  next();
}
