import { NO_SESSION, type Wait } from '../evidence/schema.js';
import { groupsOf, isSome, largestFirst, most, present, type Some } from '../lists.js';
import { count, listed, seconds } from '../words.js';
import { describeSessions, describeTransaction, statementOf, tally } from './describe.js';
import { criticalIf, MANY_CONNECTIONS, type Finding } from './finding.js';
import { codeName, ownerOf } from './owner.js';
import { killCommand } from './protection.js';
import { ageS, awaitedLock, ids, type Scene, type Suspect } from './scene.js';
import { chainsOf, predates, waitS, type Chain } from './wait-graph.js';

const LONG_WAIT_S = 30;
const DDL = /^(?:ALTER|CREATE|DROP|FLUSH|LOCK|OPTIMIZE|RENAME|TRUNCATE)\b/i;
const LOCKS = { row: 'row locks', metadata: 'a metadata lock', named: 'a GET_LOCK() lock' };
const FIND_DETACHED =
  'Find it with XA RECOVER, and have its coordinator commit it or roll it back. If none is listed, wait for a rollback to end.';

export function lockChains(scene: Scene): Finding[] {
  const { chains, untraced } = chainsOf(scene);
  const subjectOf = ({ root }: Chain): string => {
    const session = scene.byId.get(root);
    return session ? codeName(session) : nameOf(root);
  };
  return present([
    ...groupsOf(chains, (chain) => `${chain.waits[0]?.lock} ${chain.inferred} ${subjectOf(chain)}`).map((group) =>
      tracedQueue(group, subjectOf(group[0]), scene),
    ),
    ...groupsOf(untraced, awaitedLock).map((waiters) => untracedQueue(waiters, scene)),
  ]);
}

/** The part of a finding that depends on the waiters alone. Undefined for a queue that is no trouble. */
function queue(lock: Wait['lock'], waiters: readonly Suspect[], { thresholds }: Scene) {
  const longestS = most(waiters, waitS);
  // A standby that waits for its leader's named lock is doing its job.
  if (longestS < thresholds.wait || (lock === 'named' && waiters.length < MANY_CONNECTIONS)) return undefined;
  const locks = [...new Set(present([lock, ...waiters.map(awaitedLock)]))].map((kind) => LOCKS[kind]);
  return {
    kind: lock === 'row' ? 'row-locks' : 'metadata-locks',
    severity: criticalIf(waiters.length >= MANY_CONNECTIONS || longestS >= LONG_WAIT_S),
    title: `${count(waiters.length, 'session')} waiting up to ${seconds(longestS)} for ${locks.join(' or ')}`,
    evidence: tally(waiters, (waiter) => `${statementOf(waiter)} (${codeName(waiter)})`).map(
      (line) => `Waiting: ${line}`,
    ),
    blocked: ids(waiters),
  } as const;
}

function tracedQueue(chains: Some<Chain>, subject: string, scene: Scene): Finding | undefined {
  const sessionsOf = (threads: Iterable<number>): Suspect[] => present([...threads].map((id) => scene.byId.get(id)));
  const ordered = largestFirst(chains, ({ waits }) => waits.length) as Some<Chain>;
  const [{ waits, inferred, root: rootId }] = ordered;
  const { lock, object } = waits[0] as Wait;
  const waiters = sessionsOf(new Set(chains.flatMap((chain) => chain.waits.map(({ waiter }) => waiter))));
  const base = queue(lock, waiters, scene);
  if (!base) return undefined;

  const roots = sessionsOf(ordered.map(({ root }) => root));
  const [root] = roots;
  const detached = inferred || rootId === NO_SESSION ? describeDetached(waiters, scene) : [];
  return {
    ...base,
    subject,
    title: `${base.title}${object ? ` on ${object}` : ''}, ${inferred ? 'probably ' : ''}behind ${root ? `thread ${listed(ids(roots))}` : nameOf(rootId)}`,
    evidence: present([
      inferred && 'The server did not name the blocker. This is the oldest session that could be it.',
      ...(isSome(roots) ? describeSessions(roots) : []),
      ...detached,
      `Longest chain: ${listed(longestPath(waits, rootId).map((id) => (id === NO_SESSION ? 'no session' : id))).replaceAll(', ', ' <- ')}`,
      ...base.evidence,
    ]),
    owner: root && ownerOf(root),
    action: root
      ? `${isSome(detached) ? 'First rule out a prepared transaction, with XA RECOVER. ' : ''}${actionFor(root, waiters, scene)}`
      : actionForUnseen(rootId),
    threads: ids(roots),
    connections: waiters.length + roots.length,
  };
}

