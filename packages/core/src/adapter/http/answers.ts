import { chainOf, isFromServer, TxboundError, type TxboundErrorCode } from '../../errors.js';
import { isConnectionLost } from '../../mysql/server-errors.js';
import { isLockConflict } from '../../transaction/retry.js';

type AnswerCode = TxboundErrorCode | 'LOCK_CONFLICT' | 'DATABASE_ERROR';

/** What a client is told. Nothing in it comes from the error's own message, which names SQL, holders and paths. */
export interface HttpAnswer {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: { readonly statusCode: number; readonly code: AnswerCode; readonly message: string };
}

const BUSY: readonly AnswerCode[] = ['POOL_TIMEOUT', 'POOL_QUEUE_FULL', 'POOL_DEADLOCK', 'POOL_CLOSED', 'TX_TIMEOUT'];

/**
 * The HTTP answer to a failure of the library's or the server's, which a query builder or the application may have
 * wrapped in `cause`. Undefined for any other error. An unknown commit anywhere in the chain never invites a retry.
 */
export function httpAnswerFor(error: unknown): HttpAnswer | undefined {
  const codes: AnswerCode[] = [];
  for (const link of chainOf(error)) {
    if (link instanceof TxboundError) codes.push(link.code);
    else if (isFromServer(link) || isConnectionLost(link)) codes.push('DATABASE_ERROR');
  }
  if (codes.includes('COMMIT_UNKNOWN')) {
    return answer(500, 'COMMIT_UNKNOWN', 'The request may have taken effect. Check before sending it again.');
  }
  const busy = codes.find((code) => BUSY.includes(code)) ?? (isLockConflict(error) && 'LOCK_CONFLICT');
  if (busy) return answer(503, busy, 'The service is busy. Try again shortly.', { 'Retry-After': '1' });
  return codes[0] && answer(500, codes[0], 'Internal Server Error');
}

function answer(status: number, code: AnswerCode, message: string, headers = {}): HttpAnswer {
  return { status, headers, body: { statusCode: status, code, message } };
}

/** An answer for an adapter to send. A 503 comes in floods and clients leave all the time, so neither is `worthLogging`. */
export interface ErrorAnswer extends HttpAnswer {
  readonly worthLogging: boolean;
}

/** `httpAnswerFor`, except for an error that the application has given a status of its own. */
export function errorAnswer(error: unknown): ErrorAnswer | undefined {
  const { status, statusCode } = Object(error) as { status?: unknown; statusCode?: unknown };
  const found = typeof (status ?? statusCode) === 'number' ? undefined : httpAnswerFor(error);
  return found && { ...found, worthLogging: found.status === 500 && found.body.code !== 'TX_ABORTED' };
}
