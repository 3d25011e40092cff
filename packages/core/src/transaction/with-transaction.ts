import { ownFrame } from '../context/frame.js';
import { callSiteOf } from '../observe/call-site.js';
import { requireFunction } from '../options.js';
import { UNNAMED } from '../text.js';
import type { TransactionInfo } from './info.js';
import { parseTransactionOptions, type TransactionOptions } from './options.js';
import { enterScope, type Work } from './propagation.js';

/** The application calls `withTransaction` itself, or through a helper or two. */
const CALLER_DEPTH = 3;

type AlwaysInside = TransactionOptions & { propagation?: 'required' | 'nested' | 'requires-new' | 'mandatory' };

/**
 * Runs `fn` in a transaction. The first statement borrows the connection, and the end of `fn` returns it.
 * Resolved means that everything committed. Rejected means that nothing did, unless the code is `COMMIT_UNKNOWN`.
 */
export function withTransaction<T>(fn: (tx: TransactionInfo) => T | PromiseLike<T>, options?: AlwaysInside): Promise<T>;
export function withTransaction<T>(fn: Work<T>, options?: TransactionOptions): Promise<T>;
export function withTransaction<T>(fn: (tx: never) => T | PromiseLike<T>, given?: TransactionOptions): Promise<T> {
  try {
    requireFunction(fn, 'withTransaction');
    const options = parseTransactionOptions(given, 'withTransaction');
    const callSite = callSiteOf(fn, withTransaction, CALLER_DEPTH, ownFrame().request?.route);
    return enterScope({ name: options.name ?? (fn.name || UNNAMED), options, callSite }, fn as Work<T>);
  } catch (error) {
    return Promise.reject(error);
  }
}
