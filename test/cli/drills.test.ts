import { setTimeout as sleep } from 'node:timers/promises';
import mysql from 'mysql2/promise';
import { slowDependency, withRequest, withTransaction } from 'txbound';
import { describe, expect, onTestFinished, test } from 'vitest';
import { THRESHOLDS } from '../../packages/cli/src/findings/thresholds.js';
import { never } from '../support/database.js';
import {
  eventually,
  INSTRUMENTED,
  json,
  leave,
  LONG,
  mariadb,
  serveSnapshot,
  times,
  txbound,
  underLoad,
  useOwnServer,
} from './support.js';

// The zone differs from the system's, which is the one that innodb_trx uses.
const server = useOwnServer([...INSTRUMENTED, '--default-time-zone=+09:30']);
const kinds = (report) => report.findings.map(({ kind }) => kind);
const text = ({ title, evidence, action }) => [title, ...evidence, action].join('\n');

async function setGlobal(name, value) {
  const [{ old }] = await server.rows(`SELECT @@GLOBAL.${name} AS old`);
  await server.rows(`SET GLOBAL ${name} = ${value}`);
  onTestFinished(() => server.rows(`SET GLOBAL ${name} = ${old}`));
}

describe('idle transactions', () => {
  test('are grouped by owner, and one within its limit is expected', async () => {
    const db = server.open({ service: 'billing' });
    const batch = await server.hang(
      { route: 'nightly run', requestId: 'r-1' },
      { name: 'close books', maxAgeMs: 600_000 },
      async () => {
        await db.query('INSERT INTO items (id) VALUES (100)');
        await db.execute('UPDATE items SET n = ? WHERE id = 100', [1]);
      },
    );
    await server.client('reports', 'BEGIN', 'SELECT * FROM items');
    const hung = await times(3, (id) => server.client('shop', 'BEGIN', `INSERT INTO items VALUES (${id}, 777)`));
    await server.aged(5);

    const report = await server.doctor();
    expect(report).toMatchObject({ status: 'warning', code: 1, gaps: [] });
    expect(report.findings).toMatchObject([
      { kind: 'idle-transactions', owner: { service: 'shop', user: server.schema.name } },
      { kind: 'idle-transactions', owner: { service: 'reports' } },
    ]);
    expect(new Set(report.findings[0].threads)).toEqual(new Set(hung.map(({ threadId }) => threadId)));
    expect(text(report.findings[0])).toMatch(/open for \d\d? s, with 1 row changed/);
    expect(text(report.findings[0])).toContain('Last statement: INSERT INTO items VALUES (?, ?)');
    expect(report.expected).toMatchObject([
      {
        threads: [batch],
        owner: {
          service: 'billing',
          process: db.snapshot().process,
          pool: 'default',
          name: 'close books',
          route: 'nightly run',
          requestId: 'r-1',
        },
      },
    ]);
  });

  test('that fill a pool are the cause, limit or not, and --app adds the line of code', async () => {
    const db = server.open({ service: 'orders', poolSize: 6 });
    const charge = slowDependency('payments', never, { mode: 'warn' });
    const place = async (id) => {
      await db.query('INSERT INTO items (id) VALUES (?)', [id]);
      await charge();
    };
    leave(
      times(9, (id) =>
        withRequest({ route: 'POST /orders' }, () => withTransaction(() => place(id), { name: 'place' })),
      ),
    );
    await server.aged(6);

    const alone = await server.doctor();
    expect(alone).toMatchObject({ code: 2, expected: [] });
    expect(alone.findings).toMatchObject([
      { kind: 'idle-transactions', owner: { route: 'POST /orders' }, connections: 6 },
    ]);

    const report = await server.doctor('--app', await serveSnapshot(db));
    expect(kinds(report)).toEqual(['idle-transactions', 'pool-full']);
    expect(report.findings[0].owner.callSite).toContain('drills.test.ts');
    expect(text(report.findings[0])).toMatch(/waiting on .*payments, called at .*drills\.test\.ts/);
    expect(text(report.findings[1])).toMatch(/is full while the server is idle[^]*Waiting: 3 x POST \/orders/);
  });
});