function untracedQueue(waiters: Some<Suspect>, scene: Scene): Finding | undefined {
  const base = queue(awaitedLock(waiters[0]) as Wait['lock'], waiters, scene);
  return (
    base && {
      ...base,
      subject: 'unknown',
      title: `${base.title}, behind an unknown session`,
      evidence: [...describeDetached(waiters, scene), ...base.evidence],
      action:
        'Close any gaps listed below and run this again, or look for LOCK TABLES, a backup or a prepared XA transaction.',
      threads: [],
      connections: waiters.length,
    }
  );
}

function nameOf(root: number): string {
  return root === NO_SESSION ? 'a transaction with no session' : `thread ${root}`;
}

/** Those that are old enough to be what `waiters` wait for. */
function describeDetached(waiters: readonly Suspect[], { detached = [] }: Scene): string[] {
  const longestS = most(waiters, waitS);
  const [oldest, ...others] = largestFirst(
    detached.filter((transaction) => predates(transaction.ageS, longestS)),
    (transaction) => transaction.ageS,
  );
  return present([
    oldest && `A transaction with no session has been ${describeTransaction(oldest)}.`,
    others.length > 0 && `It is the oldest of ${others.length + 1}.`,
  ]);
}

function actionForUnseen(root: number): string {
  return root === NO_SESSION
    ? FIND_DETACHED
    : `Thread ${root} has just ended, or this account may not see it. Close any gaps listed below and run this again.`;
}

function actionFor(root: Suspect, waiters: readonly Suspect[], { thresholds, gaps }: Scene): string {
  if (root.transaction && ageS(root) < thresholds.wait) {
    return 'The lock keeps changing hands, so killing will not help. Shorten these transactions, or run fewer at once.';
  }
  const own = root.activity === 'asleep' && waiters.find((waiter) => isSameRequest(waiter, root));
  const advice = own
    ? `The root blocks thread ${own.id} of its own request, and cannot finish if it awaits that work, as with ` +
      'requires-new. Do both in one transaction, or move the inner one to afterCommit. To end it now'
    : 'Let the root blocker finish, or end it';
  const kill = `${advice}: ${killCommand(root, gaps)}`;
  // Whoever waits for a row gains nothing from the end of a DDL statement.
  const queued = waiters.filter((waiter) => awaitedLock(waiter) === 'metadata');
  const ddl = queued.find(({ statement }) => DDL.test(statement ?? ''));
  return ddl && queued.length > 1
    ? `${kill}. Or free the queue by stopping the statement at its head: ${killCommand(ddl, gaps)}`
    : kill;
}

function isSameRequest(a: Suspect, b: Suspect): boolean {
  return a.tag?.requestId !== undefined && a.tag.requestId === b.tag?.requestId && a.process === b.process;
}

/** From the root to the waiter that is furthest from it. */
function longestPath(waits: readonly Wait[], root: number): number[] {
  const blockerOf = new Map(waits.map(({ waiter, blocker }) => [waiter, blocker]));
  const path = [];
  for (let id = waits.at(-1)?.waiter; id !== undefined && id !== root; id = blockerOf.get(id)) path.push(id);
  return [root, ...path.reverse()];
}
