import type { FastifyReply } from 'fastify';
import { errorAnswer, setMethod, type Exchange } from 'txbound/adapter';

/**
 * Keeps what a handler gives to `reply.send`, so that serialising and `onSend` hooks come after the transaction. Fastify
 * then gets the payload, or the error, from `outcome`.
 */
export class HeldReply {
  readonly outcome: Promise<unknown>;

  readonly #send: FastifyReply['send'];
  readonly #headersBefore: ReturnType<FastifyReply['getHeaders']>;
  #resolve!: (payload: unknown) => void;
  #reject!: (error: unknown) => void;
  #answered = false;
  #exchange: Exchange | undefined;
  #onAnswer: (() => void) | undefined;
  /** An error of the handler's own, and the status and headers that it had set for it. */
  #refusal: { error: unknown; status: number; headers: ReturnType<FastifyReply['getHeaders']> } | undefined;

  constructor(private readonly reply: FastifyReply) {
    this.outcome = new Promise((resolve, reject) => ([this.#resolve, this.#reject] = [resolve, reject]));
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
      if (this.#answered) return fulfilled();
      this.#onAnswer = fulfilled;
      then.call(reply, fulfilled, rejected);
    });
  }

  /** Call as soon as the handler throws or sends `error`. */
  noteFailure(error: unknown): void {
    const { reply } = this;
    if (reply.statusCode < 400 || errorAnswer(error)) return;
    this.#refusal ??= { error, status: reply.statusCode, headers: reply.getHeaders() };
  }

  /** Sends `error` in place of all that the handler has set. */
  fail(error: unknown, late: boolean): void {
    const { reply } = this;
    this.#unsend();
    if (late || reply.sent) {
      reply.log.error({ err: error }, 'A handler failed after it had taken over its reply');
      return late ? undefined : answerHijacked(reply, error);
    }
    reply.send = (payload) => (this.#exchange?.isTooLate ? reply : this.#send.call(reply, payload));
    const own = this.#refusal?.error === error ? this.#refusal : undefined;
    for (const name in reply.getHeaders()) reply.removeHeader(name);
    reply.code(own?.status ?? 500).headers(own?.headers ?? this.#headersBefore);
    this.#reject(error);
  }

  #keep(exchange: Exchange, given: unknown): FastifyReply {
    const { reply } = this;
    if (this.#answered) return reply;
    this.#answered = true;
    // A handler that has sent must see that it has, or code that checks would carry on.
    Object.defineProperty(reply, 'sent', { value: true, configurable: true });
    if (given instanceof Error) {
      this.noteFailure(given);
      exchange.fail(given);
    } else {
      const status = given instanceof Response ? given.status : reply.statusCode;
      const body = given instanceof ReadableStream ? exchange.tie(given) : given;
      exchange.answer({ status, body, send: () => this.#release(status, body) });
    }
    this.#onAnswer?.();
    return reply;
  }

  #release(status: number, payload: unknown): void {
    this.#unsend();
    this.reply.send = this.#send;
    this.reply.code(status);
    this.#resolve(payload);
  }

  #unsend(): void {
    Reflect.deleteProperty(this.reply, 'sent');
  }
}

/** Fastify sends nothing for a reply that has been hijacked. */
function answerHijacked({ raw }: FastifyReply, error: unknown): void {
  const { status = 500, headers, body } = errorAnswer(error) ?? {};
  raw.writeHead(status, { ...headers, 'Content-Type': 'application/json' }).end(JSON.stringify(body));
}
