import { currentFrame, SavedContext, type FrameScope } from '../context/frame.js';
import { TxboundError } from '../errors.js';
import { requireFunction } from '../options.js';
import type { Hook } from './hooks.js';
import type { TransactionInfo } from './info.js';

/** What the current transaction's callback received. Undefined outside one, and once it has ended. */
export function currentTransaction(): TransactionInfo | undefined {
  const transaction = currentScope()?.transaction;
  return transaction?.running ? transaction.info : undefined;
}

/**
 * Returns a getter for a value that must not cross transactions, such as a DataLoader. `create` runs once for each
 * transaction, once for each request outside transactions, and at every call outside both.
 */
export function perTransaction<T>(create: () => T): () => T {
  requireFunction(create, 'perTransaction');
  return function get(): T {
    const { scope, request } = currentFrame();
    const owner = scope?.transaction ?? request;
    if (!owner) return create();
    const locals = (owner.locals ??= new Map());
    if (!locals.has(get)) locals.set(get, create());
    return locals.get(get) as T;
  };
}

/** Runs `fn` once the transaction has committed and returned its connection. Throws outside a live transaction. */
export function afterCommit(fn: () => unknown): void {
  addHook('afterCommit', fn);
}

/** Runs `fn` if the current scope's work is rolled back, once the connection is returned. Throws outside a transaction. */
export function afterRollback(fn: () => unknown): void {
  addHook('afterRollback', fn);
}

/** The scope that statements join, else the transaction of the innermost data layer's callback. */
function currentScope(): FrameScope | undefined {
  const { scope, call } = currentFrame();
  let innermost = call;
  while (innermost && !innermost.scope) innermost = innermost.outer;
  return scope ?? innermost?.scope;
}

function addHook(kind: Hook['kind'], fn: () => unknown): void {
  requireFunction(fn, kind);
  const scope = currentScope();
  if (!scope) {
    const message = `${kind}() was called outside a transaction. Call it inside withTransaction(), a @Transactional() method or the callback of a library's transaction. One that is begun by hand has no hooks.`;
    throw new TxboundError('TX_PROPAGATION', message);
  }
  if (!scope.transaction.running) throw scope.transaction.refusal();
  scope.transaction.hooks.push({ kind, fn, scope, context: new SavedContext('txbound.hook') });
}
