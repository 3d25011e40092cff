import type { Load } from './drive.js';
import { Runner, type Sample } from './runner.js';
import type { Stage } from './stage.js';
import type { SubjectName } from './subjects/index.js';
import type { Suite } from './suites.js';
import { WORKLOADS, type WorkloadName } from './workloads.js';

/** The medians of one subject's turns. */
export interface Result extends Omit<Sample, 'runs'> {
  readonly subject: SubjectName;
  /** Counted only behind the proxy. */
  readonly roundTrips: number | undefined;
}

export interface Comparison {
  readonly workload: WorkloadName;
  readonly results: readonly Result[];
}

const FIRST_WARM_UP_S = 4;
const WARM_UP_S = 0.6;

export async function* measure(stage: Stage, suite: Suite, seconds: number): AsyncGenerator<Comparison> {
  const { proxy } = stage;
  const entrants = suite.subjects.map((subject) => ({
    subject,
    runner: new Runner(subject, suite.delayMs ? proxy.url : stage.url),
  }));
  proxy.delayMs = suite.delayMs;

  for (const workload of suite.workloads) {
    const { callers, entries } = WORKLOADS[workload];
    const sample = async (runner: Runner, load: Load): Promise<Sample> => {
      const taken = await runner.sample(workload, load);
      await stage.checkEntries(taken.runs * entries);
      proxy.commands.length = 0;
      return taken;
    };
    /** The least of a few lone runs, since any one may meet a check of an idle connection. */
    const countRoundTrips = async (runner: Runner): Promise<number> => {
      const counts = [];
      while (counts.length < 5) {
        const before = proxy.roundTrips;
        await runner.sample(workload, { callers: 1, seconds: 0 });
        counts.push(proxy.roundTrips - before);
      }
      await stage.checkEntries(counts.length * entries);
      return Math.min(...counts);
    };

    const takeTurns = async (totalS: number) => {
      const tallies = entrants.map((entrant) => ({ ...entrant, samples: [] as Sample[] }));
      for (let turn = 0; turn < totalS / suite.turnS; turn++) {
        for (const { runner, samples } of turn % 2 ? tallies.toReversed() : tallies) {
          samples.push(await sample(runner, { callers, seconds: suite.turnS }));
        }
      }
      return tallies;
    };

    // The warm-up is in turns too: V8 shrinks the heap of a process that has been idle while the others warmed up.
    await takeTurns(workload === suite.workloads[0] ? FIRST_WARM_UP_S : WARM_UP_S);
    const results: Result[] = [];
    for (const { subject, runner, samples } of await takeTurns(seconds)) {
      const median = (key: keyof Sample): number =>
        samples.map((one) => one[key]).sort((a, b) => a - b)[samples.length >> 1] ?? NaN;
      results.push({
        subject,
        roundTrips: suite.delayMs ? await countRoundTrips(runner) : undefined,
        perSecond: median('perSecond'),
        p99Ms: median('p99Ms'),
        cpuUs: median('cpuUs'),
        peakMb: median('peakMb'),
      });
    }
    yield { workload, results };
  }
  for (const { runner } of entrants) await runner.stop();
}
