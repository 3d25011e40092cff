import type { FastifyReply } from 'fastify';
import { errorAnswer, setMethod, type Exchange } from 'txbound/adapter';

/** Keeps what a handler gives to `reply.send`, so that serialising and `onSend` hooks come after the transaction. */
export class HeldReply {
  answered = false;

  readonly #send: FastifyReply['send'];
  readonly #headersBefore: ReturnType<FastifyReply['getHeaders']>;
  #exchange: Exchange | undefined;
  #onAnswer: (() => void) | undefined;

  constructor(private readonly reply: FastifyReply) {
    this.#send = reply.send;
    this.#headersBefore = reply.getHeaders();
    // Fastify adds to this array in place.
    const cookies = this.#headersBefore['set-cookie'];
    if (Array.isArray(cookies)) this.#headersBefore['set-cookie'] = [...cookies];
  }

  hold(exchange: Exchange): void {
    const { reply } = this;
    const { then } = reply;
    this.#exchange = exchange;
    setMethod(reply, 'send', (payload) => this.#keep(exchange, payload));
    // `return reply` would wait for the response to finish, which waits for the handler to settle.
    setMethod(reply, 'then', (fulfilled, rejected) => {
      if (this.answered) return fulfilled();
      this.#onAnswer = fulfilled;
      then.call(reply, fulfilled, rejected);
    });
  }

  /** Sends `error` in place of all that the handler has set. */
  fail(error: unknown, late: boolean): void {
    const { reply } = this;
    if (late || reply.sent) {
      reply.log.error({ err: error }, 'A handler failed after it had taken over its reply');
      return late ? undefined : answerHijacked(reply, error);
    }
    reply.send = (payload) => (this.#exchange?.isTooLate ? reply : this.#send.call(reply, payload));
    for (const name in reply.getHeaders()) reply.removeHeader(name);
    reply.code(500).headers(this.#headersBefore);
    this.#send.call(reply, error instanceof Error ? error : Object.assign(new Error(String(error)), error));
  }

  #keep(exchange: Exchange, payload: unknown): FastifyReply {
    const { reply } = this;
    if (this.answered) return reply;
    this.answered = true;
    const status = payload instanceof Response ? payload.status : reply.statusCode;
    if (payload instanceof Error) exchange.fail(payload);
    else exchange.answer({ status, body: payload, send: () => this.#release(status, payload) });
    this.#onAnswer?.();
    return reply;
  }

  #release(status: number, payload: unknown): void {
    const { reply } = this;
    reply.send = this.#send;
    try {
      reply.code(status).send(payload);
    } catch (error) {
      reply.send(error);
    }
  }
}

/** Fastify sends nothing for a reply that has been hijacked. */
function answerHijacked({ raw }: FastifyReply, error: unknown): void {
  const { status = 500, headers, body } = errorAnswer(error) ?? {};
  raw.writeHead(status, { ...headers, 'Content-Type': 'application/json' }).end(JSON.stringify(body));
}
