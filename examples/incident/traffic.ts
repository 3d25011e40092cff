import { setTimeout as sleep } from 'node:timers/promises';

const REQUESTS_PER_SECOND = 25;
const PATIENCE_MS = 1000;

export interface Tally {
  readonly sent: number;
  readonly served: number;
}

/** Steady requests to one route. One counts as served if it succeeds within a second; the client then stays on the line. */
export async function sendTraffic(method: 'GET' | 'POST', url: string, seconds: number): Promise<Tally> {
  const outcomes: Promise<boolean>[] = [];
  while (outcomes.length < seconds * REQUESTS_PER_SECOND) {
    const answered = fetch(url, { method }).then((response) => response.text().then(() => response.ok));
    outcomes.push(Promise.race([answered.catch(() => false), sleep(PATIENCE_MS, false)]));
    await sleep(1000 / REQUESTS_PER_SECOND);
  }
  return { sent: outcomes.length, served: (await Promise.all(outcomes)).filter(Boolean).length };
}

export function describeTally({ sent, served }: Tally): string {
  return `${served} of ${sent} served (${Math.floor((100 * served) / sent)}%)`;
}
