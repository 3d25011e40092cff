import type { IncomingHttpHeaders } from 'node:http';
import type { Database } from 'txbound';
import { livePage } from 'txbound/adapter';

/** Only what every kind of Fastify server has. */
type Handler = (
  request: { readonly method: string; readonly headers: IncomingHttpHeaders },
  reply: { code(status: number): { headers(headers: Record<string, string>): { send(body?: string): unknown } } },
) => void;

/** A handler for the live page and the snapshot. It checks no credentials. */
export function monitor(db: Database): Handler {
  const answer = livePage(db);
  return (request, reply) => {
    const { status, headers, body } = answer(request.method, request.headers.accept);
    reply.code(status).headers(headers).send(body);
  };
}
