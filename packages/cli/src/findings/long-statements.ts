import { lacks } from '../evidence/schema.js';
import { groupsOf, largestFirst, present } from '../lists.js';
import { count, seconds } from '../words.js';
import { describeSessions } from './describe.js';
import { criticalIf, MANY_CONNECTIONS, type Finding } from './finding.js';
import { codeName, ownerOf } from './owner.js';
import { killCommand } from './protection.js';
import { ids, isWorking, type Scene, type Suspect } from './scene.js';
import { awaitsClient, SLOW_READER_ACTION } from './slow-readers.js';

export function longStatements({ sessions, thresholds, gaps }: Scene): Finding[] {
  const slow = sessions.filter(
    (session) =>
      isWorking(session) && !session.transaction?.queued && session.statement && session.timeS >= thresholds.slow,
  );
  const blind = lacks(gaps, 'transactions');
  const subjectOf = (session: Suspect): string => `${codeName(session)}: ${session.statement}`;
  const longestFirst = largestFirst(slow, ({ timeS }) => timeS);
  return groupsOf(longestFirst, subjectOf).map((group): Finding => {
    const [longest] = group;
    const advice = awaitsClient(longest)
      ? SLOW_READER_ACTION
      : `See its plan with EXPLAIN FOR CONNECTION ${longest.id}.`;
    return {
      kind: 'long-statements',
      subject: subjectOf(longest),
      severity: criticalIf(group.length >= MANY_CONNECTIONS),
      title: `${count(group.length, 'statement')} running for up to ${seconds(longest.timeS)}`,
      evidence: present([
        ...describeSessions(group),
        blind && 'Row-lock waits could not be seen, and may be the reason.',
      ]),
      owner: ownerOf(longest),
      action: `${advice} To end it now: ${killCommand(longest, gaps)}`,
      threads: ids(group),
      connections: group.length,
    };
  });
}
