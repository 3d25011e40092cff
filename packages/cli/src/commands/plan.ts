import { setTimeout as sleep } from 'node:timers/promises';
import { appSources, fetchSnapshot, type AppSource } from '../collect/app.js';
import { serverOptions } from '../collect/connection.js';
import { Reader } from '../collect/reader.js';
import type { Snapshot } from '../evidence/schema.js';
import { Exit, Failure, type ExitCode } from '../failure.js';
import { largestFirst, present } from '../lists.js';
import { jsonLines, print } from '../output.js';
import { labelled } from '../render/parts.js';
import { busyUnder, loadBetween, planFor, usableUnder, type Load, type Plan } from '../sizing.js';
import { count, milliseconds, number } from '../words.js';
import type { GatherOptions } from './gather.js';

export interface PlanOptions extends GatherOptions {
  readonly rate?: number;
  readonly holdMs?: number;
  readonly calls?: boolean;
  readonly seconds: number;
  readonly instances?: number;
  readonly headroom: number;
  readonly reserve: number;
  readonly maxConnections?: number;
  readonly json?: boolean;
}

interface Measurement {
  readonly load: Load;
  readonly notes: readonly string[];
}

export async function plan(url: string | undefined, options: PlanOptions): Promise<ExitCode> {
  const apps = appSources(options);
  if (apps.length === 0 && (options.rate === undefined || options.holdMs === undefined)) {
    throw new Failure('Give the load as --rate and --hold-ms, or measure it with --app.');
  }
  const maxConnections = options.maxConnections ?? (await readMaxConnections(url, options));
  const measured = apps.length > 0 ? await measure(apps, options) : undefined;
  const {
    rate,
    holdMs,
    calls = false,
    headroom,
    reserve,
    instances = Math.max(1, apps.length),
  } = { ...measured?.load, ...options };
  const result = planFor({ rate, holdMs, calls } as Load, { instances, headroom, reserve, maxConnections });
  const notes = measured?.notes ?? [];
  print(options.json ? jsonLines({ ...result, notes }) : [...planLines(result), ...labelled('Note', notes)]);
  return result.fits ? Exit.ok : Exit.critical;
}

async function readMaxConnections(url: string | undefined, { timeout }: PlanOptions): Promise<number> {
  if (!url?.trim()) throw new Failure('Pass --max-connections, or the URL of a server to read it from.');
  await using reader = await Reader.open(serverOptions(url), performance.now() + timeout * 1000);
  return reader.connection.server.maxConnections;
}

/** The heaviest load of any instance, now or on average since it started. */
async function measure(apps: readonly AppSource[], { seconds, timeout }: PlanOptions): Promise<Measurement> {
  const fetchAll = (): Promise<Snapshot[]> => Promise.all(apps.map((app) => fetchSnapshot(app, timeout * 1000)));
  const first = await fetchAll();
  const pools = new Set(first.map(({ service, name }) => `"${name}" of ${service}`));
  if (pools.size > 1) throw new Failure(`Plan one pool at a time. These are ${[...pools].join(' and ')}.`);
  await sleep(seconds * 1000);
  const second = await fetchAll();

  const loads = second.flatMap((later) => {
    // Behind a load balancer, or after a restart, the two may not be of the same process.
    const earlier = first.find(({ process, uptimeMs }) => process === later.process && uptimeMs < later.uptimeMs);
    return [loadBetween(earlier, later), loadBetween(undefined, later)];
  });
  const [load] = largestFirst(loads, busyUnder);
  if (!load?.rate) throw new Failure('The application has borrowed no connection yet. Measure it under load.');
  const saturated = [...first, ...second].some(({ pool }) => pool.waiting > 0);
  return {
    load,
    notes: present([
      `Measured on a pool of ${second[0]?.pool.size}.`,
      saturated &&
        'Callers were waiting, so the real demand is higher. Run txbound doctor before you enlarge the pool.',
    ]),
  };
}

function planLines(result: Plan): string[] {
  const { rate, holdMs, busy, poolSize, usable, instances, reserve, needed, maxConnections } = result;
  const { fits, largestPoolSize, mostInstances } = result;
  const remedies = present([
    'shorten the hold time',
    `raise max_connections to ${number(needed)}`,
    mostInstances > 0 && `run at most ${count(mostInstances, 'instance')}`,
    usableUnder(result, largestPoolSize) > busy && `accept a poolSize of ${number(largestPoolSize)}`,
  ]);
  return [
    ...labelled('Load', [
      `${number(rate)} borrows a second x ${milliseconds(holdMs)} = ${number(busy)} connections busy in each instance`,
    ]),
    ...labelled(
      'Pool',
      present([
        `poolSize ${poolSize}, with headroom`,
        usable < poolSize &&
          `This work is slow or calls out, so it may use ${usable} of them. The rest are kept for quick routes.`,
      ]),
    ),
    ...labelled('Server', [
      `${count(instances, 'instance')} x ${poolSize} + ${number(reserve)} in reserve = ${number(needed)} of max_connections ${number(maxConnections)}`,
      fits ? `It fits, up to ${count(mostInstances, 'instance')}.` : `It does not fit: ${remedies.join(', or ')}.`,
    ]),
  ];
}
