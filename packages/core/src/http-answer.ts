import { TxboundError, type TxboundErrorCode } from './errors.js';

/** What a client is told. Nothing in it comes from the error's own message, which names SQL, holders and paths. */
export interface HttpAnswer {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: { readonly statusCode: number; readonly code: TxboundErrorCode; readonly message: string };
}

const BUSY: readonly TxboundErrorCode[] = [
  'POOL_TIMEOUT',
  'POOL_QUEUE_FULL',
  'POOL_DEADLOCK',
  'POOL_CLOSED',
  'TX_TIMEOUT',
];
const DEEPEST_CAUSE = 8;

/**
 * The HTTP answer to a failure of the library's, which a query builder or the application may have wrapped in
 * `cause`. Undefined for any other error. An unknown commit anywhere in the chain never invites a retry.
 */
export function httpAnswerFor(error: unknown): HttpAnswer | undefined {
  const codes: TxboundErrorCode[] = [];
  for (let at = error, depth = 0; at instanceof Error && depth < DEEPEST_CAUSE; depth++) {
    if (at instanceof TxboundError) codes.push(at.code);
    // TypeORM keeps the driver's error under its own key.
    at = 'driverError' in at ? at.driverError : at.cause;
  }
  if (codes.includes('COMMIT_UNKNOWN')) {
    return answer(500, 'COMMIT_UNKNOWN', 'The request may have taken effect. Check before sending it again.');
  }
  const busy = codes.find((code) => BUSY.includes(code));
  if (busy) return answer(503, busy, 'The service is busy. Try again shortly.', { 'Retry-After': '1' });
  return codes[0] && answer(500, codes[0], 'Internal Server Error');
}

function answer(status: number, code: TxboundErrorCode, message: string, headers = {}): HttpAnswer {
  return { status, headers, body: { statusCode: status, code, message } };
}
