// The process of one subject at one point. It answers a schedule with the requests that it served in time.
import { drive } from '../drive.js';
import { POOL_SIZE, type Sql } from '../subject.js';
import { addEntry, addEntrySlowly } from '../workloads.js';
import type { Arrival, Route } from './arrivals.js';
import { replay, type Handle } from './replay.js';
import { SUBJECTS, type SubjectName } from './subjects.js';

/** No request has this id, so a row of the warm-up cannot pass for a request's. */
const WARM_UP_ID = -1;

async function work(sql: Sql, { waitsFor }: Route, id: number, signal?: AbortSignal): Promise<unknown> {
  // A peer has its connection by now, and gives it back if the client left during the wait.
  signal?.throwIfAborted();
  if ('sleepMs' in waitsFor) return addEntrySlowly(sql, id, waitsFor.sleepMs);
  await addEntry(sql, id);
  return fetch(waitsFor.url);
}

async function main(name: SubjectName, url: string): Promise<void> {
  const { getsSignal, open } = SUBJECTS[name];
  const client = await open(url);
  const handle: Handle = (route, id, clientLeft) => {
    const signal = getsSignal ? clientLeft : undefined;
    const run = (): PromiseLike<unknown> => client.transaction((sql) => work(sql, route, id, signal));
    return client.request ? client.request(run, { route: route.name, signal }) : run();
  };
  const answer = async (arrivals: Arrival[]): Promise<void> => {
    const [first] = arrivals;
    // Fills the pool. A broken transaction also fails here, and is not mistaken for overload.
    if (first) await drive(() => handle(first.route, WARM_UP_ID), { callers: POOL_SIZE, seconds: 0 });
    process.send?.(await replay(arrivals, handle));
  };
  process.on('message', (arrivals: Arrival[]) => void answer(arrivals)).on('disconnect', () => process.exit());
  process.send?.('ready');
}

void main(process.argv[2] as SubjectName, process.argv[3] as string);
