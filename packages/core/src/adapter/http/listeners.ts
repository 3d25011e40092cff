import type { EventEmitter } from 'node:events';
import { SavedContext } from '../../context/frame.js';
import { setMethod } from '../../decorate.js';
import { currentContext, type Transaction } from '../context.js';

type Listener = ((...args: unknown[]) => unknown) & { readonly listener?: Listener };

export interface Waiter {
  /** Calls a listener, and keeps the transaction open until its promise, if it returns one, has settled. */
  waitFor(listener: () => unknown): void;
}

/** These tell that a request is over, so once the transaction is too, their listeners may use the database outside it. */
const AFTERMATH: readonly unknown[] = ['finish', 'close'];

/**
 * Makes the listeners that are put on `emitter` from inside `transaction` run there. Otherwise they would run in the
 * socket's context, where their statements autocommit. Those of other code are left as they are.
 */
export function bindListeners(emitter: EventEmitter, transaction: Transaction, waiter: Waiter | undefined): void {
  let contexts: Map<unknown, SavedContext> | undefined;
  emitter.on('newListener', (_event: unknown, listener: Listener) => {
    if (currentContext(true).scope?.transaction !== transaction) return;
    contexts ??= emitInContexts(emitter, transaction, waiter);
    contexts.set(listener, new SavedContext('txbound.listener'));
  });
}

/** The listeners are not wrapped, so `off` and `once` still know them. */
function emitInContexts(
  emitter: EventEmitter,
  transaction: Transaction,
  waiter: Waiter | undefined,
): Map<unknown, SavedContext> {
  const contexts = new Map<unknown, SavedContext>();
  const contextOf = (listener: Listener): SavedContext | undefined => contexts.get(listener.listener ?? listener);
  const { emit } = emitter;
  setMethod(emitter, 'emit', (event: string | symbol, ...args: unknown[]): boolean => {
    const listeners = emitter.rawListeners(event) as Listener[];
    const isOver = AFTERMATH.includes(event) && !transaction.running;
    if (isOver || !listeners.some(contextOf)) return emit.call(emitter, event, ...args);
    for (const listener of listeners) {
      const context = contextOf(listener);
      const call = (): unknown => listener.apply(emitter, args);
      if (!context) call();
      else if (waiter && transaction.running) waiter.waitFor(() => context.runInAsyncScope(call));
      else context.runInAsyncScope(call);
    }
    return true;
  });
  return contexts;
}
