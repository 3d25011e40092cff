import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { POOL_SIZE } from '../subject.js';
import { PATIENCE_MS, schedule, type Arrival, type Route } from './arrivals.js';
import type { Experiment } from './experiment.js';
import { measure, type Point } from './measure.js';

const HEALTHY: Route = { name: 'POST /healthy', perSecond: 50, fromMs: 0, waitsFor: { sleepMs: 20 } };
/** Between the start of one route and the next, and between the last and the start of counting. */
const STAGGER_MS = 1000;

function pointAt(count: number, url: string, seconds: number): Point {
  const hung = Array.from({ length: count }, (_, index): Route => ({
    name: `POST /hung/${index + 1}`,
    perSecond: 20,
    fromMs: (index + 1) * STAGGER_MS,
    waitsFor: { url },
  }));
  const fromMs = (count + 1) * STAGGER_MS;
  const untilMs = fromMs + seconds * 1000;
  // The traffic goes on until the last counted request has had its time.
  const arrivals = schedule([HEALTHY, ...hung], untilMs + PATIENCE_MS);
  const counted = (all: readonly Arrival[]): number =>
    all.filter(({ route, atMs }) => route.name === HEALTHY.name && atMs >= fromMs && atMs < untilMs).length;
  return { x: count, arrivals, percent: (served) => (100 * counted(served)) / counted(arrivals) };
}

/** Beside one healthy route, more and more routes call a service that never answers, from inside a transaction. */
export const HUNG_ROUTES: Experiment = {
  file: 'hung-routes.svg',
  labels: {
    title: `A healthy route beside routes that hang inside a transaction: pool of ${POOL_SIZE}`,
    x: 'Hung routes',
    y: 'Healthy requests served within 1 s',
  },
  xs: [0, 1, 2, 3, 5, 10],
  subjects: ['txbound', 'mysql2, tuned', 'Knex, tuned', 'Sequelize, tuned'],
  nameOf: (count) => `${count} hung`,
  cell: ({ percent }) => `${percent.toFixed(0)}%`,
  async run(stage, { xs, subjects, seconds }) {
    const silent = createServer().listen(0, '127.0.0.1');
    await once(silent, 'listening');
    const url = `http://127.0.0.1:${(silent.address() as AddressInfo).port}`;
    const points = xs.map((count) => pointAt(count, url, seconds));
    const lines = await measure(stage, subjects, points);
    silent.close();
    return { caption: 'Requests of the healthy route served in time, by the number of hung routes:', lines };
  },
};
