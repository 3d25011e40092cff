import type { FastifyInstance, FastifyReply } from 'fastify';
import { visits } from 'txbound/adapter';

export const visitOf = visits(({ request, raw }: FastifyReply) => {
  let url: string | undefined;
  return {
    method: request.method,
    pattern: () => (url ??= request.routeOptions.url),
    requestId: request.headers['x-request-id'],
    req: request.raw,
    res: raw,
  };
});

/** Names each request by its route pattern and request id: the first half of the plugin. */
export function nameRequests(fastify: FastifyInstance): void {
  fastify.addHook('onRequest', (_request, reply, done) => visitOf(reply).run(done));
}
