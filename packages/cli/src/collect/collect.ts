import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionOptions } from 'mysql2';
import { FORMAT, VERSION, type Evidence, type Gap, type Snapshot } from '../evidence/schema.js';
import { Failure } from '../failure.js';
import { fetchSnapshot, type AppSource } from './app.js';
import { readCounters, sampleBetween } from './counters.js';
import { costliestDigests, readTotals } from './digests.js';
import { checkInstruments } from './instruments.js';
import { readMetadataWaits } from './metadata-locks.js';
import { Reader, Unreachable } from './reader.js';
import { readRowWaits } from './row-locks.js';
import { readSessions } from './sessions.js';
import { detachedAmong } from './transactions.js';

const SAMPLE_MS = 1000;

type ServerEvidence = Omit<Evidence, 'format' | 'version' | 'takenAt' | 'apps'> & {
  readonly readDuring: readonly number[];
};

interface Fetched {
  readonly url: string;
  readonly snapshot: Snapshot;
  readonly readDuring: readonly number[];
}

/** Gathers what it can before `deadline`, and fails only when that is nothing at all. */
export async function collect(options: ConnectionOptions, sources: AppSource[], deadline: number): Promise<Evidence> {
  const takenAt = new Date().toISOString();
  const [{ readDuring, gaps, ...server }, ...answers] = await Promise.all([
    readServer(options, deadline),
    ...sources.map((source) => readApp(source, deadline)),
  ]);
  const apps = answers
    .filter((answer) => 'snapshot' in answer)
    .map(({ url, snapshot, readDuring: fetchedDuring }) => {
      const times = [...readDuring, ...fetchedDuring];
      return { url, skewMs: Math.ceil(Math.max(...times) - Math.min(...times)), snapshot };
    });
  const allGaps = [...gaps, ...answers.filter((answer) => 'source' in answer)];
  if (!server.server && apps.length === 0 && !gaps.some(({ cause }) => cause === 'full')) {
    throw new Failure(allGaps.map(({ detail }) => detail).join(' '));
  }
  return { format: FORMAT, version: VERSION, takenAt, ...server, apps, gaps: allGaps };
}

/** The most telling tables come first, in case time runs out. */
async function readServer(options: ConnectionOptions, deadline: number): Promise<ServerEvidence> {
  try {
    await using reader = await Reader.open(options, deadline);
    await checkInstruments(reader);
    const { sessions, transactions, sessionIds, lingeringTags, readDuring } = await readSessions(reader);
    const detached = detachedAmong(transactions);
    const waits = [
      ...(await readRowWaits(reader, transactions)),
      ...(await readMetadataWaits(reader, sessionIds, detached.length > 0)),
    ];
    const blockers = new Set(waits.map(({ blocker }) => blocker));
    for (const session of sessions) if (blockers.has(session.id)) session.tag ??= lingeringTags.get(session.id);
    const rates = await readRates(reader);
    return { server: reader.connection.server, ...rates, sessions, detached, waits, gaps: reader.gaps, readDuring };
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    return { sessions: [], waits: [], digests: [], gaps: [error.gap], readDuring: [] };
  }
}

/** Totals since the server started say little about now, so they are read twice. */
async function readRates(reader: Reader): Promise<Pick<Evidence, 'counters' | 'sample' | 'digests'>> {
  const first = await readCounters(reader);
  const firstTotals = await readTotals(reader, 'first');
  await sleep(Math.max(0, Math.min(SAMPLE_MS, reader.leftMs / 2)));
  const second = await readCounters(reader);
  const secondTotals = await readTotals(reader, 'second');
  return {
    counters: first?.counters,
    sample: first && second && sampleBetween(first, second),
    digests: firstTotals && secondTotals ? costliestDigests(firstTotals, secondTotals) : [],
  };
}

async function readApp(source: AppSource, deadline: number): Promise<Fetched | Gap> {
  const start = performance.now();
  try {
    const snapshot = await fetchSnapshot(source, deadline - start);
    return { url: source.label, snapshot, readDuring: [start, performance.now()] };
  } catch (error) {
    return { source: 'application', cause: 'error', detail: (error as Failure).message };
  }
}
