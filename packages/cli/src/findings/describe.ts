import type { Holder, Session, Tag, Transaction } from '../evidence/schema.js';
import { groupsOf, present } from '../lists.js';
import { count, listed, milliseconds, seconds } from '../words.js';
import { withinDeclaredLimit, type Suspect } from './scene.js';

const LARGEST_GROUPS = 3;

/** What one session is doing, and what it has at stake. */
export function describeSession(session: Suspect): string[] {
  const { id, activity, timeS, state, transaction, tag, holder } = session;
  const statement = session.statement ?? holder?.lastStatement;
  const doing = activity === 'asleep' ? 'idle' : `running${state ? ` (${state})` : ''}`;
  const stake = transaction && `in a transaction ${describeTransaction(transaction)}`;
  return present([
    `Thread ${id} has been ${present([`${doing} for ${seconds(timeS)}`, stake]).join(', ')}.`,
    statement && `${activity === 'asleep' ? 'Last statement' : 'Statement'}: ${statement}`,
    holder && holder.awaiting !== 'MySQL' && `It is waiting on ${awaited(holder)}.`,
    tag && describeLimit(tag, withinDeclaredLimit(session)),
  ]);
}

export function awaited({ awaiting, awaitingAt }: Holder): string {
  return awaitingAt ? `${awaiting}, called at ${awaitingAt}` : awaiting;
}

export function describeTransaction({ ageS, rowsModified, rowsLocked }: Transaction): string {
  return `open for ${seconds(ageS)}, with ${count(rowsModified, 'row')} changed and ${count(rowsLocked, 'row')} locked`;
}

export function describeLimit({ maxAgeMs }: Tag, within: boolean): string {
  if (maxAgeMs === null) return 'It has no limit on its total age.';
  return `It is ${within ? 'within' : 'past'} its declared age limit of ${milliseconds(maxAgeMs)}.`;
}

/** The first in full, and the rest by id. */
export function describeSessions([first, ...rest]: readonly [Suspect, ...Suspect[]]): string[] {
  const others =
    rest.length > 0 && `Also ${rest.length === 1 ? 'thread' : 'threads'} ${listed(rest.map(({ id }) => id))}.`;
  return present([...describeSession(first), others]);
}

/** The largest groups, such as `12 x UPDATE stock SET n = ?`. */
export function tally<T extends Session>(sessions: readonly T[], nameOf: (session: T) => string): string[] {
  return groupsOf(sessions, nameOf)
    .slice(0, LARGEST_GROUPS)
    .map((group) => `${group.length} x ${nameOf(group[0])}`);
}

export function statementOf({ statement }: Session): string {
  return statement ?? '(no statement)';
}