describe('locks', () => {
  test('a row-lock chain is traced through its middle to the root', async () => {
    await server.rows('INSERT INTO items (id) VALUES (1), (2)');
    await server.client('bystander', 'BEGIN', 'INSERT INTO items (id) VALUES (50)');
    const db = server.open({ service: 'importer' });
    const root = await server.hang({ route: 'import' }, {}, () => db.query('UPDATE items SET n = 1 WHERE id = 1'));
    const middle = await server.client('shop', 'BEGIN', 'UPDATE items SET n = 2 WHERE id = 2');
    await server.block(middle, 'UPDATE items SET n = 2 WHERE id = 1');
    for (const client of await times(4, () => server.client('shop')))
      await server.block(client, 'UPDATE items SET n = 3 WHERE id = 2');
    await server.aged(7);

    const report = await server.doctor();
    expect(kinds(report)).toEqual(['row-locks', 'idle-transactions']);
    const [first] = report.findings;
    expect(first).toMatchObject({
      severity: 'critical',
      threads: [root],
      owner: { service: 'importer', route: 'import' },
    });
    expect(first.blocked).toHaveLength(5);
    expect(first.title).not.toContain('probably');
    expect(text(first)).toContain(`${root} <- ${middle.threadId} <- `);
    expect(first.action).toContain(`txbound kill ${root} --force`);
    expect(report.expected).toEqual([]);
  });

  test('the holder of a shared lock is the root of those queued behind a writer', async () => {
    await server.rows('INSERT INTO items (id) VALUES (1)');
    const share = 'SELECT * FROM items WHERE id = 1 LOCK IN SHARE MODE';
    const root = await server.client('audit', 'BEGIN', share);
    await server.block(await server.client('shop'), 'UPDATE items SET n = 1 WHERE id = 1');
    await server.block(await server.client('shop', 'BEGIN'), share);
    await server.aged(3);

    const { findings } = await server.doctor();
    expect(findings).toMatchObject([{ kind: 'row-locks', threads: [root.threadId], connections: 3 }]);
  });

  test('a metadata-lock queue is traced past the ALTER to the transaction that read the table', async () => {
    await server.client('bystander', 'CREATE TEMPORARY TABLE other (id INT)', 'BEGIN', 'INSERT INTO other VALUES (1)');
    const root = await server.client('reports', 'BEGIN', 'SELECT * FROM items');
    const migration = await server.client('migrate');
    await server.block(migration, 'ALTER TABLE items ADD COLUMN note INT');
    for (const client of await times(4, () => server.client('shop'))) await server.block(client, 'SELECT * FROM items');
    await server.aged(7);

    const [first] = (await server.doctor()).findings;
    await server.rows(`KILL ${migration.threadId}`);
    expect(first).toMatchObject({ kind: 'metadata-locks', threads: [root.threadId], owner: { service: 'reports' } });
    expect(first.title).toMatch(/^5 sessions waiting .* on table \w+\.items, behind thread/);
    expect(first.action).toMatch(new RegExp(`kill ${root.threadId}\\b.*kill ${migration.threadId}$`));
  });

  test.for([
    ['row', 'UPDATE held_row SET n = 2'],
    ['table', 'ALTER TABLE held_table ADD COLUMN note INT'],
  ])('a %s held by a prepared XA transaction is blamed on no session', async ([what, sql]) => {
    await server.rows(`CREATE TABLE held_${what} SELECT 0 AS n`);
    await server.client('bystander', 'CREATE TEMPORARY TABLE other (id INT)', 'BEGIN', 'INSERT INTO other VALUES (1)');
    await server.detach(`UPDATE held_${what} SET n = 1`);
    const waiter = await server.client('shop');
    await server.block(waiter, sql);
    await server.aged(2);

    const { findings } = await json(['doctor', '--from', await server.capture()]);
    const [queue, ...others] = findings.filter(({ kind }) => kind.endsWith('-locks'));
    expect(others).toEqual([]);
    expect(queue).toMatchObject({ threads: [], blocked: [waiter.threadId] });
    expect(text(queue)).toMatch(/, behind a transaction with no session\n.* with 1 row changed[^]*XA RECOVER/);
    expect(text(queue)).toContain(`no session <- ${waiter.threadId}`);
    expect(text(queue)).not.toContain('txbound kill');
  });

  test('a global read lock is traced to a session that has no transaction', async () => {
    const backup = await server.connect();
    await backup.query('FLUSH TABLES WITH READ LOCK');
    await server.block(await server.client('shop'), 'INSERT INTO items (id) VALUES (1)');
    await server.aged(2);

    const { findings } = await server.doctor();
    expect(findings).toMatchObject([{ kind: 'metadata-locks', threads: [backup.threadId] }]);
  });
});

