import { CallSite } from '../call-site.js';
import { currentFrame } from '../context.js';
import { requireFunction } from '../options.js';
import type { TransactionInfo } from './info.js';
import { refusingLazy } from './lazy-result.js';
import { parseTransactionOptions, type TransactionOptions } from './options.js';
import { enterScope, type Work } from './propagation.js';

/** The name of a transaction or pinned connection that has neither a `name` option nor a named function. */
export const UNNAMED = '(unnamed)';

/** The application calls `withTransaction` itself, or through a helper or two. */
const CALLER_DEPTH = 3;

type AlwaysInside = TransactionOptions & { propagation?: 'required' | 'nested' | 'requires-new' | 'mandatory' };

/**
 * Runs `fn` in a transaction. The first statement borrows the connection, and the end of `fn` returns it.
 * Resolved means that everything committed. Rejected means that nothing did, unless the code is `COMMIT_UNKNOWN`.
 */
export function withTransaction<T>(fn: (tx: TransactionInfo) => T | PromiseLike<T>, options?: AlwaysInside): Promise<T>;
export function withTransaction<T>(
  fn: (tx: TransactionInfo | undefined) => T | PromiseLike<T>,
  options?: TransactionOptions,
): Promise<T>;
export function withTransaction<T>(fn: (tx: never) => T | PromiseLike<T>, given?: TransactionOptions): Promise<T> {
  try {
    requireFunction(fn, 'withTransaction');
    const options = parseTransactionOptions(given, 'withTransaction');
    const callSite = new CallSite(withTransaction, CALLER_DEPTH);
    const name = options.name ?? (fn.name || UNNAMED);
    return enterScope({ name, options, callSite }, refusingLazy(fn as Work<T>, name));
  } catch (error) {
    return Promise.reject(error);
  }
}

/** What the current transaction's callback received. Undefined outside one, and once it has ended. */
export function currentTransaction(): TransactionInfo | undefined {
  const transaction = currentFrame().scope?.transaction;
  return transaction?.state.is === 'open' ? transaction.info : undefined;
}
