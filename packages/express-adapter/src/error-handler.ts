import type { ErrorRequestHandler, Request } from 'express';
import { TxboundError } from 'txbound';
import { z } from 'zod';
import { check, httpAnswerFor, text } from 'txbound/adapter';
import { namesOf } from './request-context.js';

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
    const answer = hasStatus(error) ? undefined : httpAnswerFor(error);
    if (!answer) return next(error);

    if (!res.headersSent) res.status(answer.status).set(answer.headers).type('json').json(answer.body);
    else if (!res.writableEnded) res.destroy();

    if (onError) onError(error, req);
    else if (answer.status === 500 && !isAbort(error)) {
      text.printFailure(`Request ${text.quoted(namesOf(req).requestId!)} failed.`, error);
    }
  };
}

function hasStatus(error: unknown): boolean {
  const { status, statusCode } = error as { status?: unknown; statusCode?: unknown };
  return typeof (status ?? statusCode) === 'number';
}

/** Clients leave all the time. */
function isAbort(error: unknown): boolean {
  return error instanceof TxboundError && error.code === 'TX_ABORTED';
}