describe('statements', () => {
  test('a long one is named with its request, ahead of the pool that it fills', async () => {
    const db = server.open({ service: 'search', poolSize: 2 });
    leave(
      times(3, () => withRequest({ route: 'GET /search', requestId: 'r-9' }, () => db.query(`SELECT SLEEP(${LONG})`))),
    );
    await server.aged(2);

    const report = await server.doctor('--threshold', 'slow=2', '--app', await serveSnapshot(db));
    expect(kinds(report)).toEqual(['long-statements', 'pool-full']);
    expect(report.findings[0]).toMatchObject({
      severity: 'critical',
      owner: { route: 'GET /search', requestId: 'r-9' },
    });
    expect(text(report.findings[0])).toContain('Statement: SELECT SLEEP(?)');
    expect(text(report.findings[1])).not.toContain('server is idle');
  });

  test.for(['query', 'execute'])('a frequent scan through %s() is marked as using no index', async (method) => {
    const table = `scanned_by_${method}`;
    await server.rows(`CREATE TABLE ${table} (id INT PRIMARY KEY, n INT)`);
    await server.rows(`INSERT INTO ${table} VALUES ?`, [Array.from({ length: 60_000 }, (_, id) => [id, id])]);
    const db = server.open();
    const report = await underLoad(3, () => db[method](`SELECT id FROM ${table} WHERE n = ?`, [7]), server.doctor);

    expect(kinds(report)).toEqual(['costly-statement']);
    expect(text(report.findings[0])).toMatch(new RegExp(`uses no index[^]*${table}`));
    expect(
      report.costliest.find(({ statement }) => statement.includes(`SELECT`) && statement.includes(table)),
    ).toMatchObject({ noIndex: true });
  });
});

describe('connections', () => {
  test('a client that hoards sleeping ones ranks above the limit that it approaches', async () => {
    await setGlobal('max_connections', 40);
    await times(28, () => server.client('leaky'));
    await times(4, () => server.client('shop'));
    await server.aged(32);

    const report = await server.doctor('--threshold', 'sleep=2');
    expect(report.findings).toMatchObject([
      { kind: 'sleeping-connections', owner: { service: 'leaky' }, connections: 28 },
      { kind: 'connection-limit' },
    ]);
  });

  test('a server at max_connections is a finding, whether or not it lets the command in', async () => {
    // The server counts a connection for a moment after its client has gone.
    const connected = async () => Number((await server.rows("SHOW STATUS LIKE 'Threads_connected'"))[0].Value);
    await eventually(connected).toBe(1);
    await setGlobal('max_connections', 20);
    await times(19, () => server.client('fleet'));

    const report = await server.doctor();
    expect(report.findings).toMatchObject([
      { kind: 'connection-limit', severity: 'critical', owner: { service: 'fleet' } },
    ]);

    await eventually(connected).toBe(20);
    await server.connect();
    expect(await server.doctor()).toMatchObject({
      code: 2,
      findings: [{ title: 'The server has reached max_connections' }],
    });
  });

  test('code that bypasses its pool shows as churn, with its account', async () => {
    const bypass = async () => {
      const connection = await mysql.createConnection(server.schema.url);
      await connection.query('SELECT 1');
      await Promise.all([connection.end(), sleep(20)]);
    };
    // The rate is the machine's. The default threshold is tested on a capture.
    const report = await underLoad(4, bypass, () => server.doctor('--threshold', 'churn=1'));
    expect(report.findings).toMatchObject([{ kind: 'connection-churn', owner: { user: server.schema.name } }]);
  });

  test('borrowed with no SQL running are found through --app, where the server sees nothing', async () => {
    const db = server.open({ service: 'exports', poolSize: 3 });
    leave(times(4, () => withRequest({ route: 'GET /export' }, () => db.withConnection(never, { name: 'export' }))));
    await eventually(() => db.snapshot().holders.filter(({ heldMs }) => heldMs > 2000).length).toBe(3);

    const report = await server.doctor('--app', await serveSnapshot(db));
    expect(kinds(report)).toEqual(['borrowed-idle', 'pool-full']);
    expect(report.findings[0].owner).toMatchObject({
      route: 'GET /export',
      callSite: expect.stringContaining('drills.test.ts'),
    });
  });
});

