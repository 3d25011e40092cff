import type { ServerResponse } from 'node:http';
import { TxboundError } from 'txbound';
import { currentContext, setMethod, Visit } from 'txbound/adapter';

/**
 * Cuts a successful response that starts inside a transaction of the current request, and fails that transaction.
 * `prepareController` cannot see a response that is reached through `req.res`, or handed to a provider.
 */
export function refuseEarlyAnswer(res: ServerResponse): void {
  const visit = Visit.current;
  const { writeHead } = res;
  // Every way of answering passes through here. A throw could come from a stream's callback, and end the process.
  setMethod(res, 'writeHead', (...args: [status: number, ...unknown[]]) => {
    const context = currentContext(true);
    const open = Visit.current === visit && args[0] < 400 ? context.transactions : [];
    for (const transaction of open.filter(({ plan }) => !plan.options.readOnly)) {
      const message =
        `${transaction} began to answer its request before it had committed, so it was rolled back and the response ` +
        'was cut. Answer after awaiting the transaction, or make it { readOnly: true }.';
      transaction.interrupt(new TxboundError('TX_PROPAGATION', message));
      res.destroy();
    }
    return Reflect.apply(writeHead, res, args) as ServerResponse;
  });
}
