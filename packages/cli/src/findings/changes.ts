import { costSince } from '../evidence/cost.js';
import { lacks, type Evidence } from '../evidence/schema.js';
import { indexBy, largestFirst } from '../lists.js';
import { costliestOf, diagnose, type CostlyStatement } from './diagnose.js';
import type { Finding } from './finding.js';
import { clientName } from './owner.js';
import { involvedIn, isSymptom } from './rank.js';
import { seesAllSessions } from './scene.js';
import type { Thresholds } from './thresholds.js';

const CLIENTS_SHOWN = 5;

export interface Change {
  readonly name: string;
  readonly before: number;
  readonly after: number;
}

export interface Changes {
  readonly since: string;
  /** False after a restart, or for another server. */
  readonly sameServer: boolean;
  readonly appeared: readonly string[];
  readonly resolved: readonly string[];
  /** Findings of the baseline that the present evidence has too many gaps to confirm or clear. */
  readonly unconfirmed: readonly string[];
  readonly persisting: readonly Change[];
  readonly figures: readonly Change[];
  readonly clients: readonly Change[];
  /** Only statements that both captures kept. */
  readonly costliest: readonly CostlyStatement[];
}

const FIGURES: Record<string, (evidence: Evidence) => number | undefined> = {
  connections: ({ counters }) => counters?.connected,
  'running threads': ({ counters }) => counters?.running,
  'open transactions': ({ sessions, gaps }) =>
    lacks(gaps, 'server', 'sessions', 'transactions')
      ? undefined
      : sessions.filter(({ transaction }) => transaction).length,
  'undo history': ({ counters }) => counters?.undoHistory,
  max_connections: ({ server }) => server?.maxConnections,
  innodb_thread_concurrency: ({ server }) => server?.threadConcurrency,
};

export function changesBetween(baseline: Evidence, evidence: Evidence, thresholds: Thresholds): Changes {
  const findingsIn = (of: Evidence): Map<string, Finding> =>
    new Map(diagnose(of, thresholds).findings.map((finding) => [`${finding.kind}: ${finding.subject}`, finding]));
  const [before, after] = [findingsIn(baseline), findingsIn(evidence)];
  const onlyIn = (these: Map<string, Finding>, those: Map<string, Finding>): Finding[] =>
    [...these].filter(([key]) => !those.has(key)).map(([, finding]) => finding);
  const seesLess =
    evidence.apps.length < baseline.apps.length || evidence.gaps.some(({ source }) => !lacks(baseline.gaps, source));
  const sameServer = baseline.server !== undefined && baseline.server.incarnation === evidence.server?.incarnation;
  const totals = new Map(baseline.digests.map(({ id, total }) => [id, total]));
  const unlisted = onlyIn(before, after).map((earlier) => ({
    earlier,
    heir: [...after.values()].find((finding) => absorbs(finding, earlier, sameServer)),
  }));
  const gone = unlisted.filter(({ heir }) => !heir).map(({ earlier }) => earlier.title);

  return {
    since: baseline.takenAt,
    sameServer,
    appeared: onlyIn(after, before).map(({ title }) => title),
    resolved: seesLess ? [] : gone,
    unconfirmed: seesLess ? gone : [],
    persisting: [
      ...[...after].flatMap(([key, finding]) => still(finding.title, before.get(key), finding)),
      ...unlisted.flatMap(({ earlier, heir }) => still(`${earlier.title}, now as ${heir?.kind}`, earlier, heir)),
    ],
    figures: Object.entries(FIGURES).flatMap(([name, read]) => changed(name, read(baseline), read(evidence))),
    clients: clientChanges(baseline, evidence),
    costliest: costliestOf(
      evidence.digests
        .filter(({ id }) => sameServer && totals.has(id))
        .map((digest) => ({ ...digest, cost: costSince(totals.get(digest.id), digest.total) })),
    ),
  };
}

/**
 * A session is blamed once, so a cause also leaves the list when another takes over its sessions or its code, as when
 * an idle transaction becomes the root of a queue. A queue that has left the list is really gone.
 */
function absorbs(finding: Finding, earlier: Finding, sameServer: boolean): boolean {
  if (isSymptom(finding) || isSymptom(earlier) || earlier.blocked || earlier.threads.length === 0) return false;
  const involved = new Set(involvedIn(finding));
  return finding.subject === earlier.subject || (sameServer && earlier.threads.some((id) => involved.has(id)));
}

function still(name: string, before: Finding | undefined, after: Finding | undefined): Change[] {
  return before && after ? [{ name, before: before.connections, after: after.connections }] : [];
}

/** None unless both saw every session, and both or neither could name their clients. */
function clientChanges(baseline: Evidence, evidence: Evidence): Change[] {
  if (!seesAllSessions(baseline.gaps) || !seesAllSessions(evidence.gaps)) return [];
  if (lacks(baseline.gaps, 'clients') !== lacks(evidence.gaps, 'clients')) return [];
  const before = indexBy(baseline.sessions, clientName);
  const after = indexBy(evidence.sessions, clientName);
  const changes = [...new Set([...before.keys(), ...after.keys()])].flatMap((name) =>
    changed(name, before.get(name)?.length ?? 0, after.get(name)?.length ?? 0),
  );
  return largestFirst(changes, (change) => Math.abs(change.after - change.before)).slice(0, CLIENTS_SHOWN);
}

function changed(name: string, before: number | undefined, after: number | undefined): Change[] {
  return before === undefined || after === undefined || before === after ? [] : [{ name, before, after }];
}
