/** What the sibling packages share with core. It is not in the package's `exports`, and may change at any time. */
export { httpAnswerFor, type HttpAnswer } from './http-answer.js';
export { optionsFromUrl, POOL_EQUIVALENTS } from './mysql/connection-options.js';
export { Effect } from './mysql/effects.js';
export { Lexer } from './mysql/lexer.js';
export { Statement } from './mysql/statement.js';
export { invalid, parseOptions } from './options.js';
export { printable, quoted } from './text.js';
export { within } from './waiting.js';

// For the command, which has connections of its own.
export { socketOf } from './mysql/pipelining.js';
export { isUnknownThread } from './mysql/server-errors.js';
export { INCARNATION, isUnproxied } from './mysql/server-facts.js';

// For txbound/orm, whose callers take connections and begin transactions by hand.
export { CallSite } from './call-site.js';
export { currentFrame, runIn, type Frame } from './context.js';
export { copyOf } from './database/copy-values.js';
export { internalsOf, type DatabaseInternals } from './database/database.js';
export { Pin } from './database/pin.js';
export { acceptingScope, submit } from './database/submit.js';
export { RowStream } from './mysql/row-stream.js';
export type { Session } from './mysql/session.js';
export type { Characteristics } from './mysql/sql-transaction.js';
export { checkJoin } from './transaction/propagation.js';
export type { Scope } from './transaction/scope.js';
export { Transaction, type Plan } from './transaction/transaction.js';
export { after } from './waiting.js';

// For txbound/express and txbound/nest.
export { ownFrame } from './context.js';
export { printFailure } from './events.js';
export { callback, duration, label, requireFunction } from './options.js';
export { requestIdOf } from './request-id.js';
export { TRANSACTIONAL } from './transaction/decorator.js';
export { parseTransactionOptions } from './transaction/options.js';
export { enterScope, openTransactions } from './transaction/propagation.js';
