import { groupsOf, largestFirst, present } from '../lists.js';
import { count, seconds } from '../words.js';
import { describeSessions } from './describe.js';
import { criticalIf, MANY_CONNECTIONS, type Finding } from './finding.js';
import { codeName, ownerOf } from './owner.js';
import { killCommand } from './protection.js';
import { ids, isWorking, type Scene } from './scene.js';

export function longStatements({ sessions, thresholds, gaps }: Scene): Finding[] {
  const slow = sessions.filter(
    (session) =>
      isWorking(session) && !session.transaction?.queued && session.statement && session.timeS >= thresholds.slow,
  );
  const blind = gaps.some(({ source }) => source === 'transactions');
  const longestFirst = largestFirst(slow, ({ timeS }) => timeS);
  return groupsOf(longestFirst, (session) => `${codeName(session)}: ${session.statement}`).map((group): Finding => {
    const [longest] = group;
    return {
      kind: 'long-statements',
      subject: `${codeName(longest)}: ${longest.statement}`,
      severity: criticalIf(group.length >= MANY_CONNECTIONS),
      title: `${count(group.length, 'statement')} running for up to ${seconds(longest.timeS)}`,
      evidence: present([
        ...describeSessions(group),
        blind && 'Row-lock waits could not be seen, and may be the reason.',
      ]),
      owner: ownerOf(longest),
      action: `See its plan with EXPLAIN FOR CONNECTION ${longest.id}. To end it now: ${killCommand(longest, gaps)}`,
      threads: ids(group),
      connections: group.length,
    };
  });
}
