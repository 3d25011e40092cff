import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Database } from 'txbound';
import { livePage } from 'txbound/adapter';

/** A handler for the live page and the snapshot. It checks no credentials. */
export function monitor(db: Database): (request: FastifyRequest, reply: FastifyReply) => void {
  const answer = livePage(db);
  return (request, reply) => {
    const { status, headers, body } = answer(request.method, request.headers.accept);
    reply.code(status).headers(headers).send(body);
  };
}
