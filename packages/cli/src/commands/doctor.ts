import { setTimeout as sleep } from 'node:timers/promises';
import { readCapture } from '../evidence/capture-file.js';
import type { Evidence } from '../evidence/schema.js';
import { Exit, Failure, type ExitCode } from '../failure.js';
import { changesBetween } from '../findings/changes.js';
import { diagnose, type Report } from '../findings/diagnose.js';
import type { Owner } from '../findings/owner.js';
import { THRESHOLDS, type Thresholds } from '../findings/thresholds.js';
import { clearScreen, complain, jsonLines, print } from '../output.js';
import { reportLines } from '../render/report.js';
import { gatherer, type GatherOptions } from './gather.js';

export interface DoctorOptions extends GatherOptions {
  readonly json?: boolean;
  readonly watch?: boolean;
  /** Seconds. */
  readonly interval: number;
  readonly jaeger?: string;
  readonly from?: string;
  readonly baseline?: string;
  readonly threshold?: Partial<Thresholds>;
}

export async function doctor(url: string | undefined, options: DoctorOptions): Promise<ExitCode> {
  const thresholds = { ...THRESHOLDS, ...options.threshold };
  const jaeger = options.jaeger === undefined ? undefined : jaegerBase(options.jaeger);
  const baseline = options.baseline === undefined ? undefined : await readCapture(options.baseline);

  const show = (evidence: Evidence): ExitCode => {
    const report = withTraceLinks(diagnose(evidence, thresholds), jaeger);
    const changes = baseline && changesBetween(baseline, evidence, thresholds);
    if (options.watch && !options.json) clearScreen();
    print(options.json ? jsonLines({ ...report, changes }, options.watch ? 0 : 2) : reportLines(report, changes));
    return Exit[report.status];
  };

  if (options.from !== undefined) return show(await readCapture(options.from));
  const gather = gatherer(url, options);
  if (!options.watch) return show(await gather(0));
  for (;;) {
    const start = performance.now();
    try {
      show(await gather(start));
    } catch (error) {
      // A server that is down is a reason to keep watching.
      if (!(error instanceof Failure)) throw error;
      complain(error.message);
    }
    await sleep(Math.max(0, start + options.interval * 1000 - performance.now()));
  }
}

function jaegerBase(given: string): string {
  const url = URL.parse(given);
  if (!url || !/^https?:$/.test(url.protocol)) throw new Failure('--jaeger takes a URL such as http://jaeger:16686.');
  return url.origin + url.pathname.replace(/\/(?:search\/?)?$/, '');
}

function withTraceLinks(report: Report, jaeger: string | undefined): Report {
  const link = <T extends { owner?: Owner | undefined }>(item: T): T => {
    const traceId = item.owner?.traceId ?? '';
    if (!jaeger || !/^[\da-f]+$/i.test(traceId)) return item;
    return { ...item, owner: { ...item.owner, traceUrl: `${jaeger}/trace/${traceId}` } };
  };
  return { ...report, findings: report.findings.map(link), expected: report.expected.map(link) };
}
