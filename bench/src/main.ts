import { mkdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { Argument, program } from 'commander';
import { measure, type Comparison } from './measure.js';
import { runOverload } from './overload/index.js';
import { chart, table } from './report.js';
import { startStage, type Stage } from './stage.js';
import { SUITES, type Selection } from './suites.js';
import type { Charts } from './svg.js';

interface Options extends Selection {
  readonly charts?: string;
}

const NAMES: string[] = [...Object.keys(SUITES), 'overload'];

async function runClosedLoop(stage: Stage, name: string, selection: Selection): Promise<Charts> {
  const comparisons: Comparison[] = [];
  for (const suite of SUITES[name] ?? []) {
    const subjects = suite.subjects.filter((subject) => selection.subjects.test(subject));
    const workloads = suite.workloads.filter((workload) => selection.workloads.test(workload));
    if (subjects.length === 0 || workloads.length === 0) continue;
    for await (const comparison of measure(stage, { ...suite, subjects, workloads }, selection.seconds)) {
      console.log(`\n${table(comparison)}`);
      comparisons.push(comparison);
    }
  }
  return name === 'network' && comparisons.length > 0 ? { 'throughput.svg': chart(comparisons) } : {};
}

async function main(names: string[], options: Options): Promise<void> {
  if (options.charts) mkdirSync(options.charts, { recursive: true });
  const stage = await startStage();
  console.log(`Node ${process.version}, MySQL ${stage.version}, ${cpus().length} x ${cpus()[0]?.model}`);
  for (const name of names) {
    console.log(`\n## ${name}`);
    const charts = await (name === 'overload' ? runOverload(stage, options) : runClosedLoop(stage, name, options));
    if (!options.charts) continue;
    for (const [file, text] of Object.entries(charts)) writeFileSync(join(options.charts, file), text);
  }
  await stage.stop();
}

const pattern = (text: string): RegExp => new RegExp(text, 'i');
const positive = (text: string): number =>
  Number(text) > 0 ? Number(text) : program.error(`"${text}" is not a positive number.`);

void program
  .name('npm run bench --')
  .addArgument(new Argument('[suites...]').choices(NAMES).default(NAMES))
  .option('--seconds <number>', 'how long each subject is measured on each workload', positive, 4)
  .option('--subjects <pattern>', 'run only these', pattern, /./)
  .option('--workloads <pattern>', 'run only these', pattern, /./)
  .option('--charts <folder>', 'draw the network and overload suites there as SVG')
  .action(main)
  .parseAsync();
