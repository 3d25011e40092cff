import { errorType, hasCode, TxboundError } from '../errors.js';
import type { Endpoint } from '../mysql/connector.js';
import { isFromServer } from '../mysql/server-errors.js';
import type { Refusal } from '../pool/pool.js';
import type { Holder } from '../snapshot.js';
import { printable, quoted } from '../text.js';

const GROUPS_NAMED = 5;
const THREADS_NAMED = 5;

const KINDS: Record<Holder['kind'], string> = {
  transaction: 'Transaction',
  statement: 'Statement',
  stream: 'Stream',
  connection: 'Pinned connection',
};

/** Such as: Transaction "Orders.place" (id, route "POST /orders", request "r1", thread 12) at orders.js:10:3 */
export function identify({ kind, name, id, route, requestId, threadId, callSite }: Holder): string {
  const details = [
    id,
    route && `route ${quoted(route)}`,
    requestId && `request ${quoted(requestId)}`,
    threadId && `thread ${threadId}`,
  ];
  return `${KINDS[kind]} ${quoted(name)} (${details.filter(Boolean).join(', ')}) at ${callSite}`;
}

export function activity({ awaiting, lastStatement }: Holder): string {
  return `It is waiting on ${printable(awaiting)}${lastStatement ? `; its last statement was: ${printable(lastStatement)}` : ''}.`;
}

export function connectFailure({ host, port }: Endpoint, error: unknown): string {
  // Node reports a host with several addresses as an AggregateError with no message.
  const detail =
    error === undefined ? 'it has not answered' : (error instanceof Error && error.message) || errorType(error);
  return `No connection to MySQL at ${host}${port ? `:${port}` : ''} could be opened: ${printable(detail).replace(/\.$/, '')}.`;
}

export interface PoolState {
  readonly name: string;
  readonly size: number;
  readonly acquireTimeoutMs: number;
  readonly maxWaiting: number;
  readonly endpoint: Endpoint;
  /** Oldest first. */
  readonly holders: readonly Holder[];
}

/** The error for a borrower, introduced by `who`, that gets no connection. */
export function refusalError(refusal: Refusal, who: string, pool: PoolState): Error {
  const held = `${pool.holders.length} of ${pool.size} connections of pool ${quoted(pool.name)} are held`;
  const holders = `${held}${pool.holders.length < pool.size ? ', and the rest are kept for other routes' : ''}:\n${listHolders(pool.holders)}`;
  switch (refusal.reason) {
    case 'timeout':
      return new TxboundError(
        'POOL_TIMEOUT',
        `${who} got no connection in ${pool.acquireTimeoutMs} ms. ${holders}\nLook at the oldest holders first.`,
      );
    case 'queue-full':
      return new TxboundError(
        'POOL_QUEUE_FULL',
        `${who} was turned away: maxWaiting (${pool.maxWaiting}) callers wait already. ${holders}\nLook at the oldest holders first.`,
      );
    case 'deadlock':
      return new TxboundError(
        'POOL_DEADLOCK',
        `${who} needs a second connection, and so does every other holder. ${holders}\n` +
          "Avoid 'requires-new' and 'not-supported' inside transactions, or keep their concurrency below poolSize.",
      );
    case 'unavailable': {
      const { error } = refusal;
      if (hasCode(error, 'INVALID_CONFIG') || (refusal.final && isFromServer(error))) return error as Error;
      const message = `${connectFailure(pool.endpoint, error)} Check the address, and that the server is up. ${who} did not run.`;
      return new TxboundError('POOL_TIMEOUT', message, { cause: error });
    }
  }
}

/** One line for each place in the code, oldest first. */
function listHolders(holders: readonly Holder[]): string {
  const groups = new Map<string, [Holder, ...Holder[]]>();
  for (const holder of holders) {
    const key = `${holder.name} ${holder.route} ${holder.callSite}`;
    const group = groups.get(key);
    if (group) group.push(holder);
    else groups.set(key, [holder]);
  }
  const lines = [...groups.values()].slice(0, GROUPS_NAMED).map((group) => {
    const [{ kind, name, route, ageMs, awaiting, callSite }] = group;
    const threads =
      group
        .slice(0, THREADS_NAMED)
        .map(({ threadId }) => threadId)
        .join(', ') + (group.length > THREADS_NAMED ? ', ...' : '');
    return (
      `  ${group.length} x ${kind} ${quoted(name)}${route ? ` on ${quoted(route)}` : ''}, oldest ${ageMs} ms, ` +
      `waiting on ${printable(awaiting)}, thread ${threads}, at ${callSite}`
    );
  });
  if (groups.size > GROUPS_NAMED) lines.push(`  and ${groups.size - GROUPS_NAMED} more places; see db.snapshot()`);
  return lines.join('\n');
}
