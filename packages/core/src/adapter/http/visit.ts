import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { ownFrame } from '../../context/frame.js';
import { TxboundError } from '../../errors.js';
import { runRequest, type RequestOptions } from '../../request.js';
import { onAbort } from '../../waiting.js';
import type { Transaction } from '../context.js';
import { bindListeners, type Waiter } from './listeners.js';

/** One request, as its framework knows it. */
export interface VisitOptions {
  readonly method: string;
  /** The pattern of the route, once one has matched. It is asked for at each borrow. */
  readonly pattern: () => string | undefined;
  /** The header `x-request-id`. It is the client's text: whatever prints or sends it encodes it. */
  readonly requestId: string | string[] | undefined;
  readonly req?: IncomingMessage | undefined;
  readonly res?: ServerResponse | undefined;
  /** Tells that the client has left, where there is no `res`. */
  readonly signal?: AbortSignal | undefined;
}

/** What holds a transaction's response back. */
interface Owner extends Waiter {
  readonly wasAnswered: boolean;
}

/** One HTTP request: its names, and whether its client is still there. */
export class Visit {
  readonly names: RequestOptions & { readonly requestId: string };
  /** The latest that it has adopted. */
  transaction: Transaction | undefined;

  /** The one whose `run` the caller is inside of. */
  static get current(): Visit | undefined {
    return ownFrame().request?.visit as Visit | undefined;
  }

  constructor(readonly http: VisitOptions) {
    const { method, pattern, requestId } = http;
    this.names = {
      requestId: requestId?.toString() || randomUUID(),
      route: () => `${method} ${pattern() ?? '(middleware)'}`,
    };
  }

  /** Runs `fn` under these names, outside every transaction. */
  run<T>(fn: () => T): T {
    return runRequest(this.names, fn, this);
  }

  /**
   * Makes `transaction` this request's. It rolls back if the client leaves before its commit has begun, and takes in
   * the listeners that its code puts on `req` and `res`.
   */
  adopt(transaction: Transaction, owner?: Owner): void {
    const { req, res, signal } = this.http;
    this.transaction = transaction;
    const left = (): void => {
      if (!transaction.running || (owner ? owner.wasAnswered : res?.writableEnded)) return;
      const message = `${transaction} was rolled back, because its client had left. Nothing was committed.`;
      // A pipeline destroys the response with its source's error.
      transaction.interrupt(res?.errored ?? new TxboundError('TX_ABORTED', message));
    };
    if (req?.socket.destroyed || signal?.aborted) left();
    else if (signal) transaction.root.onEnd(onAbort(signal, left));
    else if (res) {
      res.on('close', left);
      transaction.root.onEnd(() => res.off('close', left));
    }
    if (req) bindListeners(req, transaction, owner);
    if (res) bindListeners(res, transaction, owner);
  }
}

/**
 * Returns a function that finds the one visit of a framework's request object. It is kept on that object, because
 * middleware that continues from a callback of its own can lose the async context.
 */
export function visits<Request extends object>(
  describe: (request: Request) => VisitOptions,
): (request: Request) => Visit {
  // Not a WeakMap, whose entries would carry every request into the old generation.
  const VISIT = Symbol('txbound.visit');
  return (request: Request & { [VISIT]?: Visit }) => (request[VISIT] ??= new Visit(describe(request)));
}
