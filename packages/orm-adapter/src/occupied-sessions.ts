import type { Context, ReservedSession } from 'txbound/adapter';
import type { Sender } from './sender.js';

/** How many library transactions are open on each session that `withConnection` has reserved. */
const openOn = new WeakMap<ReservedSession, number>();

export function occupy(session: ReservedSession, until: Promise<void>): void {
  const add = (count: number): void => void openOn.set(session, (openOn.get(session) ?? 0) + count);
  add(1);
  void until.then(() => add(-1));
}

/**
 * `context`, without its reserved session if a library's transaction has that. The caller may be that transaction's
 * callback, which would wait for the session for ever. The library's own pool would give it a second connection too.
 */
export function avoidOccupied(context: Context, { attachment }: Sender): Context {
  const session = attachment.reservedIn(context);
  return session && openOn.get(session) ? attachment.on(undefined, context) : context;
}
