import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { Argument, program } from 'commander';
import { measure, type Comparison } from './measure.js';
import { chart, table } from './report.js';
import { startStage } from './stage.js';
import { SUITES } from './suites.js';

interface Options {
  readonly seconds: number;
  readonly subjects: RegExp;
  readonly workloads: RegExp;
  readonly chart?: string;
}

async function main(names: string[], options: Options): Promise<void> {
  const stage = await startStage();
  console.log(`Node ${process.version}, MySQL ${stage.version}, ${cpus().length} x ${cpus()[0]?.model}`);
  for (const name of names) {
    console.log(`\n## ${name}`);
    const comparisons: Comparison[] = [];
    for (const suite of SUITES[name] ?? []) {
      const subjects = suite.subjects.filter((subject) => options.subjects.test(subject));
      const workloads = suite.workloads.filter((workload) => options.workloads.test(workload));
      if (subjects.length === 0 || workloads.length === 0) continue;
      for await (const comparison of measure(stage, { ...suite, subjects, workloads }, options.seconds)) {
        console.log(`\n${table(comparison)}`);
        comparisons.push(comparison);
      }
    }
    if (name === 'network' && options.chart) writeFileSync(options.chart, chart(comparisons));
  }
  await stage.stop();
}

const pattern = (text: string): RegExp => new RegExp(text, 'i');
const positive = (text: string): number =>
  Number(text) > 0 ? Number(text) : program.error(`"${text}" is not a positive number.`);

void program
  .name('npm run bench --')
  .addArgument(new Argument('[suites...]').choices(Object.keys(SUITES)).default(Object.keys(SUITES)))
  .option('--seconds <number>', 'how long each subject is measured on each workload', positive, 4)
  .option('--subjects <pattern>', 'run only these', pattern, /./)
  .option('--workloads <pattern>', 'run only these', pattern, /./)
  .option('--chart <file>', "draw the network suite's ratios as SVG")
  .action(main)
  .parseAsync();
