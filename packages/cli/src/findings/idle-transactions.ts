import { groupsOf, indexBy, largestFirst, present, type Some } from '../lists.js';
import { count, seconds } from '../words.js';
import { describeSessions } from './describe.js';
import { criticalIf, MANY_CONNECTIONS, type Finding } from './finding.js';
import { clientName, codeName, ownerOf } from './owner.js';
import { killCommand } from './protection.js';
import { ageS, ids, withinDeclaredLimit, type Scene, type Suspect } from './scene.js';

const FIND_THE_LINE = ' If it runs txbound, --app with the URL of its monitor(db) adds the line of code.';

/** Oldest first. */
export function idleInTransaction({ sessions, thresholds }: Scene): Suspect[] {
  const idle = sessions.filter(
    ({ activity, timeS, transaction }) =>
      activity === 'asleep' && transaction && (timeS >= thresholds.idle || transaction.ageS >= thresholds.old),
  );
  return largestFirst(idle, ageS);
}

export function idleTransactions(scene: Scene): Finding[] {
  const idle = idleInTransaction(scene);
  const piledUp = pileUps(idle.filter(withinDeclaredLimit), scene);
  const unexpected = idle.filter((session) => !withinDeclaredLimit(session) || piledUp.has(session));

  return groupsOf(unexpected, codeName).map((group): Finding => {
    const [oldest] = group;
    return {
      kind: 'idle-transactions',
      subject: codeName(oldest),
      severity: criticalIf(group.length >= MANY_CONNECTIONS),
      title: `${count(group.length, 'transaction')} open but idle, for up to ${seconds(ageS(oldest))}`,
      evidence: present([...describeSessions(group), piledUp.get(oldest)]),
      owner: ownerOf(oldest),
      action:
        'The application is waiting on something else, or has forgotten to commit. Move that work out of the ' +
        `transaction.${oldest.holder ? '' : FIND_THE_LINE} To end the oldest now: ${killCommand(oldest, scene.gaps)}`,
      threads: ids(group),
      connections: group.length,
    };
  });
}

/** A limit excuses one transaction. It does not excuse the same code idling on half of its pool, which is an outage. */
function pileUps(excused: readonly Suspect[], { sessions }: Scene): Map<Suspect, string> {
  const pools = indexBy(sessions, clientName);
  const groups: Some<Suspect>[] = groupsOf(excused, (session) => `${clientName(session)} ${codeName(session)}`);
  return new Map(
    groups.flatMap((group) => {
      const open = pools.get(clientName(group[0]))?.length ?? 0;
      if (group.length < Math.max(MANY_CONNECTIONS, open / 2)) return [];
      const note = `Together they hold ${group.length} of the ${open} connections that this process has open.`;
      return group.map((session) => [session, note] as const);
    }),
  );
}
