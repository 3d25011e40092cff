import type { ErrorRequestHandler, Request } from 'express';
import { z } from 'zod';
import { check, errorAnswer, text } from 'txbound/adapter';
import { visitOf } from './request-context.js';

export interface ErrorHandlerOptions {
  /** Receives each error that is answered here. Default: those that become a 500 are printed on stderr. */
  readonly onError?: ((error: unknown, req: Request) => void) | undefined;
}

const schema = z.strictObject({ onError: check.callback<NonNullable<ErrorHandlerOptions['onError']>>().optional() });

/**
 * Answers the errors of txbound and of MySQL, with nothing of their messages: 503 and `Retry-After` where a busy
 * database committed none of the failed work, else 500. Any other error is passed on, and so is one that has a status.
 */
export function errorHandler(options: ErrorHandlerOptions = {}): ErrorRequestHandler {
  const { onError } = check.options(schema, options, 'errorHandler');
  return function errorHandler(error: unknown, req, res, next) {
    const answer = errorAnswer(error);
    if (!answer) return next(error);

    if (!res.headersSent) res.status(answer.status).set(answer.headers).type('json').json(answer.body);
    else if (!res.writableEnded) res.destroy();

    if (onError) onError(error, req);
    else if (answer.worthLogging)
      text.printFailure(`Request ${text.quoted(visitOf(req).names.requestId)} failed.`, error);
  };
}
