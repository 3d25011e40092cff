import type { App, Evidence, Holder, Session, Tag } from '../evidence/schema.js';
import { indexBy } from '../lists.js';
import type { Thresholds } from './thresholds.js';

/** A session together with what its application says about it. */
export interface Suspect extends Session {
  readonly holder?: Holder | undefined;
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
  const sessions = evidence.sessions.map((session): Suspect => {
    const claim = claims.get(session.id)?.find(({ app, holder }) => isSameBorrow(session, holder, app));
    if (!claim) return session;
    const { service, process, name: pool } = claim.app.snapshot;
    return { ...session, service, process, pool, tag: session.tag ?? claim.holder, holder: claim.holder };
  });
  return { ...evidence, sessions, byId: new Map(sessions.map((session) => [session.id, session])), thresholds };
}

/** Without a tag, both sides must have lasted longer than the time between the two readings. */
function isSameBorrow(session: Session, holder: Holder, { skewMs, snapshot }: App): boolean {
  if (session.tag) return session.tag.id === holder.id;
  if (session.pool !== undefined && session.process !== snapshot.process) return false;
  return holder.heldMs > skewMs && (ageS(session) - 1) * 1000 > skewMs;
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
