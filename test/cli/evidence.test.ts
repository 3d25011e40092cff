import { readFileSync, statSync } from 'node:fs';
import { startProxy } from '@txbound/servers';
import { slowDependency, withRequest, withTransaction } from 'txbound';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  eventually,
  INSTRUMENTED,
  json,
  leave,
  LONG,
  mariadb,
  PATIENT,
  serve,
  serveSnapshot,
  start,
  txbound,
  useOwnServer,
} from './support.js';

const server = useOwnServer(INSTRUMENTED);
const openTransaction = (id = 1) => server.client('shop', 'BEGIN', `INSERT INTO items (id) VALUES (${id})`);

async function capture(...args) {
  const file = await server.capture(...args);
  return { file, text: readFileSync(file, 'utf8') };
}

async function proxy() {
  const started = await startProxy(server.url());
  onTestFinished(() => started.stop());
  return started;
}

test('a tag that its borrower has left behind blames nobody', async () => {
  const comment = "/*max_age_ms='30000',route='earlier',tx='a-2'*/";
  await server.client('lingering', `SET @app_thread = '{"tx":"a-1","route":"earlier","max_age_ms":30000}'`);
  await server.client('reused', `${comment} START TRANSACTION`, 'COMMIT', 'BEGIN', 'SELECT * FROM items');
  // A prepared statement carries no comment, and the one before it on the session does.
  await openTransaction();
  const db = server.open({ poolSize: 1 });
  await withRequest({ route: 'earlier' }, () => db.query('SELECT 1'));
  leave(withRequest({ route: 'later' }, () => db.execute('UPDATE items SET n = ? WHERE id = 1', [1])));
  await server.aged(4);

  const { text } = await capture();
  expect(JSON.parse(text).sessions.filter(({ transaction }) => transaction)).toHaveLength(3);
  expect(text).not.toContain('earlier');
});

