import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import mysql from 'mysql2/promise';
import { withRequest, withTransaction } from 'txbound';
import { afterEach, expect, onTestFinished, vi } from 'vitest';
import { gate, never, useOwnServer as useServer } from '../support/database.js';

const MAIN = fileURLToPath(new URL('../../packages/cli/dist/main.js', import.meta.url));

// A test here starts several processes and waits on the server's clock. None of these limits is what it is about.
const TEST_MS = 120_000;
vi.setConfig({ testTimeout: TEST_MS });
export const eventually = (read) => expect.poll(read, { timeout: TEST_MS / 2, interval: 150 });
/** In seconds: longer than any test, whose end cuts the work off. */
export const LONG = 600;

export const FIXTURE = fileURLToPath(new URL('fixtures/capture-v1.json', import.meta.url));
export const mariadb = process.env.TXBOUND_ENGINE === 'mariadb';
/** What MySQL has on by default. */
export const INSTRUMENTED = mariadb
  ? [
      '--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON',
      '--performance-schema-consumer-events-statements-current=ON',
      '--performance-schema-consumer-events-statements-history=ON',
    ]
  : [];
/** For tests that are not about the time limit, and must hold on a loaded machine. */
export const PATIENT = ['--timeout', '50'];

/** Starts the built command. `output` grows as it prints, and `ended` resolves with it. */
export function start(args, env = {}) {
  const inherited = { ...process.env, DATABASE_URL: undefined, TXBOUND_APP_HEADER: undefined };
  const child = spawn(process.execPath, [MAIN, ...args.map(String)], { env: { ...inherited, ...env } });
  onTestFinished(() => void child.kill());
  const output = { stdout: '', stderr: '', code: undefined };
  for (const stream of ['stdout', 'stderr'])
    child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text));
  return { child, output, ended: once(child, 'close').then(([code]) => ({ ...output, code })) };
}

export function txbound(args, env = {}) {
  const { child, ended } = start(args, env);
  child.stdin.end();
  return ended;
}

export async function json(args, env = {}) {
  const { stdout, stderr, code } = await txbound([...args, '--json'], env);
  expect(stderr).toBe('');
  return { ...JSON.parse(stdout), code };
}

export function scratchFile(name = 'capture.json') {
  const folder = mkdtempSync(join(tmpdir(), 'txbound-cli-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return join(folder, name);
}

/** A loopback server for the length of the test. Returns its URL. */
export async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}/txbound`;
}

export const serveSnapshot = (db) => serve((_request, response) => response.end(JSON.stringify(db.snapshot())));

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, at) => make(at)));

/** For work that hangs until the test's end cuts it off. */
export const leave = (promise) => void promise.catch(() => undefined);

/** `useDatabase` on a server of the file's own, since the command sees every session of a server. */
export function useOwnServer(flags) {
  // Hooks run in reverse, so this follows the closing of the test's pools.
  afterEach(() =>
    eventually(async () => {
      const left = await fixture.sessions();
      for (const { ID } of left) await fixture.rows(`KILL ${ID}`).catch(() => undefined);
      // On MariaDB an ALTER that waits for it outlasts KILL.
      if ((await fixture.rows('XA RECOVER')).length > 0) await fixture.rows("XA ROLLBACK 'x'");
      return left;
    }).toEqual([]),
  );
  const fixture = useServer({ flags: [`--innodb-lock-wait-timeout=${LONG}`, ...flags] });
  const { open } = fixture;
  let lastBlockedAt = 0;

  const isBlocked = async ({ threadId }, sql) => {
    const { INFO, STATE } = (await fixture.sessions()).find(({ ID }) => ID === threadId);
    if (INFO !== sql) return false;
    if (/^Waiting for|^User (?:sleep|lock)/.test(STATE)) return true;
    // The state is the same before a row-lock wait as during it.
    const waiting = await fixture.rows(
      "SELECT trx_mysql_thread_id AS id FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'",
    );
    return waiting.some(({ id }) => id === threadId);
  };

  return Object.assign(fixture, {
    open: (options) => open({ maxAgeMs: LONG * 1000, acquireTimeoutMs: LONG * 1000, ...options }),
    doctor: (...args) => json(['doctor', fixture.url(), ...PATIENT, ...args]),

    /** Returns the file. */
    async capture(...args) {
      const file = scratchFile();
      const result = await txbound(['capture', file, ...PATIENT, ...args], { DATABASE_URL: fixture.url() });
      expect(result).toMatchObject({ code: 0 });
      return file;
    },

    /** A client that does not use txbound, which has run `statements`. */
    async client(service, ...statements) {
      const connection = await mysql.createConnection({
        uri: fixture.schema.url,
        connectAttributes: { program_name: service },
      });
      connection.on('error', () => undefined);
      onTestFinished(() => connection.destroy());
      for (const sql of statements) await connection.query(sql);
      return connection;
    },

    /** Runs `work` in a transaction that then waits for ever, and returns its thread id. */
    async hang(request, options, work) {
      const started = gate();
      const hung = withRequest(request, () =>
        withTransaction(async (tx) => {
          await work();
          started.open(tx.threadId);
          await never();
        }, options),
      );
      return Promise.race([started.opened, hung]);
    },

    /** Waits until `count` sessions have spent `seconds` at what they are doing, by the server's clock. */
    async aged(count, seconds = 2) {
      // A row-lock wait has a clock of its own, which starts later than that of its statement.
      await sleep(Math.max(0, lastBlockedAt + seconds * 1000 - Date.now()));
      await eventually(
        async () => (await fixture.sessions()).filter(({ TIME }) => TIME >= seconds).length,
      ).toBeGreaterThanOrEqual(count);
    },

    /** Leaves `sql` in a prepared XA transaction with no session, until the test ends. */
    async detach(sql) {
      const client = await fixture.client('coordinator', "XA START 'x'", sql, "XA END 'x'", "XA PREPARE 'x'");
      await client.end();
      await eventually(async () => (await fixture.sessions()).map(({ ID }) => ID)).not.toContain(client.threadId);
    },

    /** Sends a statement that will block, and returns once it has. One at a time, or innodb_trx never refreshes. */
    async block(connection, sql) {
      leave(connection.query(sql));
      await eventually(() => isBlocked(connection, sql)).toBe(true);
      lastBlockedAt = Date.now();
    },
  });
}

/** Repeats `step` in `callers` loops for as long as `during` takes, and no longer than a test. */
export async function underLoad(callers, step, during) {
  let end = Date.now() + TEST_MS;
  const loops = times(callers, async (at) => {
    while (Date.now() < end) await step(at);
  });
  try {
    return await during();
  } finally {
    end = 0;
    await loops;
  }
}
