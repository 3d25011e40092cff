import { groupsOf, indexBy, largestFirst, present } from '../lists.js';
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
    const pileUp = group.map((session) => piledUp.get(session)).find(Boolean);
    return {
      kind: 'idle-transactions',
      subject: codeName(oldest),
      severity: criticalIf(group.length >= MANY_CONNECTIONS || pileUp !== undefined),
      title: `${count(group.length, 'transaction')} open but idle, for up to ${seconds(ageS(oldest))}`,
      evidence: present([...describeSessions(group), pileUp]),
      owner: ownerOf(oldest),
      action:
        'The application is waiting on something else, or has forgotten to commit. Move that work out of the ' +
        `transaction.${oldest.holder ? '' : FIND_THE_LINE} To end the oldest now: ${killCommand(oldest, scene.gaps)}`,
      threads: ids(group),
      connections: group.length,
    };
  });
}

/**
 * A limit excuses one transaction. It does not excuse idling on half of a pool, which is an outage. The count is by pool
 * and not by code, since several hung routes may each hold less than half.
 */
function pileUps(excused: readonly Suspect[], { sessions }: Scene): Map<Suspect, string> {
  const pools = indexBy(sessions, clientName);
  return new Map(
    [...indexBy(excused, clientName)].flatMap(([client, idle]) => {
      // One with a limit all its own is a job that was meant to be long, whatever goes on beside it.
      const pile = groupsOf(idle, ({ tag }) => tag?.maxAgeMs)
        .filter(({ length }) => length > 1)
        .flat();
      const open = pools.get(client)?.length ?? 0;
      if (pile.length < Math.max(MANY_CONNECTIONS, open / 2)) return [];
      const note = `Idle transactions hold ${pile.length} of the ${open} connections that this process has open.`;
      return pile.map((session) => [session, note] as const);
    }),
  );
}
