import { groupsOf, largestFirst, most, present } from '../lists.js';
import { count, listed, number, seconds } from '../words.js';
import { tally } from './describe.js';
import { criticalIf, type Finding } from './finding.js';
import { clientName, clientOf } from './owner.js';
import { ids, seesAllSessions, type Scene } from './scene.js';

/** As shares of `max_connections`. */
const HOARD = 0.1;
const NEARLY_FULL = 0.8;
const FULL = 0.95;
/** A pool of the usual size may sleep for as long as it likes. */
const USUAL_POOL = 10;

const BYPASSED_POOL = 'code that opens a connection, or creates a pool, for each request';
const REFUSED_WRITES =
  'A pool that is refused a write may reconnect to look for the primary, as txbound does. If this client writes, ' +
  'point it at the primary, or find out why read_only is on.';

export function sleepingConnections({ sessions, server, thresholds }: Scene): Finding[] {
  if (!server) return [];
  const sleepers = sessions.filter(
    ({ activity, transaction, timeS }) => activity === 'asleep' && !transaction && timeS >= thresholds.sleep,
  );
  return groupsOf(sleepers, clientName)
    .filter(({ length }) => length > USUAL_POOL && length >= server.maxConnections * HOARD)
    .map((group) => ({
      kind: 'sleeping-connections',
      subject: clientName(group[0]),
      severity: 'warning',
      title: `${count(group.length, 'connection')} of one client asleep for up to ${seconds(most(group, ({ timeS }) => timeS))}`,
      evidence: [`Threads ${listed(ids(group))}.`, `max_connections is ${number(server.maxConnections)}.`],
      owner: clientOf(group[0]),
      action: 'Look for connections that it never returns or closes. Give its pool an idle timeout or a smaller size.',
      threads: ids(group),
      connections: group.length,
    }));
}

export function connectionLimit({ sessions, server, counters, sample, gaps }: Scene): Finding[] {
  const common = { kind: 'connection-limit', subject: 'server' } as const;
  const refusal = gaps.find(({ cause }) => cause === 'full');
  if (refusal) {
    const action =
      'Run this again as an account with CONNECTION_ADMIN or SUPER, for which the server keeps one connection.';
    const title = 'The server has reached max_connections';
    return [
      { ...common, severity: 'critical', title, evidence: [refusal.detail], action, threads: [], connections: 0 },
    ];
  }
  if (!server) return [];

  // The largest of those that one account can see may be the smallest of all.
  const clients = seesAllSessions(gaps) ? sessions.filter(({ activity }) => activity !== 'background') : [];
  const connected = counters?.connected ?? clients.length;
  const refused = counters && sample ? sample.counters.refused - counters.refused : 0;
  if (connected < server.maxConnections * NEARLY_FULL && refused <= 0) return [];
  const [largest] = groupsOf(clients, clientName);
  return [
    {
      ...common,
      severity: criticalIf(refused > 0 || connected >= server.maxConnections * FULL),
      title: `${number(connected)} of ${number(server.maxConnections)} connections are in use`,
      evidence: present([
        refused > 0 && `The server refused ${count(refused, 'connection')} during the sample.`,
        largest && `${number(clients.filter(({ activity }) => activity === 'asleep').length)} are asleep.`,
        ...tally(clients, clientName),
      ]),
      owner: largest && clientOf(largest[0]),
      action: 'Shrink the pools of the largest clients, or raise max_connections. txbound plan checks the sum.',
      threads: ids(clients),
      connections: connected,
    },
  ];
}

export function connectionChurn({ server, counters, sample, sessions, thresholds }: Scene): Finding[] {
  if (!counters || !sample) return [];
  const opened = sample.counters.opened - counters.opened;
  // A pool that warms up opens connections too, and keeps them.
  const kept = Math.max(0, sample.counters.connected - counters.connected);
  const perSecond = (opened - kept) / sample.durationS;
  if (perSecond < thresholds.churn) return [];

  const accounts = largestFirst(sample.openedBy, (account) => account.opened).slice(0, 3);
  const [top] = accounts;
  // The newest session of that account is the likeliest to be one of them.
  const [newest] = largestFirst(
    sessions.filter(({ user, host }) => user === top?.user && host === top.host),
    ({ id }) => id,
  );
  return [
    {
      kind: 'connection-churn',
      subject: 'server',
      severity: 'warning',
      title: `${count(Math.round(perSecond), 'connection')} opened and closed each second`,
      evidence: present([
        `${number(opened)} were opened in ${seconds(sample.durationS)}.`,
        server?.readOnly && 'The server is read-only (read_only or innodb_read_only), which may be the cause.',
        ...accounts.map(({ user, host, opened: own }) => `${number(own)} x ${user}@${host}`),
        newest && `The newest session of that account is from ${clientName(newest)}.`,
      ]),
      owner: top && { user: top.user, host: top.host },
      action: server?.readOnly
        ? `${REFUSED_WRITES} Otherwise look for ${BYPASSED_POOL}.`
        : `Look for ${BYPASSED_POOL}.`,
      threads: [],
      connections: 0,
    },
  ];
}
