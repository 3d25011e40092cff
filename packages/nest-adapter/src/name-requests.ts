import type { IncomingMessage } from 'node:http';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { withRequest } from 'txbound';
import { requestIdOf } from '../../core/dist/internal.js';
import { requestContext } from '../../express-adapter/dist/index.js';

interface FastifyRequest extends Pick<IncomingMessage, 'method' | 'headers'> {
  readonly routeOptions: { readonly url?: string };
}

interface Fastify {
  addHook(name: 'onRequest', hook: (request: FastifyRequest, reply: unknown, done: () => void) => void): void;
}

/** On the platform itself and not in an interceptor, so that the statements of guards are named too. */
export function nameRequests(adapter: AbstractHttpAdapter): void {
  if (adapter.getType() !== 'fastify') return void adapter.use(requestContext());
  adapter.getInstance<Fastify>().addHook('onRequest', (request, _reply, done) => {
    const route = `${request.method} ${request.routeOptions.url ?? '(middleware)'}`;
    withRequest({ route, requestId: requestIdOf(request) }, done);
  });
}
