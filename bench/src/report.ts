import { markdownTable } from './markdown.js';
import type { Comparison, Result } from './measure.js';
import { BLUE, svg } from './svg.js';

const isOurs = ({ subject }: Result): boolean => subject.includes('txbound');
const figure = (value: number): string => value.toLocaleString('en', { maximumFractionDigits: value < 100 ? 1 : 0 });

function fastestPeer({ results }: Comparison): Result | undefined {
  return results.filter((result) => !isOurs(result)).sort((a, b) => b.perSecond - a.perSecond)[0];
}

export function table(comparison: Comparison): string {
  const peer = fastestPeer(comparison);
  const rows = comparison.results.map((result) => {
    const { subject, perSecond, p99Ms, cpuUs, peakMb, roundTrips } = result;
    const ratio = peer && isOurs(result) ? `${(perSecond / peer.perSecond).toFixed(2)}x` : '';
    return [subject, ...[perSecond, p99Ms, cpuUs, peakMb].map(figure), String(roundTrips ?? ''), ratio];
  });
  const headings = [
    comparison.workload,
    'A second',
    'p99 ms',
    'CPU µs',
    'Peak MB',
    'Round trips',
    'Against the fastest peer',
  ];
  return markdownTable(headings, rows);
}

/** txbound's throughput through `query`, as a multiple of the fastest peer's. */
export function chart(comparisons: readonly Comparison[]): string {
  const [left, rowHeight, top] = [290, 28, 44];
  const ratios = comparisons.map((one) => (one.results[0]?.perSecond ?? NaN) / (fastestPeer(one)?.perSecond ?? NaN));
  const unit = 400 / Math.max(...ratios);
  const bottom = top + ratios.length * rowHeight;
  const bars = ratios.map((ratio, row) => {
    const [y, width] = [top + row * rowHeight, Math.round(ratio * unit)];
    return `<text x="${left - 8}" y="${y + 15}" text-anchor="end">${comparisons[row]?.workload}</text>
  <rect x="${left}" y="${y}" width="${width}" height="20" fill="${BLUE}"/>
  <text x="${left + width + 6}" y="${y + 15}">${ratio.toFixed(1)}x</text>`;
  });
  const peerAt = left + Math.round(unit);
  return svg('Throughput against the fastest peer: pool of 10, 2 ms added to each round trip', bottom + 28, [
    ...bars,
    `<path d="M${peerAt} ${top - 4}V${bottom}" stroke="black" stroke-dasharray="4"/>`,
    `<text x="${peerAt}" y="${bottom + 16}" text-anchor="middle">fastest peer</text>`,
  ]);
}
