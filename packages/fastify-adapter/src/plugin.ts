import type { FastifyPluginCallback, FastifyReply } from 'fastify';
import { errorAnswer } from 'txbound/adapter';
import { nameRequests } from './visit.js';

const errors = new WeakMap<FastifyReply, Error>();

/**
 * Names each request, and answers the errors of txbound and of MySQL with nothing of their messages. It sets no error
 * handler, so the application's come first. It replaces only an answer of 500 that would show the error's message.
 */
export const txbound: FastifyPluginCallback = (fastify, _options, registered) => {
  nameRequests(fastify);
  fastify.addHook('onError', (_request, reply, error, done) => {
    errors.set(reply, error);
    done();
  });
  fastify.addHook('onSend', (_request, reply, payload, done) => {
    const error = reply.statusCode === 500 ? errors.get(reply) : undefined;
    const answer = error && errorAnswer(error);
    if (!answer || typeof payload !== 'string' || !payload.includes(JSON.stringify(error.message))) return done();
    reply.code(answer.status).headers(answer.headers).removeHeader('content-length');
    done(null, JSON.stringify(answer.body));
  });
  registered();
};

// Its hooks are for the instance that registers it, and not for a scope of its own.
Object.assign(txbound, { [Symbol.for('skip-override')]: true, [Symbol.for('fastify.display-name')]: 'txbound' });
