import type { Counters, Sample } from '../evidence/schema.js';
import type { Reader } from './reader.js';

const STATUS = `SHOW GLOBAL STATUS WHERE Variable_name IN
  ('Uptime', 'Threads_connected', 'Threads_running', 'Connections', 'Connection_errors_max_connections')`;

const UNDO_HISTORY =
  "SELECT `COUNT` AS length FROM information_schema.innodb_metrics WHERE NAME = 'trx_rseg_history_len'";

const ACCOUNTS = `SELECT USER AS user, HOST AS host, TOTAL_CONNECTIONS AS opened FROM performance_schema.accounts
  WHERE USER IS NOT NULL AND HOST IS NOT NULL`;

export interface Reading {
  /** By `performance.now()`. */
  readonly at: number;
  readonly counters: Counters;
  readonly accounts: Sample['openedBy'];
}

export async function readCounters(reader: Reader): Promise<Reading | undefined> {
  const status = await reader.read<{ Variable_name: string; Value: string }>('counters', STATUS);
  if (!status) return undefined;
  const at = performance.now();
  const value = (name: string): number => Number(status.find((row) => row.Variable_name === name)?.Value ?? 0);
  const undo = await reader.read<{ length: number }>('undo history', UNDO_HISTORY);
  return {
    at,
    counters: {
      uptimeS: value('Uptime'),
      connected: value('Threads_connected'),
      running: value('Threads_running'),
      opened: value('Connections'),
      refused: value('Connection_errors_max_connections'),
      undoHistory: undo?.[0]?.length,
      innodbQueue: await readInnodbQueue(reader),
    },
    accounts: (await reader.read('clients', ACCOUNTS)) ?? [],
  };
}

/** The report quotes statements with their values, so nothing but this number is taken from it. */
async function readInnodbQueue(reader: Reader): Promise<number | undefined> {
  if (reader.connection.server.threadConcurrency === 0) return undefined;
  const report = await reader.read<{ Status: string }>('InnoDB queue', 'SHOW ENGINE INNODB STATUS');
  const last = [...(report?.[0]?.Status ?? '').matchAll(/^\d+ queries inside InnoDB, (\d+) queries in queue$/gm)].at(
    -1,
  );
  return last && Number(last[1]);
}

export function sampleBetween(first: Reading, second: Reading): Sample {
  const earlier = new Map(first.accounts.map(({ user, host, opened }) => [`${user}@${host}`, opened]));
  return {
    durationS: Math.ceil(second.at - first.at) / 1000,
    counters: second.counters,
    openedBy: second.accounts
      .map(({ user, host, opened }) => ({ user, host, opened: opened - (earlier.get(`${user}@${host}`) ?? 0) }))
      .filter(({ opened }) => opened > 0),
  };
}
