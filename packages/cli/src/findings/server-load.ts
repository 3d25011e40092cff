import { lacks } from '../evidence/schema.js';
import { groupsOf, largestFirst, present } from '../lists.js';
import { count, number, seconds } from '../words.js';
import { describeSession, statementOf, tally } from './describe.js';
import { criticalIf, MANY_CONNECTIONS, SHARE_THAT_EXPLAINS, type Finding } from './finding.js';
import { codeName, ownerOf } from './owner.js';
import { killCommand } from './protection.js';
import { ageS, awaitedLock, ids, isWorking, seesAllSessions, type Scene } from './scene.js';

export function concurrencyQueue({ sessions, server, counters, sample, thresholds }: Scene): Finding[] {
  const length = Math.min(counters?.innodbQueue ?? 0, sample?.counters.innodbQueue ?? Infinity);
  // A statement gets its transaction once it is let in, so the server cannot name all of those that wait.
  const queued = sessions.filter((session) => isWorking(session) && session.transaction?.queued !== false);
  if (length === 0 || (length < MANY_CONNECTIONS && !queued.some(({ timeS }) => timeS >= thresholds.wait))) return [];
  const inside = largestFirst(
    sessions.filter((session) => isWorking(session) && session.transaction?.queued === false),
    ({ timeS }) => timeS,
  );
  const [longest] = inside;
  return [
    {
      kind: 'concurrency-queue',
      subject: 'server',
      severity: criticalIf(length >= MANY_CONNECTIONS),
      title: `${count(length, 'session')} queued to enter InnoDB`,
      evidence: [
        `innodb_thread_concurrency is ${server?.threadConcurrency}.`,
        ...(longest ? describeSession(longest) : []),
        ...tally(queued, statementOf).map((line) => `Queued: ${line}`),
      ],
      owner: longest && ownerOf(longest),
      action: 'Shorten the statements that are inside, or raise innodb_thread_concurrency (0 is no limit).',
      threads: ids(inside),
      blocked: ids(queued),
      connections: length + inside.length,
    },
  ];
}

export function runningThreads({ sessions, counters, sample, thresholds, gaps }: Scene): Finding[] {
  const working = seesAllSessions(gaps) ? groupsOf(sessions.filter(isWorking), codeName).flat() : [];
  // The counter includes lock waits, which have a finding of their own. A spike does not last for both readings.
  const counted = counters && Math.min(counters.running, sample?.counters.running ?? Infinity);
  const running = counted === undefined ? working.length : counted - sessions.filter(awaitedLock).length;
  if (running < thresholds.running) return [];
  return [
    {
      kind: 'running-threads',
      subject: 'server',
      severity: criticalIf(running >= 2 * thresholds.running),
      title: `${count(running, 'thread')} running at once`,
      evidence: tally(working, statementOf),
      owner: working[0] && ownerOf(working[0]),
      action:
        'More connections will only slow the server. Make these statements cheaper, or shrink the pools that send them.',
      threads: ids(working),
      connections: running,
    },
  ];
}

export function undoHistory({ sessions, counters, sample, thresholds, gaps }: Scene): Finding[] {
  const length = counters?.undoHistory ?? 0;
  const growth = (sample?.counters.undoHistory ?? length) - length;
  if (length < thresholds.undo || growth < 0) return [];
  // A young transaction is to blame only if, at this rate, much of the history can have been written in its time.
  const explainingS = sample ? (length * SHARE_THAT_EXPLAINS * sample.durationS) / growth : Infinity;
  const leastAgeS = Math.min(thresholds.old, Math.max(thresholds.idle, explainingS));
  const [oldest] = largestFirst(
    sessions.filter(({ transaction }) => transaction && transaction.ageS >= leastAgeS),
    ageS,
  );
  const withoutSuspect = lacks(gaps, 'sessions', 'transactions')
    ? 'An old transaction is the usual cause, and transactions could not be seen. Close the gaps listed below.'
    : 'No old transaction is in sight, so purge is behind the writes. Slow them, or raise innodb_purge_threads.';
  return [
    {
      kind: 'undo-history',
      subject: 'server',
      severity: criticalIf(length >= 10 * thresholds.undo),
      title: `The undo history is ${number(length)} long and ${growth > 0 ? 'growing' : 'not shrinking'}`,
      evidence: present([
        sample && `It grew by ${number(growth)} in ${seconds(sample.durationS)}.`,
        ...(oldest ? describeSession(oldest) : []),
      ]),
      owner: oldest && ownerOf(oldest),
      action: oldest
        ? `Purge cannot pass the oldest snapshot. Let the oldest transaction finish, or end it: ${killCommand(oldest, gaps)}`
        : withoutSuspect,
      threads: oldest ? [oldest.id] : [],
      connections: 0,
    },
  ];
}
