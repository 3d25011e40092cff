import type { Request, RequestHandler } from 'express';
import { withRequest, type TransactionOptions } from 'txbound';
import { CallSite, invalid, parseTransactionOptions, requireFunction } from '../../core/dist/internal.js';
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
  requireFunction(handler, 'transactional');
  if (handler.length > 3) throw invalid('transactional', 'it wraps request handlers, not error middleware');
  if (typeof given !== 'object' || given === null) throw invalid('transactional', 'expected one handler and options');
  const { commitOn = (status) => status < 400, ...rest } = given;
  if (typeof commitOn !== 'function') throw invalid('transactional', '"commitOn": expected a function');
  const options = parseTransactionOptions(rest, 'transactional');
  for (const key of ['retries', 'propagation'] as const) {
    if (options[key]) throw invalid('transactional', `"${key}" is refused, because ${REFUSED_OPTIONS[key]}`);
  }

  const name = options.name ?? handler.name;
  const endpoint: Endpoint = { handler, name, options, commitOn, callSite: new CallSite(transactional) };
  return function transactional(req, res, next) {
    const running = Exchange.runningOn(res);
    if (running) return running.join(endpoint, next);
    useHashTables(req, res);
    withRequest(namesOf(req), () => new Exchange(endpoint, req, res, next).run());
  };
}