describe('the server', () => {
  test('many threads running at once', async () => {
    for (const client of await times(12, () => server.client('fanout')))
      await server.block(client, `SELECT SLEEP(${LONG})`);

    const report = await server.doctor('--threshold', 'running=10', '--threshold', `slow=${LONG}`);
    expect(report.findings).toMatchObject([{ kind: 'running-threads', owner: { service: 'fanout' } }]);
    expect(text(report.findings[0])).toContain('12 x SELECT SLEEP(?)');
  });

  test.skipIf(mariadb)(
    'a queue at innodb_thread_concurrency names the statement inside (MariaDB has no such setting)',
    async () => {
      await server.rows('INSERT INTO items (id) VALUES (1), (2)');
      const [inside, ...others] = await times(6, (at) => server.client(at === 0 ? 'reports' : 'shop'));
      await setGlobal('innodb_thread_concurrency', 1);
      await server.block(inside, `SELECT SLEEP(${LONG}) FROM items`);
      for (const other of others) leave(other.query('SELECT * FROM items WHERE id = 1'));
      await server.aged(6);

      const report = await server.doctor('--threshold', 'slow=2');
      expect(report.findings).toMatchObject([
        { kind: 'concurrency-queue', threads: [inside.threadId], connections: 6 },
      ]);
    },
  );

  test('a growing undo history is put down to the oldest snapshot, even one within its limit', async () => {
    await server.rows('INSERT INTO items (id) VALUES (1)');
    const db = server.open();
    const dump = await server.hang({ route: 'dump' }, { maxAgeMs: Infinity }, () => db.query('SELECT * FROM items'));
    const write = () => db.query('UPDATE items SET n = n + 1 WHERE id = 1');
    await times(600, write);
    await server.aged(1, 3);

    const report = await underLoad(1, write, () => server.doctor('--threshold', 'undo=500', '--threshold', 'old=2'));
    expect(report.findings).toMatchObject([{ kind: 'undo-history', threads: [dump], owner: { route: 'dump' } }]);
    expect(report.findings[0].title).toContain('growing');
  });

  test('is marked when it is read-only', async () => {
    expect((await server.doctor()).server.readOnly).toBe(false);
    await server.rows('SET GLOBAL read_only = 1');
    onTestFinished(() => server.rows('SET GLOBAL read_only = 0'));
    const file = await server.capture();
    const { stdout } = await txbound(['doctor', '--from', file]);
    expect(stdout).toMatch(/^Server .*, read-only\) at/);
  });

  test('gives no finding when it is healthy and busy', async () => {
    await server.rows('INSERT INTO items (id) VALUES ?', [Array.from({ length: 20 }, (_, id) => [id])]);
    const db = server.open();
    await times(10, () => server.client('quiet'));
    let commits = 0;
    let slowestMs = 0;
    const request = (caller) =>
      withRequest({ route: `POST /${caller % 3}` }, async () => {
        const start = performance.now();
        await db.query('SELECT COUNT(*) FROM items WHERE n > 0');
        await withTransaction(async () => {
          await db.execute('SELECT n FROM items WHERE id = ? FOR UPDATE', [caller % 20]);
          await sleep(2);
          await db.query('UPDATE items SET n = n + 1 WHERE id = ?', [caller % 20]);
        });
        commits++;
        slowestMs = Math.max(slowestMs, performance.now() - start);
      });
    const app = await serveSnapshot(db);

    const files = await underLoad(32, request, async () => {
      await eventually(() => commits).toBeGreaterThan(100);
      return [await server.capture('--app', app), await server.capture('--app', app)];
    });
    // These are the defaults, unless the machine itself held a request up for whole seconds, which is a true finding.
    const stallS = Math.floor(slowestMs / 1000);
    const thresholds = ['idle', 'wait', 'slow'].flatMap((name) => [
      '--threshold',
      `${name}=${THRESHOLDS[name] + stallS}`,
    ]);
    for (const file of files) {
      const report = await json(['doctor', '--from', file, ...thresholds]);
      expect(report).toMatchObject({ status: 'ok', code: 0, findings: [], expected: [], gaps: [] });
    }
  });
});
