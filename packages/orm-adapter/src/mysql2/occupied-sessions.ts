import type { Context, ReservedSession, Transaction } from 'txbound/adapter';
import { processWide } from '../process-wide.js';
import type { Sender } from './sender.js';

/** The library transactions that are open on each session of `withConnection`. */
const openOn = processWide('occupied', new WeakMap<ReservedSession, Set<Transaction>>());

export function occupy(session: ReservedSession, transaction: Transaction): void {
  const open = openOn.get(session) ?? new Set<Transaction>();
  openOn.set(session, open.add(transaction));
  transaction.root.onEnd(() => open.delete(transaction));
}

/**
 * `context`, without its reserved session if that has a library's transaction which may be waiting for the caller.
 * The library's own pool would give the caller a second connection too.
 */
export function avoidOccupied(context: Context, { attachment }: Sender): Context {
  const session = attachment.reservedIn(context);
  for (const transaction of (session && openOn.get(session)) ?? []) {
    if (transaction.byHand || context.enclosing.includes(transaction)) return attachment.on(undefined, context);
  }
  return context;
}
