import type { AsyncResource } from 'node:async_hooks';
import { ServerResponse, STATUS_CODES, type OutgoingHttpHeaders } from 'node:http';
import { setMethod } from '../../decorate.js';

/** Every way in which a response can start. */
export const OUTPUT_METHODS = ['writeHead', 'flushHeaders', 'write', 'end'] as const;

const NOT_SENT = 'The response was not sent, because its transaction failed.';

type OutputMethod = (typeof OUTPUT_METHODS)[number];
type Output = Record<OutputMethod, (...args: unknown[]) => unknown>;

/** In HTTP/1, Node's `headersSent`, and its refusal to change a header after that, both come from `_header`. */
type Response = ServerResponse & { _header?: string | null };

interface Listener {
  heardOutput(): void;
  /** The response was destroyed with `error` before any of it had left, as `pipeline` does when its source fails. */
  fail(error: Error): void;
}

/** Stands between a handler and its response, and keeps the output until it is released or discarded. */
export class HeldResponse {
  /** Undefined until the response has started. */
  status: number | undefined;
  streaming = false;
  ended = false;

  readonly #res: Response;
  readonly #context: AsyncResource;
  readonly #listener: Listener;
  readonly #send: Output;
  readonly #before: { status: number; message: string; headers: OutgoingHttpHeaders };
  #state: 'holding' | 'watching' | 'released' | 'discarded';
  #held: { method: OutputMethod; args: unknown[] }[] = [];
  #heldBytes = 0;
  #isStream = false;
  /** Set while the headers only appear to have been sent. */
  #sealed: { statusCode: number; statusMessage: string } | undefined;

