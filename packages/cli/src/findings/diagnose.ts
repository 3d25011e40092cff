import { lacks, type Cost, type Counters, type Evidence, type Gap, type Server } from '../evidence/schema.js';
import { groupsOf, largestFirst } from '../lists.js';
import { connectionChurn, connectionLimit, sleepingConnections } from './connections.js';
import { costlyStatements, usesNoIndex } from './costly-statements.js';
import { describeSessions } from './describe.js';
import type { Finding, Severity } from './finding.js';
import { idleInTransaction, idleTransactions } from './idle-transactions.js';
import { lockChains } from './lock-chains.js';
import { longStatements } from './long-statements.js';
import { codeName, ownerOf, type Owner } from './owner.js';
import { borrowedIdle, fullPools } from './pools.js';
import { involvedIn, rank } from './rank.js';
import { ids, sceneOf, type Scene } from './scene.js';
import { concurrencyQueue, runningThreads, undoHistory } from './server-load.js';
import type { Thresholds } from './thresholds.js';

const COSTLIEST_SHOWN = 5;
/** Without one of these, finding nothing does not mean that nothing is wrong. */
const ESSENTIAL = ['server', 'sessions', 'transactions', 'counters', 'application'] as const;

export interface Report {
  readonly status: 'ok' | Severity | 'unknown';
  readonly takenAt: string;
  readonly server: Server | undefined;
  readonly counters: Counters | undefined;
  readonly pools: readonly (Owner & { size: number; held: number; waiting: number })[];
  /** The likeliest cause first. */
  readonly findings: readonly Finding[];
  /** Idle transactions within their declared limits. */
  readonly expected: readonly Pick<Finding, 'evidence' | 'owner' | 'threads'>[];
  /** By total time: of those that ran during the sample, or on a quiet server of those that ran lately. */
  readonly costliest: readonly CostlyStatement[];
  readonly gaps: readonly Gap[];
}

export interface CostlyStatement extends Cost {
  readonly statement: string;
  readonly schema: string | undefined;
  readonly noIndex: boolean;
}

/** A pure function of its arguments, so a capture reads the same later as it did live. */
export function diagnose(evidence: Evidence, thresholds: Thresholds): Report {
  const scene = sceneOf(evidence, thresholds);
  const causes = causesIn(scene);
  const symptoms = [fullPools, connectionLimit, runningThreads, undoHistory].flatMap((find) => find(scene));
  const findings = rank([...causes, ...symptoms]);
  const blamed = new Set(causes.flatMap(({ threads }) => threads));
  const expected = idleInTransaction(scene).filter(({ id }) => !blamed.has(id));
  const { takenAt, server, counters, apps, digests, gaps } = evidence;
  const inUse = digests.filter(({ recent }) => recent);
  return {
    status: findings[0]?.severity ?? (lacks(gaps, ...ESSENTIAL) ? 'unknown' : 'ok'),
    takenAt,
    server,
    counters,
    pools: apps.map(({ snapshot: { service, process, name, pool } }) => ({ service, process, pool: name, ...pool })),
    findings,
    expected: groupsOf(expected, codeName).map((group) => ({
      evidence: describeSessions(group),
      owner: ownerOf(group[0]),
      threads: ids(group),
    })),
    costliest: costliestOf((inUse.length > 0 ? inUse : digests).map((digest) => ({ ...digest, cost: digest.total }))),
    gaps,
  };
}

export function costliestOf(
  digests: readonly { statement: string; schema?: string | undefined; cost: Cost | undefined }[],
): CostlyStatement[] {
  const costs = digests.flatMap(({ statement, schema, cost }) =>
    cost?.calls ? [{ statement, schema, ...cost, noIndex: usesNoIndex(cost) }] : [],
  );
  return largestFirst(costs, ({ timeMs }) => timeMs).slice(0, COSTLIEST_SHOWN);
}

/** A session is blamed once: a finding that adds no thread to those of a queue is left out. */
function causesIn(scene: Scene): Finding[] {
  const queues = [...lockChains(scene), ...concurrencyQueue(scene)];
  const queued = new Set(queues.flatMap(involvedIn));
  const others = [idleTransactions, longStatements, costlyStatements, sleepingConnections, connectionChurn]
    .flatMap((find) => find(scene))
    .filter(({ threads }) => threads.length === 0 || threads.some((id) => !queued.has(id)));
  const onServer = [...queues, ...others];
  return [...onServer, ...borrowedIdle(scene, new Set(onServer.flatMap(involvedIn)))];
}
