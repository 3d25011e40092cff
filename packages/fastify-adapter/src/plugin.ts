import type { FastifyPluginCallback, FastifyReply } from 'fastify';
import { errorAnswer } from 'txbound/adapter';
import { nameRequests } from './visit.js';

const errors = new WeakMap<FastifyReply, Error>();

/**
 * Names each request, and answers the errors of txbound and of MySQL with nothing of their messages. It sets no error
 * handler, so the application's come first. It replaces only an answer that would show the error's message by accident.
 */
export const txbound: FastifyPluginCallback = (fastify, _options, registered) => {
  nameRequests(fastify);
  fastify.addHook('onError', (_request, reply, error, done) => {
    errors.set(reply, error);
    done();
  });
  fastify.addHook('onSend', (_request, reply, payload, done) => {
    const error = reply.statusCode >= 400 ? errors.get(reply) : undefined;
    const answer = error && errorAnswer(error);
    if (!answer || typeof payload !== 'string' || !leaks(payload, reply.statusCode, error)) return done();
    reply.code(answer.status).headers(answer.headers).removeHeader('content-length');
    done(null, JSON.stringify(answer.body));
  });
  registered();
};

/** Fastify's own answer keeps a status that the handler had set. Any other with a status but 500 is taken to be meant. */
function leaks(payload: string, status: number, { message }: Error): boolean {
  const isMeant = status !== 500 && !payload.startsWith(`{"statusCode":${status},"code":`);
  return !isMeant && payload.includes(JSON.stringify(message).slice(1, -1));
}

// Its hooks are for the instance that registers it, and not for a scope of its own.
Object.assign(txbound, { [Symbol.for('skip-override')]: true, [Symbol.for('fastify.display-name')]: 'txbound' });
