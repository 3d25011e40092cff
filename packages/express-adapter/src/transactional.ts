import type { Request, RequestHandler } from 'express';
import { withRequest, type TransactionOptions } from 'txbound';
import { boundary, check } from 'txbound/adapter';
import { Exchange, type Endpoint } from './exchange.js';
import { useHashTables } from './hash-tables.js';
import { namesOf } from './request-context.js';

export interface TransactionalOptions extends Omit<TransactionOptions, 'propagation' | 'retries'> {
  /** Whether a response with this status commits. Default: below 400. */
  readonly commitOn?: ((status: number) => boolean) | undefined;
}

const REFUSED_OPTIONS = {
  retries: 'a handler cannot run twice on one response. Retry in a withTransaction() inside a plain handler',
  propagation: 'a request always begins its own transaction',
};

/**
 * Runs a handler in one transaction, and holds its response back until that has committed. It rolls back on a throw,
 * on `next(error)`, on a status that `commitOn` refuses, and when the client leaves.
 */
export function transactional<
  Params = Request['params'],
  /* eslint-disable @typescript-eslint/no-explicit-any -- Express's own defaults */
  ResBody = any,
  ReqBody = any,
  Query = Request['query'],
  Locals extends Record<string, any> = Record<string, any>,
  /* eslint-enable @typescript-eslint/no-explicit-any */
>(
  handler: RequestHandler<Params, ResBody, ReqBody, Query, Locals>,
  options?: TransactionalOptions,
): RequestHandler<Params, ResBody, ReqBody, Query, Locals>;
export function transactional(handler: RequestHandler, given: TransactionalOptions = {}): RequestHandler {
  check.function(handler, 'transactional');
  if (handler.length > 3) throw check.invalid('transactional', 'it wraps request handlers, not error middleware');
  if (typeof given !== 'object' || given === null)
    throw check.invalid('transactional', 'expected one handler and options');
  const { commitOn = (status) => status < 400, ...rest } = given;
  if (typeof commitOn !== 'function') throw check.invalid('transactional', '"commitOn": expected a function');
  const scope = boundary(rest, transactional);
  for (const key of ['retries', 'propagation'] as const) {
    if (scope.options[key])
      throw check.invalid('transactional', `"${key}" is refused, because ${REFUSED_OPTIONS[key]}`);
  }

  const endpoint: Endpoint = { ...scope, handler, commitOn };
  return function transactional(req, res, next) {
    const running = Exchange.runningOn(res);
    if (running) return running.join(endpoint, next);
    useHashTables(req, res);
    withRequest(namesOf(req), () => new Exchange(endpoint, req, res, next).run());
  };
}
