import { errorType, hasCode, isFromServer, TxboundError } from '../errors.js';
import { printable, quoted } from '../text.js';
import type { Holder } from './snapshot.js';

/** Where the connections go. */
export interface Address {
  readonly host: string;
  readonly port: number | undefined;
  readonly schema: string | undefined;
}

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

export function connectFailure({ host, port }: Address, error: unknown): string {
  // Node reports a host with several addresses as an AggregateError with no message.
  const detail =
    error === undefined ? 'it has not answered' : (error instanceof Error && error.message) || errorType(error);
  return `No connection to MySQL at ${host}${port ? `:${port}` : ''} could be opened: ${printable(detail).replace(/\.$/, '')}.`;
}

/** Why the pool turned a borrower away. */
export interface Refusal {
  readonly reason: 'timeout' | 'queue-full' | 'deadlock' | 'unavailable';
  /** Why no connection could be opened, and whether waiting would not help. */
  readonly error?: unknown;
  readonly final?: boolean;
}

export interface PoolLimits {
  readonly name: string;
  readonly poolSize: number;
  readonly acquireTimeoutMs: number;
  readonly maxWaiting: number;
}

/** The error for a borrower, introduced by `who`, that gets no connection. `holders` come oldest first. */
export function refusalError(
  refusal: Refusal,
  who: string,
  pool: PoolLimits,
  address: Address,
  holders: Holder[],
): Error {
  const { reason, error, final } = refusal;
  if (reason === 'unavailable') {
    if (hasCode(error, 'INVALID_CONFIG') || (final && isFromServer(error))) return error;
    const message = `${connectFailure(address, error)} Check the address, and that the server is up. ${who} did not run.`;
    return new TxboundError('POOL_TIMEOUT', message, { cause: error });
  }
  const rest = holders.length < pool.poolSize ? ', and the rest are opening, or kept for other routes' : '';
  const held = `${holders.length} of ${pool.poolSize} connections of pool ${quoted(pool.name)} are held${rest}:\n${listHolders(holders)}\n`;
  if (reason === 'deadlock') {
    const advice =
      "Avoid 'requires-new' and 'not-supported' inside transactions, or keep their concurrency below poolSize.";
    return new TxboundError(
      'POOL_DEADLOCK',
      `${who} needs a second connection, and so does every other holder. ${held}${advice}`,
    );
  }
  const [code, what] =
    reason === 'timeout'
      ? (['POOL_TIMEOUT', `got no connection in ${pool.acquireTimeoutMs} ms`] as const)
      : (['POOL_QUEUE_FULL', `was turned away: maxWaiting (${pool.maxWaiting}) callers wait already`] as const);
  return new TxboundError(code, `${who} ${what}. ${held}Look at the oldest holders first.`);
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
