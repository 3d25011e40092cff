import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import { setMethod } from '../../decorate.js';
import { currentContext, type Transaction } from '../context.js';

type Listener = ((...args: unknown[]) => unknown) & { readonly listener?: Listener };

/** These tell that a request is over, so once the transaction is too, their listeners may use the database outside it. */
const AFTERMATH: readonly unknown[] = ['finish', 'close'];

/**
 * Makes the listeners that are put on `emitter` from inside `transaction` run there. Otherwise they would run in the
 * socket's context, where their statements autocommit. Those of other code are left as they are.
 */
export function bindListeners(emitter: EventEmitter, transaction: Transaction): void {
  let contexts: Map<unknown, AsyncResource> | undefined;
  emitter.on('newListener', (_event: unknown, listener: Listener) => {
    if (currentContext(true).scope?.transaction !== transaction) return;
    contexts ??= emitInContexts(emitter, transaction);
    contexts.set(listener, new AsyncResource('txbound.listener'));
  });
}

/** The listeners are not wrapped, so `off` and `once` still know them. */
function emitInContexts(emitter: EventEmitter, transaction: Transaction): Map<unknown, AsyncResource> {
  const contexts = new Map<unknown, AsyncResource>();
  const contextOf = (listener: Listener): AsyncResource | undefined => contexts.get(listener.listener ?? listener);
  const { emit } = emitter;
  setMethod(emitter, 'emit', (event: string | symbol, ...args: unknown[]): boolean => {
    const listeners = emitter.rawListeners(event) as Listener[];
    const isOver = AFTERMATH.includes(event) && !transaction.running;
    if (isOver || !listeners.some(contextOf)) return emit.call(emitter, event, ...args);
    for (const listener of listeners) {
      const context = contextOf(listener);
      if (context) context.runInAsyncScope(listener, emitter, ...args);
      else listener.apply(emitter, args);
    }
    return true;
  });
  return contexts;
}
