import { createSchema, startOwnMysql, startProxy } from '@txbound/servers';
import mysql from 'mysql2/promise';
import { createDatabase } from 'txbound';
import { afterAll, afterEach, beforeAll, beforeEach, expect, inject } from 'vitest';

/** The suite runs once in each mode. */
export const mode = process.env.TXBOUND_MODE ?? 'auto';
export const isProxyMode = mode === 'proxy';

/**
 * Gives a test file its own schema with an empty table `items (id, n)` before each test, and a second connection that
 * judges what the library did. Every database from `open` is closed after its test.
 */
export function useDatabase(server = () => inject('mysql')) {
  const opened = [];
  const proxies = [];
  const fixture = {
    schema: undefined,
    /** A plain mysql2 connection with the server's own account. */
    judge: undefined,
    /** Every event of this test's databases. */
    events: [],

    open(options = {}) {
      const onEvent = (event) => fixture.events.push(event);
      const db = createDatabase({ url: fixture.schema.url, service: 'tests', mode, onEvent, ...options });
      opened.push(() => db.close({ graceMs: 0 }));
      return db;
    },
    /** `open` with a connection ready, so that a short limit is not spent on connecting. */
    async openWarm(options) {
      const db = fixture.open(options);
      await db.query({ sql: 'DO 0', maxAgeMs: 20_000 });
      return db;
    },
    /** Another plain connection, closed after the test. */
    async connect() {
      const connection = await mysql.createConnection(fixture.schema.adminUrl);
      opened.push(() => connection.destroy());
      return connection;
    },
    /** A proxy in front of the server that injects faults, stopped after the test. */
    async proxy() {
      const proxy = await startProxy(fixture.schema.url);
      proxies.push(proxy);
      return proxy;
    },
    rows: async (sql, values) => (await fixture.judge.query(sql, values))[0],
    /** The committed ids in `items`. */
    ids: async () => (await fixture.rows('SELECT id FROM items ORDER BY id')).map((row) => row.id),
    /** The process list's rows for this schema, without the judge's own. */
    sessions: () =>
      fixture.rows('SELECT * FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND ID <> CONNECTION_ID()'),
    /** Whether any session holds a row lock in `items`. */
    locked: () =>
      fixture.rows('SELECT id FROM items FOR UPDATE NOWAIT').then(
        () => false,
        (error) => (error.errno === 3572 || error.errno === 1205 ? true : Promise.reject(error)),
      ),
    eventsOf: (type) => fixture.events.filter((event) => event.type === type),
  };

  beforeAll(async () => {
    fixture.schema = await createSchema(server());
    fixture.judge = await mysql.createConnection(fixture.schema.adminUrl);
    await fixture.judge.query('CREATE TABLE items (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 0)');
  });
  beforeEach(async () => {
    fixture.events.length = 0;
    await fixture.judge.query('DELETE FROM items');
  });
  afterEach(async () => {
    await Promise.all(opened.splice(0).map((close) => close()));
    await Promise.all(proxies.splice(0).map((proxy) => proxy.stop()));
  });
  afterAll(async () => {
    await fixture.judge.end();
    await fixture.schema.drop();
  });
  return fixture;
}

/** `useDatabase` on a server of the file's own, for tests that restart it or change its global state. */
export function useOwnServer(options) {
  let server;
  beforeAll(async () => void (server = await startOwnMysql(options)));
  // Hooks of this kind run last to first.
  afterAll(() => server.stop());
  return Object.assign(
    useDatabase(() => server),
    { url: () => server.url, restart: (whileDown) => server.restart(whileDown) },
  );
}

/** `expect.poll`, slow enough for `innodb_trx`, which refreshes only after 0.1 s without a reader. */
export const eventually = (read) => expect.poll(read, { timeout: 10_000, interval: 150 });

/** The error that `promise` rejects with. */
export const failure = (promise) =>
  promise.then(
    () => expect.fail('expected a rejection'),
    (error) => error,
  );

export const never = () => new Promise(() => {});

/** A promise that the test settles by hand. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { opened, open };
}
