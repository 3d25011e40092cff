import { z } from 'zod';
import {
  backgroundFrame,
  currentFrame,
  freshFrame,
  ownFrame,
  runIn,
  type Frame,
  type Request,
} from './context/frame.js';
import { abortSignal, callback, parseOptions, requireFunction } from './options.js';

export interface RequestOptions {
  /**
   * A pattern such as `POST /orders/:id`, or a job's name. The pool learns how each route behaves, so never the raw URL. A
   * function is asked at each borrow, for frameworks that match the route after their middleware has run.
   */
  readonly route?: string | (() => string | undefined) | undefined;
  readonly requestId?: string | undefined;
  /** Aborts the request's transactions, and its plain statements that still wait for a connection. */
  readonly signal?: AbortSignal | undefined;
}

/** Names often come from a client, so a long one is cut and never an error. */
const LONGEST_NAME = 200;

const schema = z.strictObject({
  route: z.union([z.string(), callback<() => string | undefined>()], 'expected a string or a function').optional(),
  requestId: z.string().optional(),
  signal: abortSignal.optional(),
});

class NamedRequest implements Request {
  readonly requestId: string | undefined;
  readonly signal: AbortSignal | undefined;
  readonly #route: RequestOptions['route'];

  constructor(
    { route, requestId, signal }: RequestOptions,
    readonly visit: object | undefined,
  ) {
    this.requestId = requestId?.slice(0, LONGEST_NAME);
    this.signal = signal;
    this.#route = route;
  }

  get route(): string | undefined {
    return (typeof this.#route === 'function' ? this.#route() : this.#route)?.slice(0, LONGEST_NAME);
  }
}

/** Names the request that `fn` serves, for tags, spans and admission. `fn` starts outside every transaction. */
export function withRequest<T>(options: RequestOptions, fn: () => T): T {
  requireFunction(fn, 'withRequest');
  return runRequest(parseOptions(schema, options, 'withRequest'), fn);
}

/** `withRequest`, for options that need no check. */
export function runRequest<T>(options: RequestOptions, fn: () => T, visit?: object): T {
  const request = new NamedRequest(options, visit);
  const frame = ownFrame();
  return start(freshFrame(request, frame.source?.outside(frame), frame.awaited), fn);
}

/** Runs `fn` outside the current transaction, for background work that the transaction does not wait for. */
export function detach<T>(fn: () => T): T {
  requireFunction(fn, 'detach');
  const frame = currentFrame();
  return start(backgroundFrame(frame, frame.source?.outside(undefined), frame.awaited), fn);
}

/** A lazy thenable would start wherever it is awaited, so it is started here, and a promise stands in for it. */
function start<T>(frame: Frame, fn: () => T): T {
  return runIn(frame, () => {
    const result = fn();
    return typeof (result as Partial<PromiseLike<unknown>> | undefined)?.then === 'function'
      ? (Promise.resolve(result) as T)
      : result;
  });
}
