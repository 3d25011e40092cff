import type { Frame } from '../context/frame.js';
import { TxboundError } from '../errors.js';
import type { CallSite } from '../observe/call-site.js';
import { countRefusal } from '../observe/metrics.js';
import type { OpenCall } from '../observe/watch.js';
import { enclosingTransactions } from '../transaction/propagation.js';
import type { Transaction } from '../transaction/transaction.js';

declare module '../context/frame.js' {
  interface FrameSource {
    /** What keeps a connection for the code in its frame, as `withConnection` does. */
    readonly holder?: Caller | undefined;
  }
}

/** What may hold a connection during an outbound call. */
export interface Caller {
  readonly openCalls: OpenCall[];
  readonly lease: { called(dependency: string): void } | undefined;
}

/** HTTP clients put about thirty frames of their own above the application's. */
export const HTTP_CALL_DEPTH = 64;

/** The transactions that may be waiting for code in `frame`: those round it, and those that its request began by hand. */
export function waitingTransactions(frame: Frame): Transaction[] {
  const waiting = enclosingTransactions(frame);
  for (const { transaction } of frame.request?.byHand ?? []) if (transaction.running) waiting.push(transaction);
  return waiting;
}

/** Reports and returns the error for a slow call inside `transaction`. `call` says what was called. */
export function refusal(transaction: Transaction, dependency: string, call: string, callSite: CallSite): TxboundError {
  const message =
    `${call}, at ${callSite}, was refused inside ${transaction}, opened at ${transaction.plan.callSite}: if it hung, ` +
    'it would hold a connection and its locks. Call it before the transaction, or from afterCommit().';
  countRefusal(dependency);
  transaction.report({
    type: 'slow-dependency',
    transaction: transaction.plan.name,
    dependency,
    refused: true,
    callSite: String(callSite),
    message,
  });
  return new TxboundError('SLOW_DEPENDENCY', message);
}

/** `waitingTransactions`, and the pinned connection that waits for code in `frame`. */
export function callersIn(frame: Frame): Caller[] {
  const holder = frame.source?.holder;
  return holder ? [...waitingTransactions(frame), holder] : waitingTransactions(frame);
}

/** Shows `call` as what `callers` await, until the returned function is called. */
export function noteOpenCall(callers: readonly Caller[], call: OpenCall): () => void {
  for (const { openCalls, lease } of callers) {
    openCalls.push(call);
    lease?.called(call.target);
  }
  let open = true;
  return () => {
    if (open) for (const { openCalls } of callers) openCalls.splice(openCalls.indexOf(call), 1);
    open = false;
  };
}