test('terminal escapes in a route, a service or a statement stay text', async () => {
  const route = 'GET /\u001b[2J\u009b31m\u202e\n订单';
  const db = server.open({ service: 'svc\u001b]0;title\u0007' });
  const id = await server.hang({ route }, {}, () => db.query('SELECT id AS `a\u001b[31mb` FROM items'));
  await server.aged(1);

  const app = await serveSnapshot(db);
  const { file, text } = await capture('--app', app);
  const [plain, asJson, kill] = await Promise.all([
    txbound(['doctor', '--from', file]),
    txbound(['doctor', '--from', file, '--json']),
    txbound(['kill', id, server.url(), ...PATIENT]),
  ]);
  for (const output of [plain.stdout, asJson.stdout, kill.stdout, text]) {
    expect(output).toContain('a\\u001b[31mb');
    expect(output).toContain('GET /\\u001b[2J\\u009b31m\\u202e');
    expect(output.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  }
  expect(JSON.parse(asJson.stdout).expected[0].owner.route).toBe(route);
});

describe('capture', () => {
  test('holds no password and no value', async () => {
    await server.client(
      'a',
      'BEGIN',
      "SELECT 'secret-1', \"secret-2\", 867530912345, x'5ec2e7' /* secret-3 */ FROM items",
    );
    await server.client('b', "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", 'BEGIN', "SELECT 'C:\\', 'secret4' FROM items");
    await server.client('c', 'BEGIN', `SELECT 'it\\'s secret5', '${'secret-6 '.repeat(500)}' FROM items`);
    await server.client(
      'd',
      "SET @app_thread = 'secret-7'",
      'BEGIN',
      'SELECT * FROM items',
      "DO GET_LOCK('secret-8', 0)",
    );
    await server.block(await server.client('e'), `SELECT GET_LOCK('secret-8', ${LONG})`);
    const prepared = await server.client('f');
    await prepared.execute("SELECT 'secret-9', ?", [1]);
    leave(prepared.execute(`SELECT SLEEP(${LONG}), ?`, ['secret-10']));

    const db = server.open();
    const heard = [];
    const app = new URL(
      await serve(({ headers, url }, response) => {
        heard.push([headers.authorization, headers['x-key'], url]);
        response.end(JSON.stringify(db.snapshot()));
      }),
    );
    Object.assign(app, { username: 'ops', password: 'secret@11', search: 'token=secret-12' });
    await server.rows("CREATE USER dba@'127.0.0.1' IDENTIFIED BY 'secret-13'");
    await server.rows("GRANT PROCESS, SELECT ON *.* TO dba@'127.0.0.1'");
    const url = `${server.url().replace('root', 'dba:secret-13')}?allowPublicKeyRetrieval=true`;

    const { file, text } = await capture(url, '--app', app, '--header', 'X-Key: secret-14');
    expect(heard).toEqual([[`Basic ${btoa('ops:secret@11')}`, 'secret-14', '/txbound?token=secret-12']]);
    expect(JSON.parse(text)).toMatchObject({ version: 1, gaps: [], apps: [{}], waits: [{ lock: 'named' }] });
    expect(text).toContain('SELECT ?, ?, ?, ? FROM items');
    expect(text).not.toMatch(/secret|867530912345|5ec2e7'/);
    expect(statSync(file).mode & 0o077).toBe(0);
  });

  test('is read later, is a baseline, and is not overwritten unasked', async () => {
    const first = await openTransaction();
    await server.aged(1);
    const { file, text } = await capture();
    await first.query('COMMIT');
    await server.client('reports', 'BEGIN', 'SELECT * FROM items');
    await server.client('reports', 'BEGIN', 'SELECT * FROM items');
    await server.aged(3);

    expect(await json(['doctor', '--from', file])).toMatchObject({
      code: 1,
      findings: [{ threads: [first.threadId] }],
    });
    const { changes } = await server.doctor('--baseline', file);
    expect(changes).toMatchObject({
      sameServer: true,
      appeared: [expect.stringMatching(/^2 transactions open but idle/)],
      resolved: [expect.stringMatching(/^1 transaction open but idle/)],
      clients: [{ name: expect.stringContaining('reports'), before: 0, after: 2 }],
    });
    expect(changes.figures).toContainEqual({ name: 'open transactions', before: 1, after: 2 });

    const again = ['capture', file, server.url(), ...PATIENT];
    expect(await txbound(again)).toMatchObject({ code: 3, stderr: expect.stringContaining('--force') });
    expect(readFileSync(file, 'utf8')).toBe(text);
    expect(await txbound([...again, '--force'])).toMatchObject({ code: 0 });
    expect(readFileSync(file, 'utf8')).toContain('reports');
  });
});

describe('a struggling server', () => {
  // Nothing here ever answers, so these tests end only if the command gives up by itself.
  test('that is silent is an error, and with --app the application is still read', async () => {
    const silent = Object.assign(await proxy(), { silent: true });
    const [alone, withApp] = await Promise.all([
      txbound(['doctor', silent.url]),
      json([
        'doctor',
        silent.url,
        '--app',
        await serveSnapshot(server.open()),
        '--app',
        await serve(() => {}),
        '--timeout',
        15,
      ]),
    ]);
    expect(alone).toMatchObject({ code: 3, stderr: expect.stringMatching(/Cannot connect to MySQL .* no answer in/) });
    expect(withApp).toMatchObject({
      code: 3,
      status: 'unknown',
      pools: [{ size: 10 }],
      gaps: [{ source: 'server' }, { source: 'application' }],
    });
  });

  test('that hangs on one table still gives the others, and is only ever read', async () => {
    const { threadId } = await openTransaction();
    await server.aged(1);
    const flaky = await proxy();
    flaky.inject(/user_variables_by_thread/, 'silence');

    const report = await json(['doctor', flaky.url, ...PATIENT]);
    expect(report).toMatchObject({ findings: [{ threads: [threadId] }], gaps: [{ source: 'tags', cause: 'timeout' }] });
    const reads = /^(?:(?:\/\*[\w-]+\*\/ )?SELECT|SHOW|SET time_zone|START TRANSACTION .*READ ONLY|COMMIT|QUIT)/;
    expect(flaky.commands.filter((sql) => !reads.test(sql))).toEqual([]);
  });

  test('does not end --watch', async () => {
    const flaky = await proxy();
    flaky.inject(/^SET/, 'cut');
    const { output } = start(['doctor', '--watch', flaky.url, '--interval', 0.1, '--json', ...PATIENT]);
    const rounds = () =>
      output.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line).status);
    await eventually(() => rounds().slice(0, 2)).toEqual(['ok', 'ok']);
    expect(output.stderr).toContain('Cannot connect');
  });
});

