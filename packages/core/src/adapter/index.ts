/** `txbound/adapter`: what an adapter for a web framework or a data layer needs beyond `txbound`. */
import { POOL_EQUIVALENTS } from '../mysql/connection-options.js';
import { createConnection, remedyFor } from '../mysql/handshake.js';
import { INCARNATION, isUnproxied } from '../mysql/server-facts.js';
import { optionsFromUrl } from '../mysql/url.js';
import { printFailure } from '../observe/events.js';
import { callback, duration, invalid, label, parseOptions, requireFunction } from '../options.js';
import { unreservedIn } from '../pool/admission/trust.js';
import { STALLED_AFTER_MS } from '../pool/admission/work.js';
import { printable, quoted } from '../text.js';

export { setMethod } from '../decorate.js';
export { copyValues } from '../mysql/copy-values.js';
export { RowStream } from '../mysql/row-stream.js';
export { describeSql, type Statement } from '../mysql/statement.js';
export { transactionalMethod } from '../transaction/decorator.js';
export { onEachScope } from '../transaction/propagation.js';
export { boundary, currentContext, type Boundary, type Context, type Scope, type Transaction } from './context.js';
export { errorAnswer, type ErrorAnswer } from './http/answers.js';
export { Endpoint, type TransactionalOptions } from './http/endpoint.js';
export type { Answer, Exchange, Handling } from './http/exchange.js';
export { Visit, visits, type VisitOptions } from './http/visit.js';
export { livePage } from '../observe/page/monitor.js';
export {
  attach,
  type Attachment,
  type ManualTransaction,
  type ReservedSession,
  type SessionListener,
  type Settings,
  type TakenSession,
} from './attachment.js';
export type { StandInScope } from './library-call.js';
export type { Sent } from '../database/routing.js';

/** Checks an adapter's options, with the same `INVALID_CONFIG` errors as txbound's own. */
export const check = { options: parseOptions, function: requireFunction, invalid, label, duration, callback };

/** Keeps a user's text from acting on a message or a terminal. */
export const text = { printable, quoted, printFailure };

export const mysql2Options = {
  fromUrl: optionsFromUrl,
  poolEquivalents: POOL_EQUIVALENTS,
  createConnection,
  remedyFor,
};

/** For a tool with connections of its own: whether a thread id still means the same session. */
export const serverIdentity = { sql: INCARNATION, isUnproxied };

/** For a tool that sizes pools: which holds are slow, and how much of a pool slow work may use. */
export const admission = { stalledAfterMs: STALLED_AFTER_MS, unreservedIn };
