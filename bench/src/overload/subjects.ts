import type { Client } from '../subject.js';
import { PATIENCE_MS } from './arrivals.js';

interface Subject {
  /** Whether the application passes on its client's abort signal. */
  readonly getsSignal: boolean;
  open(url: string): Promise<Client>;
}

const silence = (): void => {};
const txbound: Subject['open'] = async (url) => (await import('../subjects/txbound.js')).open(url, 'query', silence);

/** A peer that can limit the wait for a connection limits it to the client's patience. */
export const SUBJECTS = {
  txbound: { getsSignal: true, open: txbound },
  'txbound without a signal': { getsSignal: false, open: txbound },
  mysql2: { getsSignal: true, open: async (url) => (await import('../subjects/mysql2.js')).open(url, 'query') },
  Knex: {
    getsSignal: true,
    open: async (url) =>
      (await import('../subjects/knex.js')).open(url, 'own', {
        acquireConnectionTimeout: PATIENCE_MS,
        log: { warn: silence },
      }),
  },
  Sequelize: {
    getsSignal: true,
    open: async (url) => (await import('../subjects/sequelize.js')).open(url, 'own', { acquire: PATIENCE_MS }),
  },
} satisfies Record<string, Subject>;

export type SubjectName = keyof typeof SUBJECTS;
export const SUBJECT_NAMES = Object.keys(SUBJECTS) as SubjectName[];
