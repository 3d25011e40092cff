import { markdownTable } from '../markdown.js';
import type { Stage } from '../stage.js';
import type { Selection } from '../suites.js';
import type { Charts } from '../svg.js';
import { HUNG_ROUTES } from './hung-routes.js';
import { lineChart } from './line-chart.js';
import { LOAD } from './load.js';

/** Prints a table and draws a chart for each experiment. */
export async function runOverload(stage: Stage, selection: Selection): Promise<Charts> {
  const charts: Charts = {};
  for (const experiment of [LOAD, HUNG_ROUTES]) {
    const subjects = experiment.subjects.filter((subject) => selection.subjects.test(subject));
    const xs = experiment.xs.filter((x) => selection.workloads.test(experiment.nameOf(x)));
    if (subjects.length === 0 || xs.length === 0) continue;
    const { caption, lines } = await experiment.run(stage, { xs, subjects, seconds: selection.seconds });
    const rows = lines.map(({ subject, results }) => [subject, ...results.map(experiment.cell)]);
    console.log(`\n${caption}\n\n${markdownTable(['Subject', ...xs.map(experiment.nameOf)], rows)}`);
    charts[experiment.file] = lineChart(experiment.labels, lines);
  }
  return charts;
}