test('a missing privilege is printed as the GRANT that cures it', async () => {
  const { threadId } = await openTransaction();
  await server.rows("CREATE USER watcher@'127.0.0.1'");
  // The schema is one that this account has no right to.
  const doctor = () => json(['doctor', server.schema.adminUrl.replace('root', 'watcher'), ...PATIENT]);

  const blind = await doctor();
  const fixes = [...new Set(blind.gaps.map(({ fix }) => fix))].sort();
  expect(blind).toMatchObject({ status: 'unknown', code: 3, findings: [] });
  expect(fixes).toEqual([
    "GRANT PROCESS ON *.* TO 'watcher'@'127.0.0.1';",
    "GRANT SELECT ON performance_schema.* TO 'watcher'@'127.0.0.1';",
  ]);
  await server.rows(fixes[0]);
  await server.aged(1);
  expect((await doctor()).findings).toMatchObject([{ threads: [threadId], owner: { user: server.schema.name } }]);
  await server.rows(fixes[1]);
  expect(await doctor()).toMatchObject({ gaps: [], findings: [{ owner: { service: 'shop' } }] });
});

test('an instrument that is off is printed as the UPDATE that turns it on', async () => {
  await server.rows("UPDATE performance_schema.setup_consumers SET ENABLED = 'NO' WHERE NAME LIKE '%statements%'");
  await server.rows("UPDATE performance_schema.setup_instruments SET ENABLED = 'NO' WHERE NAME LIKE '%/mdl'");
  const { gaps } = await server.doctor();
  for (const { fix } of gaps) await server.rows(fix);
  expect(gaps.map(({ source }) => source)).toEqual(['last statements', 'metadata locks', 'digests']);
  expect((await server.doctor()).gaps).toEqual([]);
});

test('a failed login says what is needed, without the password', async () => {
  await server.rows("CREATE USER fresh@'127.0.0.1' IDENTIFIED BY 'right'");
  const { code, stderr } = await txbound(['doctor', server.url().replace('root', 'fresh:hunter2'), ...PATIENT]);
  expect(code).toBe(3);
  expect(stderr).toContain(mariadb ? 'Access denied' : 'allowPublicKeyRetrieval=true');
  expect(stderr).not.toContain('hunter2');
});

test('plan sees that a running service calls out from its transactions', async () => {
  const db = server.open();
  const charge = slowDependency('payments', async () => {}, { mode: 'warn' });
  await withTransaction(() => db.query('DO SLEEP(0.2)').then(charge));
  const result = await json(['plan', server.url(), '--app', await serveSnapshot(db), '--seconds', 0.1, ...PATIENT]);
  expect(result.calls).toBe(true);
});

test('plan measures a running service, and reads max_connections', async () => {
  const db = server.open();
  await db.query('DO SLEEP(0.2)');
  const result = await json(['plan', server.url(), '--app', await serveSnapshot(db), '--seconds', 0.1, ...PATIENT]);
  expect(result).toMatchObject({ code: 0, instances: 1, maxConnections: 500, fits: true });
  expect(result.holdMs).toBeCloseTo(db.snapshot().routes[0].totalHoldMs);
});
