import type { Config } from '../config.js';
import { errorType, hasCode, isError, isFromServer, TxboundError } from '../errors.js';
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
const CODES = { timeout: 'POOL_TIMEOUT', 'queue-full': 'POOL_QUEUE_FULL', deadlock: 'POOL_DEADLOCK' } as const;

const KINDS: Record<Holder['kind'], string> = {
  transaction: 'Transaction',
  statement: 'Statement',
  stream: 'Stream',
  connection: 'Connection',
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

function awaited({ awaiting, awaitingAt }: Holder): string {
  return printable(awaiting) + (awaitingAt ? `, called at ${awaitingAt}` : '');
}

export function activity(holder: Holder): string {
  const { lastStatement } = holder;
  return `It is waiting on ${awaited(holder)}${lastStatement ? `; its last statement was: ${printable(lastStatement)}` : ''}.`;
}

export function connectFailure({ host, port }: Address, error: unknown): string {
  // Node reports a host with several addresses as an AggregateError with no message.
  const detail = error === undefined ? 'it has not answered' : (isError(error) && error.message) || errorType(error);
  return `No connection to MySQL at ${host}${port ? `:${port}` : ''} could be opened: ${printable(detail).replace(/\.$/, '')}.`;
}

/** Why the pool turned a borrower away. */
export interface Refusal<B> {
  readonly reason: 'timeout' | 'queue-full' | 'deadlock' | 'unavailable';
  /** For `timeout`: the stalled holders that held it back, if any did. */
  readonly stalled?: readonly B[];
  /** For `unavailable`: why the last open failed, if one has, and whether waiting would not help. */
  readonly error?: unknown;
  readonly final?: boolean;
}

/** What the `stalled` holders wait on. */
export function stalledOn(stalled: readonly Holder[]): string {
  return [...new Set(stalled.map(({ awaiting }) => awaiting))].sort().join(', ');
}

export function heldBackBy(stalled: readonly Holder[], { name, poolSize }: Config): string {
  const connections = `${stalled.length} of the ${poolSize} connections of pool ${quoted(name)}`;
  return `is held back, because ${connections} have stalled while waiting on ${printable(stalledOn(stalled))}`;
}

/** The error for a borrower, introduced by `who`, that gets no connection. `holders` come oldest first. */
export function refusalError(
  refusal: Refusal<Holder>,
  who: string,
  pool: Config,
  at: Address,
  holders: Holder[],
): Error {
  const { reason, stalled = [], error, final } = refusal;
  if (reason === 'unavailable') {
    if (hasCode(error, 'INVALID_CONFIG') || (final && isFromServer(error))) return error;
    const message = `${connectFailure(at, error)} Check the address, and that the server is up. ${who} did not run.`;
    return new TxboundError('POOL_TIMEOUT', message, { cause: error });
  }
  const what = {
    timeout: `got no connection in ${pool.acquireTimeoutMs} ms`,
    'queue-full': `was turned away: maxWaiting (${pool.maxWaiting}) callers wait already`,
    deadlock: 'needs a second connection, and so does every other holder',
  }[reason];
  const why = stalled.length > 0 ? ` It ${heldBackBy(stalled, pool)}.` : '';
  const rest = holders.length < pool.poolSize ? ', and the rest are opening, or kept for other routes' : '';
  const held = `${holders.length} of ${pool.poolSize} connections of pool ${quoted(pool.name)} are held${rest}`;
  const advice =
    reason === 'deadlock'
      ? "Avoid 'requires-new' and 'not-supported' inside transactions, or keep their concurrency below poolSize."
      : 'Look at the oldest holders first.';
  const listed = listHolders([...stalled, ...holders.filter(({ id }) => !stalled.some((one) => one.id === id))]);
  return new TxboundError(CODES[reason], `${who} ${what}.${why} ${held}:\n${listed}\n${advice}`);
}

/** One line for each place in the code. */
function listHolders(holders: readonly Holder[]): string {
  const groups = new Map<string, [Holder, ...Holder[]]>();
  for (const holder of holders) {
    const key = `${holder.name} ${holder.route} ${holder.callSite}`;
    if (!groups.get(key)?.push(holder)) groups.set(key, [holder]);
  }
  const lines = [...groups.values()].slice(0, GROUPS_NAMED).map((group) => {
    const [{ kind, name, route, ageMs, callSite }] = group;
    const threads = group
      .slice(0, THREADS_NAMED + 1)
      .map(({ threadId }, at) => (at < THREADS_NAMED ? threadId : '...'));
    return (
      `  ${group.length} x ${kind} ${quoted(name)}${route ? ` on ${quoted(route)}` : ''}, oldest ${ageMs} ms, ` +
      `waiting on ${awaited(group[0])}, thread ${threads.join(', ')}, at ${callSite}`
    );
  });
  if (groups.size > GROUPS_NAMED) lines.push(`  and ${groups.size - GROUPS_NAMED} more places; see db.snapshot()`);
  return lines.join('\n');
}