  /** Output is sent in `context`. Without `hold` it is only watched. */
  constructor(res: ServerResponse, context: AsyncResource, hold: boolean, listener: Listener) {
    this.#res = res;
    this.#context = context;
    this.#listener = listener;
    this.#state = hold ? 'holding' : 'watching';
    this.#before = { status: res.statusCode, message: messageOf(res), headers: copyHeaders(res) };

    const output = res as unknown as Output;
    const { writeHead, flushHeaders, write, end } = output;
    this.#send = { writeHead, flushHeaders, write, end };
    for (const method of OUTPUT_METHODS) setMethod(output, method, (...args) => this.#output(method, args));

    res.on('pipe', this.expectStream);
    const { destroy } = res;
    setMethod(res, 'destroy', (error) => {
      const unsent = this.#state === 'holding' || (this.#state === 'watching' && !res.headersSent);
      if (!error || !unsent) return destroy.call(res, error);
      listener.fail(error);
      return res;
    });
  }

  readonly expectStream = (): void => {
    this.#isStream = true;
  };

  /** Whether the end of the response has really been sent. */
  get finished(): boolean {
    return this.#state !== 'holding' && this.#res.writableEnded;
  }

  /** Sends what was held, and lets the rest through. */
  release(): void {
    const res = this.#res;
    this.#state = 'released';
    if (this.#sealed) setStatus(res, this.#sealed.statusCode, this.#sealed.statusMessage);
    this.#unseal();
    let willDrain = false;
    for (const { method, args } of this.#held.splice(0)) {
      if (Reflect.apply(this.#send[method], res, args) === false) willDrain = true;
    }
    if (this.#isFull() && !willDrain && !this.ended) res.emit('drain');
  }

  /** Puts the response back as it was before the handler, so that an error can take its place. */
  discard(reason: unknown): void {
    const res = this.#res;
    this.#state = 'discarded';
    this.#unseal();
    Object.assign(res, this.#send);
    for (const { args } of this.#held.splice(0)) failCallback(args, reason);
    if (res.headersSent) return;

    const { status, message, headers } = this.#before;
    setStatus(res, status, message);
    for (const name of res.getHeaderNames()) if (!(name in headers)) res.removeHeader(name);
    for (const [name, value] of Object.entries(headers)) if (res.getHeader(name) !== value) res.setHeader(name, value!);
  }

  #output(method: OutputMethod, args: unknown[]): unknown {
    if (this.#state === 'discarded') return dropOutput(this.#res, method, args);
    // Node would emit an error for this after the commit, where nothing can catch it.
    if (this.#state === 'holding' && this.ended && isChunk(args[0])) {
      return dropOutput(this.#res, method, args, 'The response had already been ended.');
    }
    const result =
      this.#state === 'holding'
        ? this.#hold(method, args)
        : this.#context.runInAsyncScope(this.#send[method], this.#res, ...args);
    this.status ??= this.#res.statusCode;
    if (method === 'end') this.ended = true;
    if (method === 'end' ? this.#isStream : method !== 'writeHead') this.streaming = true;
    this.#listener.heardOutput();
    return result;
  }

  #hold(method: OutputMethod, args: unknown[]): unknown {
    const res = this.#res;
    const [first] = args;
    if (method === 'writeHead') {
      rehearse(res, method, args);
      res.statusCode = Number(first);
    } else if (!isChunk(first) && (method === 'write' || (first && typeof first !== 'function'))) {
      rehearse(res, method, [first]);
    }
    if (!res.headersSent) this.#seal();
    this.#held.push({ method, args });
    if (method === 'end') Object.defineProperty(res, 'writableEnded', { value: true, configurable: true });
    if (method !== 'write') return res;
    this.#heldBytes += (first as string | Uint8Array).length;
    return !this.#isFull();
  }

  /**
   * The writer is told to wait only when the real writes will say so too. `compression` moves `drain` listeners to a
   * stream of its own, where no event from here would reach them.
   */
  #isFull(): boolean {
    return this.#heldBytes >= this.#res.writableHighWaterMark;
  }

  #seal(): void {
    const res = this.#res;
    const [statusCode, statusMessage] = [res.statusCode, messageOf(res)];
    if (!(statusCode in STATUS_CODES) || statusMessage) rehearse(res, 'writeHead', [statusCode, statusMessage]);
    this.#sealed = { statusCode, statusMessage };
    if (isHttp1(res)) res._header = 'held';
    else Object.defineProperty(res, 'headersSent', { value: true, configurable: true });
  }

  #unseal(): void {
    if (this.#sealed && isHttp1(this.#res)) this.#res._header = null;
    else if (this.#sealed) Reflect.deleteProperty(this.#res, 'headersSent');
    if (this.ended) Reflect.deleteProperty(this.#res, 'writableEnded');
    this.#sealed = undefined;
  }
}

/** Answers a call as a response whose client has left would. */
export function dropOutput(res: ServerResponse, method: string, args: unknown[], why = NOT_SENT): unknown {
  failCallback(args, new Error(why));
  return method === 'write' ? false : res;
}

function isHttp1(res: Response): boolean {
  return Object.hasOwn(res, '_header');
}

/** HTTP/2 has no status message, and Node warns of any use of one. */
function messageOf(res: Response): string {
  return isHttp1(res) ? res.statusMessage : '';
}

/** Both are usually inherited, and a new property is costly on Express's responses. */
function setStatus(res: Response, code: number, message: string): void {
  if (res.statusCode !== code) res.statusCode = code;
  if (messageOf(res) !== message) res.statusMessage = message;
}

function isChunk(value: unknown): boolean {
  return typeof value === 'string' || value instanceof Uint8Array;
}

function failCallback(args: unknown[], reason: unknown): void {
  const callback = args.at(-1);
  if (typeof callback === 'function') process.nextTick(callback, reason);
}

/** Makes the call on a spare response, so that Node refuses bad arguments now and not after the commit. */
function rehearse(res: ServerResponse, method: OutputMethod, args: unknown[]): void {
  const spare = new ServerResponse(res.req);
  if (res.headersSent) spare.writeHead(200);
  Reflect.apply(spare[method], spare, args);
}

function copyHeaders(res: ServerResponse): OutgoingHttpHeaders {
  const headers = res.getHeaders();
  // `appendHeader` adds to an array in place.
  for (const name in headers) if (Array.isArray(headers[name])) headers[name] = [...headers[name]];
  return headers;
}
