// Bank transfers under random kills, cuts, hangs, deadlocks and a server crash. Exits 1 if any promise is broken.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { createSchema, startOwnMysql, startProxy } from '@txbound/servers';
import mysql from 'mysql2/promise';
import { createDatabase } from 'txbound';
import { openBank, TOTAL, transfer, UNBALANCED } from './bank.js';

const CALLERS = 24;
const MOST_HEAP_GROWTH_MB = 5;
const [REJECTED, RESOLVED, UNKNOWN] = [0, 1, 2];

const { values } = parseArgs({
  options: { transactions: { type: 'string', default: '200000' }, seconds: { type: 'string', default: '900' } },
});
const [most, seconds] = [Number(values.transactions), Number(values.seconds)];
assert(Number.isInteger(most) && most > 0 && seconds > 0, '--transactions and --seconds take positive numbers');

const server = await startOwnMysql();
const schema = await createSchema(server);
const proxy = await startProxy(schema.url);
const judge = mysql.createPool({ uri: schema.adminUrl, connectionLimit: 1 });
const rows = async (sql) => (await judge.query({ sql, rowsAsArray: true }))[0];
await openBank(judge);

const mode = process.env.TXBOUND_MODE ?? 'auto';
const db = createDatabase({ url: proxy.url, mode, maxAgeMs: 500, onEvent() {} });
const outcomes = new Uint8Array(most);
const tally = {};
const count = (what) => (tally[what] = (tally[what] ?? 0) + 1);
const startedAt = Date.now();
let issued = 0;
const progress = () => Math.max(issued / most, (Date.now() - startedAt) / 1000 / seconds);

async function caller() {
  while (progress() < 1) {
    const id = issued++;
    try {
      await transfer(db, id);
      outcomes[id] = RESOLVED;
      count('resolved');
    } catch (error) {
      outcomes[id] = error.code === 'COMMIT_UNKNOWN' ? UNKNOWN : REJECTED;
      count(`rejected: ${error.code ?? error.message}`);
    }
  }
}

const FAULTS = Object.entries({
  async kill() {
    const [[id]] = await rows(
      `SELECT ID FROM information_schema.PROCESSLIST WHERE USER = '${schema.name}' ORDER BY RAND()`,
    );
    await rows(`KILL ${id}`);
  },
  cut: () => proxy.inject(/./, 'cut'),
  'cut COMMIT': () => proxy.inject(/^COMMIT/, 'cut'),
  'lost reply to COMMIT': () => proxy.inject(/^COMMIT/, 'lose-reply'),
  silence: () => proxy.inject(/UPDATE/, 'silence'),
  'cut all': () => proxy.cutAll(),
});

function heapMb() {
  globalThis.gc();
  return process.memoryUsage().heapUsed / 2 ** 20;
}

async function chaos() {
  const heap = [];
  while (progress() < 1) {
    const [name, cause] = FAULTS[Math.floor(Math.random() * FAULTS.length)];
    await Promise.allSettled([cause(), sleep(400)]);
    count(`fault: ${name}`);
    proxy.commands.length = 0;
    if (progress() < (heap.length + 1) / 5) continue;
    heap.push(heapMb());
    console.log(`${issued} transactions, heap ${heap.at(-1).toFixed(1)} MB`);
    if (heap.length === 2) await server.restart().then(() => count('fault: server crash'));
  }
  return heap;
}

const [heap] = await Promise.all([chaos(), ...Array.from({ length: CALLERS }, caller)]);
const tookS = Math.round((Date.now() - startedAt) / 1000);
// A session that was cut off in silence is freed by the server's own limit. InnoDB's background work has the id 0.
const open = () => rows('SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE trx_mysql_thread_id <> 0');
// An expired transaction rejects before its slot is free, and the server may never have heard of it.
const windingDown = async () => db.snapshot().holders.length > 0 || (await open()).length > 0;
for (let waitedS = 0; waitedS < 10 && (await windingDown()); waitedS++) await sleep(1000);
heap.push(heapMb());
console.table(Object.fromEntries(Object.entries(tally).sort()));

const recorded = new Set((await rows('SELECT id FROM transfers')).flat());
const ids = Array.from({ length: issued }, (_, id) => id);
assert.deepEqual(await rows('SELECT SUM(balance) FROM accounts'), [[String(TOTAL)]], 'money is conserved');
assert.deepEqual(await rows(UNBALANCED), [], 'every transfer is whole');
assert.deepEqual(
  ids.filter((id) => outcomes[id] === RESOLVED && !recorded.has(id)),
  [],
  'every resolved transfer exists',
);
assert.deepEqual(
  ids.filter((id) => outcomes[id] === REJECTED && recorded.has(id)),
  [],
  'no rejected transfer exists',
);
assert.deepEqual(await open(), [], 'nothing is open');
assert.deepEqual(db.snapshot().holders, [], 'nothing is borrowed');
assert(tally.resolved > issued / 2, 'most transfers succeed');
assert(heap.at(-1) - heap[0] < MOST_HEAP_GROWTH_MB, 'the heap is flat');
console.log(`Passed: ${issued} transactions in ${tookS} s; heap ${heap.map((mb) => mb.toFixed(1)).join(', ')} MB.`);

await Promise.all([db.close(), judge.end()]);
await Promise.all([proxy.stop(), server.stop()]);
