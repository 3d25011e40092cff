import { TxboundError } from '../errors.js';
import { countRefusal } from '../observe/metrics.js';
import type { Transaction } from '../transaction/transaction.js';

/** Reports and returns the error for a slow call inside `transaction`. `call` says what was called. */
export function refusal(transaction: Transaction, dependency: string, call: string): TxboundError {
  const message =
    `${call} was refused inside ${transaction}, opened at ${transaction.plan.callSite}: if it hung, it would hold a ` +
    'connection and its locks. Call it before the transaction, or from afterCommit().';
  countRefusal(dependency);
  transaction.report({
    type: 'slow-dependency',
    transaction: transaction.plan.name,
    dependency,
    refused: true,
    message,
  });
  return new TxboundError('SLOW_DEPENDENCY', message);
}

/** Shows `call` as what `transactions` await, until the returned function is called. */
export function noteOpenCall(transactions: readonly Transaction[], call: string): () => void {
  for (const { openCalls } of transactions) openCalls.push(call);
  let open = true;
  return () => {
    if (open) for (const { openCalls } of transactions) openCalls.splice(openCalls.indexOf(call), 1);
    open = false;
  };
}
