import type { Client } from '../subject.js';
import { PATIENCE_MS } from './arrivals.js';

interface Subject {
  /** Whether the application passes on its client's abort signal. */
  readonly getsSignal: boolean;
  open(url: string): Promise<Client>;
}

const silence = (): void => {};
const txbound: Subject['open'] = async (url) => (await import('../subjects/txbound.js')).open(url, 'query', silence);

/** Of both Knex and Sequelize. */
const DEFAULT_WAIT_MS = 60_000;
/** Each of these sheds load so that a request that gets a connection still has time to finish. */
const TUNED_WAIT_MS = 0.8 * PATIENCE_MS;
const TUNED_QUEUE = 100;

const mysql2 = async (url: string, queueLimit = 0): Promise<Client> =>
  (await import('../subjects/mysql2.js')).open(url, 'query', 'own', { queueLimit });
const knex = async (url: string, acquireConnectionTimeout = DEFAULT_WAIT_MS): Promise<Client> =>
  (await import('../subjects/knex.js')).open(url, 'own', { acquireConnectionTimeout, log: { warn: silence } });
const sequelize = async (url: string, acquire = DEFAULT_WAIT_MS): Promise<Client> =>
  (await import('../subjects/sequelize.js')).open(url, 'own', { acquire });

/** Each peer runs with its defaults, and tuned to this very load and these clients. */
export const SUBJECTS = {
  txbound: { getsSignal: true, open: txbound },
  'txbound without a signal': { getsSignal: false, open: txbound },
  mysql2: { getsSignal: true, open: mysql2 },
  'mysql2, tuned': { getsSignal: true, open: (url) => mysql2(url, TUNED_QUEUE) },
  Knex: { getsSignal: true, open: knex },
  'Knex, tuned': { getsSignal: true, open: (url) => knex(url, TUNED_WAIT_MS) },
  Sequelize: { getsSignal: true, open: sequelize },
  'Sequelize, tuned': { getsSignal: true, open: (url) => sequelize(url, TUNED_WAIT_MS) },
} satisfies Record<string, Subject>;

export type SubjectName = keyof typeof SUBJECTS;
export const SUBJECT_NAMES = Object.keys(SUBJECTS) as SubjectName[];
