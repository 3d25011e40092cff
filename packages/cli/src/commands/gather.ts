import { appSources, type AppOptions } from '../collect/app.js';
import { collect } from '../collect/collect.js';
import { serverOptions } from '../collect/connection.js';
import type { Evidence } from '../evidence/schema.js';

/** Of the time limit, what reading may use. The rest is for the report and for leaving. */
const SHARE_FOR_READING = 0.8;
/** Node may have taken any time to start on a crowded machine. */
const LEAST_SHARE = 0.4;

export interface GatherOptions extends AppOptions {
  /** Seconds. */
  readonly timeout: number;
}

/** `start` is on the clock of `performance.now()`, where 0 is the start of the process. */
function deadlineFrom(start: number, timeoutS: number): number {
  const timeoutMs = timeoutS * 1000;
  return Math.max(start + timeoutMs * SHARE_FOR_READING, performance.now() + timeoutMs * LEAST_SHARE);
}

/** Checks the arguments now, and returns a function that collects evidence within the time limit from `start`. */
export function gatherer(url: string | undefined, options: GatherOptions): (start: number) => Promise<Evidence> {
  const server = serverOptions(url);
  const apps = appSources(options);
  return (start) => collect(server, apps, deadlineFrom(start, options.timeout));
}
