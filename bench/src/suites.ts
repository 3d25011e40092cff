import { LIBRARY_NAMES, type SubjectName } from './subjects/index.js';
import type { WorkloadName } from './workloads.js';

/** Subjects that take turns on each workload. Those with "txbound" in their name are compared with the best of the rest. */
export interface Suite {
  readonly delayMs: number;
  /** The length of one turn. Short turns give every subject the same share of a noisy machine's bad moments. */
  readonly turnS: number;
  readonly subjects: readonly SubjectName[];
  readonly workloads: readonly WorkloadName[];
}

/** The part of a suite that the command line asks for. */
export interface Selection {
  readonly seconds: number;
  readonly subjects: RegExp;
  readonly workloads: RegExp;
}

const EVERYONE: SubjectName[] = [
  'txbound',
  'txbound execute',
  'mysql2',
  'mysql2 execute',
  'Kysely',
  'Drizzle',
  'Knex',
  'Sequelize',
  'typeorm-transactional',
  'nestjs-cls',
];

const TRANSACTIONS: WorkloadName[] = [
  'One statement',
  'One statement with an isolation level',
  'Three statements in sequence',
  'A locking read, then four writes together',
  'An order of ten lines',
  '20 ms of other work, then one statement',
  'A plain query and a transaction in turn',
];

const SMALLEST: WorkloadName[] = ['A plain query', 'One statement', 'A plain query and a transaction in turn'];

const loopback = (subjects: SubjectName[], ...workloads: WorkloadName[]): Suite => ({
  delayMs: 0,
  turnS: 0.2,
  subjects,
  workloads,
});

/** For workloads in which one round of the callers fills a short turn. */
const large = (...args: Parameters<typeof loopback>): Suite => ({ ...loopback(...args), turnS: 0.5 });

const network = (...args: Parameters<typeof loopback>): Suite => ({ ...large(...args), delayMs: 2 });

export const SUITES: Record<string, Suite[]> = {
  network: [network(EVERYONE, ...TRANSACTIONS)],
  loopback: [loopback(EVERYONE, ...TRANSACTIONS.slice(0, 5), 'A plain query and a transaction in turn')],
  overhead: [
    loopback(['txbound', 'mysql2'], ...SMALLEST),
    loopback(['txbound execute', 'mysql2 execute'], ...SMALLEST),
  ],
  large: [large(['txbound', 'mysql2'], 'A result of 100,000 rows', 'An insert of 5 MB', 'A stream of 100,000 rows')],
  adapters: (['Express', 'Fastify', 'Hono', 'Koa', 'Nest'] as const).map((name) =>
    loopback([`${name} on txbound`, name], 'One statement'),
  ),
  libraries: LIBRARY_NAMES.flatMap((name) => [
    loopback([`${name} on txbound`, name], 'A plain query', 'A result of 1,000 rows'),
    loopback([`${name} in txbound`, `${name} on txbound`, name], 'Two statements in sequence'),
    network([`${name} on txbound`, name], 'Two statements in sequence'),
  ]),
  tracing: [
    loopback(['txbound traced', 'mysql2 traced'], 'One statement', 'Three statements in sequence', 'A plain query'),
  ],
  scale: [
    large(
      ['txbound'],
      '10 waiters on 10 routes',
      '1,000 waiters on 10 routes',
      '10,000 waiters on 10 routes',
      '1,000 waiters on 1,000 routes',
    ),
    large(['txbound'], 'A stream of 100,000 rows', 'A stream of 1,000,000 rows'),
  ],
};
