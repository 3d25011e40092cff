import { lacks, type App, type Evidence, type Gap, type Holder, type Session, type Tag } from '../evidence/schema.js';
import { indexBy } from '../lists.js';
import type { Thresholds } from './thresholds.js';

/** A session together with what its application says about it. */
export interface Suspect extends Session {
  readonly holder?: Holder | undefined;
  /** With `holder`: the session as the server alone shows it. */
  readonly unaided?: Session | undefined;
}

/** The evidence as the findings read it. */
export interface Scene extends Omit<Evidence, 'sessions'> {
  readonly sessions: readonly Suspect[];
  readonly byId: ReadonlyMap<number, Suspect>;
  readonly thresholds: Thresholds;
}

export function sceneOf(evidence: Evidence, thresholds: Thresholds): Scene {
  const claims = indexBy(
    evidence.apps.flatMap((app) => app.snapshot.holders.map((holder) => ({ app, holder }))),
    ({ holder }) => holder.threadId,
  );
  const clientsKnown = !lacks(evidence.gaps, 'clients');
  const sessions = evidence.sessions.map((session): Suspect => {
    const claim = claims.get(session.id)?.find(({ app, holder }) => isSameBorrow(session, holder, app, clientsKnown));
    if (!claim) return session;
    const { service, process, name: pool } = claim.app.snapshot;
    return {
      ...session,
      service,
      process,
      pool,
      tag: session.tag ?? claim.holder,
      holder: claim.holder,
      unaided: session,
    };
  });
  return { ...evidence, sessions, byId: new Map(sessions.map((session) => [session.id, session])), thresholds };
}

/**
 * A thread id proves little, since the pool may be connected to another server. Without a tag, the session must not be
 * known as another client's, and both sides must have lasted longer than the time between the two readings.
 */
function isSameBorrow(session: Session, holder: Holder, { skewMs, snapshot }: App, clientsKnown: boolean): boolean {
  if (session.tag) return session.tag.id === holder.id;
  if ((clientsKnown || session.pool !== undefined) && session.process !== snapshot.process) return false;
  return holder.heldMs > skewMs && (ageS(session) - 1) * 1000 > skewMs;
}

/** Without PROCESS the list is read with no error, and holds the sessions of one account. */
export function seesAllSessions(gaps: readonly Gap[]): boolean {
  const unprivileged = gaps.some(({ source, cause }) => source === 'transactions' && cause === 'privilege');
  return !unprivileged && !lacks(gaps, 'server', 'sessions');
}

/** Of its transaction, or else of its present activity. */
export function ageS({ transaction, timeS }: Session): number {
  return transaction?.ageS ?? timeS;
}

export function withinLimit(tag: Tag | undefined, ageMs: number): boolean {
  return tag !== undefined && (tag.maxAgeMs === null || ageMs <= tag.maxAgeMs);
}

export function withinDeclaredLimit(session: Suspect): boolean {
  return withinLimit(session.tag, session.holder?.ageMs ?? ageS(session) * 1000);
}

export function awaitedLock({ transaction, state = '' }: Session): 'row' | 'metadata' | 'named' | undefined {
  if (transaction?.lockWaitS !== undefined) return 'row';
  if (state === 'User lock') return 'named';
  return /^Waiting for (?:.* lock|table flush)$/.test(state) ? 'metadata' : undefined;
}

/** Running SQL, and not waiting for a lock to do so. */
export function isWorking(session: Session): boolean {
  return session.activity === 'running' && !awaitedLock(session);
}

export function ids(sessions: readonly Session[]): number[] {
  return sessions.map(({ id }) => id);
}
