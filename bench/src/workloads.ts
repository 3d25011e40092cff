import { setTimeout as sleep } from 'node:timers/promises';
import { withRequest } from 'txbound';
import { POOL_SIZE, type Client, type Sql } from './subject.js';

/** Application code that is the same for every subject. */
export interface Workload {
  readonly callers: number;
  /** The rows that one run adds to `entries`. */
  readonly entries: number;
  /** Each caller has accounts of its own from `account` on, so that no run waits for another's locks. */
  run(client: Client, account: number): PromiseLike<unknown>;
}

export const ACCOUNTS_PER_CALLER = 20;
export const SLOW_MS = 50;
export const NOTE = '张三 ordered O\'Brien\'s "Atlas"\nby post';
const DETAILS = JSON.stringify({ city: '北京', note: NOTE, tags: ['gift', 'express'] });

const times = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));

const read = (sql: Sql, id: number) => sql('SELECT id, balance, note FROM accounts WHERE id = ?', [id]);
const lock = (sql: Sql, id: number) => sql('SELECT id, balance, note FROM accounts WHERE id = ? FOR UPDATE', [id]);
const update = (sql: Sql, id: number) =>
  sql('UPDATE accounts SET balance = balance + 1, note = ? WHERE id = ?', [NOTE, id]);
export const addEntry = (sql: Sql, id: number): PromiseLike<unknown> =>
  sql('INSERT INTO entries (account, note, details) VALUES (?, ?, ?)', [id, NOTE, DETAILS]);

/** A write, and then a sleep on the server that keeps the connection busy. */
export async function addEntrySlowly(sql: Sql, id: number, sleepMs: number): Promise<void> {
  await addEntry(sql, id);
  await sql('SELECT SLEEP(?)', [sleepMs / 1000]);
}

const one = (client: Client, id: number) => client.transaction(async (sql) => addEntry(sql, id));

const rows = (thousands: number): string =>
  `SELECT a.id, a.balance, a.note, b.id AS other FROM accounts a, accounts b WHERE a.id < 1000 AND b.id < ${thousands}`;
const BULK = times(5000, (id) => [id, NOTE, JSON.stringify({ text: 'x'.repeat(950) })]);

function streaming(thousands: number): Workload {
  return {
    callers: 1,
    entries: 0,
    async run(client) {
      let count = 0;
      for await (const row of (await client.stream?.(rows(thousands))) ?? []) if (row) count++;
      if (count !== thousands * 1000) throw new Error(`The stream gave ${count} rows.`);
    },
  };
}

function contended(callers: number, routes: number): Workload {
  const run: Workload['run'] = (client, id) =>
    withRequest({ route: `GET /${(id / ACCOUNTS_PER_CALLER) % routes}` }, () => read(client.plain, id % 1000));
  return { callers, entries: 0, run };
}

export const WORKLOADS = {
  'One statement': { callers: 32, entries: 1, run: one },
  'One statement with an isolation level': {
    callers: 32,
    entries: 1,
    run: (client, id) => client.transaction(async (sql) => addEntry(sql, id), 'read committed'),
  },
  'Two statements in sequence': {
    callers: 32,
    entries: 1,
    run: (client, id) =>
      client.transaction(async (sql) => {
        await read(sql, id);
        await addEntry(sql, id);
      }),
  },
  'Three statements in sequence': {
    callers: 32,
    entries: 1,
    run: (client, id) =>
      client.transaction(async (sql) => {
        await read(sql, id);
        await update(sql, id);
        await addEntry(sql, id);
      }),
  },
  'A locking read, then four writes together': {
    callers: 32,
    entries: 2,
    run: (client, id) =>
      client.transaction(async (sql) => {
        await lock(sql, id);
        await Promise.all([update(sql, id), update(sql, id + 1), addEntry(sql, id), addEntry(sql, id + 1)]);
      }),
  },
  // TPC-C's New-Order: warehouse, customer and district, and for each line an item, its stock and an order line.
  'An order of ten lines': {
    callers: 32,
    entries: 12,
    run: (client, id) =>
      client.transaction(async (sql) => {
        await Promise.all([
          read(sql, id + 11),
          read(sql, id + 12),
          lock(sql, id + 10),
          ...times(10, (line) => lock(sql, id + line)),
        ]);
        await Promise.all([
          ...times(11, (line) => update(sql, id + line)),
          ...times(12, (line) => addEntry(sql, id + line)),
        ]);
      }),
  },
  '20 ms of other work, then one statement': {
    callers: 64,
    entries: 1,
    run: (client, id) => client.transaction((sql) => sleep(20).then(() => addEntry(sql, id))),
  },
  'A plain query and a transaction in turn': {
    callers: 32,
    entries: 1,
    run: (client, id) => read(client.plain, id).then(() => one(client, id)),
  },
  'A slow transaction on every connection': {
    callers: POOL_SIZE,
    entries: 1,
    run: (client, id) => client.transaction((sql) => addEntrySlowly(sql, id, SLOW_MS)),
  },

  'A plain query': { callers: 32, entries: 0, run: (client, id) => read(client.plain, id) },
  'A result of 1,000 rows': { callers: 4, entries: 0, run: (client) => client.plain(rows(1), []) },
  'A result of 100,000 rows': { callers: 1, entries: 0, run: (client) => client.plain(rows(100), []) },
  'An insert of 5 MB': {
    callers: 1,
    entries: BULK.length,
    run: (client) => client.plain('INSERT INTO entries (account, note, details) VALUES ?', [BULK]),
  },
  'A stream of 100,000 rows': streaming(100),
  'A stream of 1,000,000 rows': streaming(1000),
  '10 waiters on 10 routes': contended(20, 10),
  '1,000 waiters on 10 routes': contended(1000, 10),
  '10,000 waiters on 10 routes': contended(10_000, 10),
  '1,000 waiters on 1,000 routes': contended(1000, 1000),
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;
