import type { Holder, Snapshot } from '../evidence/schema.js';
import { groupsOf, largestFirst, most, present, sum } from '../lists.js';
import { count, listed, milliseconds, number } from '../words.js';
import { awaited, describeLimit } from './describe.js';
import { criticalIf, MANY_CONNECTIONS, type Finding } from './finding.js';
import { ownerInApp } from './owner.js';
import { isWorking, seesAllSessions, withinLimit, type Scene } from './scene.js';
import { awaitsClient, awaitsReader, SLOW_READER_ACTION } from './slow-readers.js';

/** Longer than the pause between two statements of healthy code. */
const NOTICEABLE_HOLD_MS = 100;

export function fullPools(scene: Scene): Finding[] {
  const working = scene.sessions.filter((session) => isWorking(session) && !awaitsClient(session)).length;
  const serverSeen = seesAllSessions(scene.gaps);
  return scene.apps
    .filter(({ snapshot }) => isStarved(snapshot, scene))
    .map(({ snapshot }): Finding => {
      const { service, name, pool, holders, waiters } = snapshot;
      const withoutSql = holders.filter(runsNoSql).length;
      const expiring = holders.filter(idlesTowardsLimit);
      const serverIdle = serverSeen && withoutSql > holders.length / 2 && working < pool.size / 2;
      const [largest] = groupsOf(holders, placeOf);
      const state = pool.held < pool.size ? 'keeps callers waiting' : 'is full';
      return {
        kind: 'pool-full',
        subject: `${service}, ${name}, ${snapshot.process}`,
        severity: criticalIf(pool.waiting > 0),
        title: `Pool "${name}" of ${service} ${state}${serverIdle ? ' while the server is idle' : ''}`,
        evidence: present([
          `${pool.held} of ${pool.size} connections are held, and ${withoutSql} of them run no SQL.`,
          expiring.length > 0 && `Past half of their age limit: ${expiring.length}, waiting on ${awaitedBy(expiring)}.`,
          serverSeen && `The server is running ${count(working, 'statement')}.`,
          largest && `Holding: ${largest.length} x ${placeOf(largest[0])}`,
          ...waiters
            .slice(0, 3)
            .map(
              (group) => `Waiting: ${number(group.count)} x ${group.route}, up to ${milliseconds(group.longestWaitMs)}`,
            ),
        ]),
        owner: ownerInApp(snapshot, largest?.[0]),
        action: poolAction(holders),
        threads: threadsOf(holders),
        connections: pool.held,
      };
    });
}

function poolAction(holders: readonly Holder[]): string {
  const mostly = (test: (holder: Holder) => boolean): boolean => holders.filter(test).length > holders.length / 2;
  if (holders.length === 0) return 'It cannot open connections. Check its log, and its way to the server.';
  if (mostly(awaitsReader)) return SLOW_READER_ACTION;
  return mostly(runsNoSql)
    ? 'The application holds the connections, so a larger pool or server will not help. Fix what the holders wait on.'
    : 'The holders wait on MySQL. Make their statements faster, or size the pool with txbound plan.';
}

/** `explained` are the threads that a finding from the server has named already. */
export function borrowedIdle(scene: Scene, explained: ReadonlySet<number>): Finding[] {
  return scene.apps.flatMap(({ snapshot }) => {
    const starved = isStarved(snapshot, scene);
    const leastMs = starved ? NOTICEABLE_HOLD_MS : scene.thresholds.idle * 1000;
    const idle = snapshot.holders.filter(
      (holder) => runsNoSql(holder) && holder.heldMs >= leastMs && !explained.has(holder.threadId ?? 0),
    );
    const isTrouble = (group: readonly Holder[]): boolean =>
      group.some((holder) => !withinLimit(holder, holder.ageMs)) ||
      group.length >= (starved ? snapshot.pool.size / 4 : Math.max(MANY_CONNECTIONS, snapshot.pool.size / 2));

    return groupsOf(
      largestFirst(idle, ({ heldMs }) => heldMs),
      placeOf,
    )
      .filter(isTrouble)
      .map((group): Finding => {
        const [oldest] = group;
        return {
          kind: 'borrowed-idle',
          subject: `${snapshot.service}, ${placeOf(oldest)}, ${snapshot.process}`,
          severity: criticalIf(group.length >= MANY_CONNECTIONS),
          title: `${count(group.length, 'connection')} borrowed with no SQL running, for up to ${milliseconds(oldest.heldMs)}`,
          evidence: present([
            `Waiting on ${awaitedBy(group)}.`,
            `Threads ${listed(threadsOf(group))} have run ${count(
              sum(group, (holder) => holder.statementCount),
              'statement',
            )} in all.`,
            oldest.lastStatement && `Last statement: ${oldest.lastStatement}`,
            describeLimit(oldest, withinLimit(oldest, oldest.ageMs)),
          ]),
          owner: ownerInApp(snapshot, oldest),
          action: awaitsReader(oldest)
            ? SLOW_READER_ACTION
            : 'Move what it waits on to before the first statement, or to afterCommit.',
          threads: threadsOf(group),
          connections: group.length,
        };
      });
  });
}

/** A pool that is full for a moment is only busy. */
function isStarved({ pool, holders, waiters }: Snapshot, { thresholds }: Scene): boolean {
  const stuck = pool.held >= pool.size && holders.every(({ heldMs }) => heldMs >= thresholds.idle * 1000);
  // A short age limit ends every wait and every hold before it is long.
  const expiring = pool.waiting > 0 && holders.filter(idlesTowardsLimit).length > pool.size / 2;
  const longestWaitMs = most(waiters, (group) => group.longestWaitMs);
  // The server's waits are in whole seconds, where 2 means more than 1.
  const waitedLong = longestWaitMs > Math.max(0, thresholds.wait - 1) * 1000;
  return (stuck && (pool.size > 1 || pool.waiting > 0)) || expiring || waitedLong;
}

/** By age and not by hold: the longer the queue, the less of its limit a transaction has left when it is served. */
function idlesTowardsLimit(holder: Holder): boolean {
  return runsNoSql(holder) && holder.maxAgeMs !== null && holder.ageMs > holder.maxAgeMs / 2;
}

function awaitedBy(holders: readonly Holder[]): string {
  return listed([...new Set(holders.map(awaited))]);
}

function runsNoSql({ awaiting }: Holder): boolean {
  return awaiting !== 'MySQL';
}

function placeOf({ route, name }: Holder): string {
  return present([route, name]).join(', ');
}

function threadsOf(holders: readonly Holder[]): number[] {
  return present(holders.map(({ threadId }) => threadId));
}
