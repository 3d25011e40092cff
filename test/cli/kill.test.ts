import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { startProxy } from '@txbound/servers';
import { withTransaction } from 'txbound';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, INSTRUMENTED, leave, LONG, PATIENT, start, txbound, useOwnServer } from './support.js';

const server = useOwnServer(INSTRUMENTED);
const kill = (id, ...args) => txbound(['kill', id, ...PATIENT, ...args], { DATABASE_URL: server.url() });
const isAlive = async (id) => (await server.sessions()).some(({ ID }) => ID === id);
const openTransaction = () => server.client('shop', 'BEGIN', 'INSERT INTO items (id) VALUES (1), (2), (3)');

/** Runs `meanwhile` while the question is on the screen. */
async function killAnswering(id, answer, meanwhile = () => {}, ...args) {
  const { child, output, ended } = start(['kill', id, server.url(), ...PATIENT, ...args]);
  await eventually(() => output.stderr).toContain(`Kill thread ${id}? [y/N]`);
  await meanwhile();
  child.stdin.write(`${answer}\n`);
  return ended;
}

test('shows the owner, the age and the rows at stake, and kills only after a yes', async () => {
  const { threadId } = await openTransaction();
  expect(await killAnswering(threadId, '')).toMatchObject({ code: 1, stderr: expect.stringContaining('not killed') });
  expect(await kill(threadId)).toMatchObject({ code: 1, stderr: expect.stringContaining('pass --yes') });
  expect(await isAlive(threadId)).toBe(true);

  const { code, stdout } = await killAnswering(threadId, ' Yes\r');
  expect(stdout).toMatch(/open for \d+ s[^]*service shop[^]*Rollback +3 changed rows[^]*Killed .* back\.$/m);
  expect(code).toBe(0);
  await eventually(() => isAlive(threadId)).toBe(false);
  expect(await server.ids()).toEqual([]);
});

test('spares a transaction that has replaced the one it showed, even with --force', async () => {
  const client = await server.client('shop', 'BEGIN', 'SELECT * FROM items');
  const replace = async () => {
    for (const sql of ['COMMIT', 'BEGIN', 'SELECT * FROM items']) await client.query(sql);
  };
  const result = await killAnswering(client.threadId, 'y', replace, '--force');
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('moved on') });
  expect(await isAlive(client.threadId)).toBe(true);
});

test('does not trust an innodb_trx that another monitor keeps stale', async () => {
  const client = await openTransaction();
  const monitor = await server.connect();
  await server.rows(`CREATE PROCEDURE poll() BEGIN DECLARE n, i INT DEFAULT 0; WHILE i < 5000 DO
    SELECT COUNT(*) INTO n FROM information_schema.innodb_trx; DO SLEEP(0.002); SET i = i + 1; END WHILE; END`);
  const result = await killAnswering(client.threadId, 'y', async () => {
    await server.rows('DO SLEEP(0.2)');
    leave(monitor.query('CALL poll()'));
    await server.rows('DO SLEEP(0.2)');
    for (const sql of ['COMMIT', 'BEGIN', 'DELETE FROM items']) await client.query(sql);
  });
  // The second outcome is for a machine so loaded that the monitor pauses.
  expect(result.stderr).toMatch(/innodb_trx is out of date|moved on/);
  expect(await isAlive(client.threadId)).toBe(true);
});

test('needs --force for a transaction within its declared limit', async () => {
  const db = server.open({ service: 'billing' });
  const insert = () => db.execute('INSERT INTO items (id) VALUES (?)', [1]);
  const id = await server.hang({ route: 'nightly' }, { maxAgeMs: 3_600_000 }, insert);

  const refused = await kill(id, '--yes');
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/within its declared age limit.*--force/) });
  expect(refused.stdout).toContain('route nightly');
  expect(await isAlive(id)).toBe(true);

  expect(await kill(id, '--yes', '--force')).toMatchObject({ code: 0 });
  await eventually(() => isAlive(id)).toBe(false);
});

test('needs no --force past that limit', async () => {
  const tag = `SET @app_thread = '{"tx":"a-1","max_age_ms":500}'`;
  const { threadId } = await server.client('frozen', tag, 'BEGIN', 'INSERT INTO items (id) VALUES (1)');
  expect(await kill(threadId, '--yes')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('past its declared'),
  });
});

test('spares a pooled connection whose transaction has ended', async () => {
  const db = server.open();
  const id = await withTransaction((tx) => db.query('SELECT * FROM items').then(() => tx.threadId));
  expect(await kill(id, '--yes')).toMatchObject({ code: 1 });
  expect(await isAlive(id)).toBe(true);
});

test('kills a statement that has no transaction', async () => {
  const client = await server.client('reports');
  await server.block(client, `SELECT SLEEP(${LONG})`);
  expect(await kill(client.threadId, '--yes')).toMatchObject({ code: 0 });
  await eventually(() => isAlive(client.threadId)).toBe(false);
});

test('spares a statement that has replaced the one it showed', async () => {
  const client = await server.client('reports');
  await server.block(client, `SELECT SLEEP(${LONG})`);
  await server.aged(1, 5);
  const result = await killAnswering(client.threadId, 'y', async () => {
    await server.rows(`KILL QUERY ${client.threadId}`);
    await server.block(client, `SELECT SLEEP(${LONG + 1})`);
  });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('moved on') });
});

/** The URL of a relay that, like ProxySQL, greets each client with a thread id that is not the server's. */
async function renumberingProxy() {
  const url = new URL(server.url());
  const port = Number(url.port);
  const listener = createServer((client) => {
    const upstream = connect(port, url.hostname);
    // The id follows the header, the protocol's version and the server's, which ends in a zero.
    upstream.once('data', (greeting) => greeting.writeUInt32LE(1_000_000, greeting.indexOf(0, 5) + 1));
    leave(pipeline(client, upstream, client));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void listener.close());
  await once(listener, 'listening');
  return Object.assign(new URL(url), { port: listener.address().port }).href;
}

test('refuses a proxy with thread ids of its own, even with --force, and works through a plain relay', async () => {
  const { threadId } = await openTransaction();
  const refused = await kill(threadId, await renumberingProxy(), '--yes', '--force');
  expect(refused).toMatchObject({ code: 3, stderr: expect.stringContaining('leads to a proxy') });
  expect(await isAlive(threadId)).toBe(true);

  const relay = await startProxy(server.url());
  onTestFinished(() => relay.stop());
  expect(await kill(threadId, relay.url, '--yes')).toMatchObject({ code: 0 });
  await eventually(() => isAlive(threadId)).toBe(false);
});

test('refuses a proxy that keeps the thread id and shows in the version text', async () => {
  const { threadId } = await openTransaction();
  const relay = await startProxy(server.url());
  onTestFinished(() => relay.stop());
  await kill(999_999, relay.url, '--yes');
  const facts = relay.commands.find((sql) => sql.includes('@@version_comment'));
  relay.inject(/@@version_comment/, { sql: facts.replace('@@version_comment', "'Vitess'") });

  const refused = await kill(threadId, relay.url, '--yes', '--force');
  expect(refused).toMatchObject({ code: 3, stderr: expect.stringContaining('leads to a proxy') });
  expect(await isAlive(threadId)).toBe(true);
});

test('kills a session beside a transaction that has none, and takes 0 for no thread', async () => {
  await server.detach('INSERT INTO items (id) VALUES (9)');
  const { threadId } = await openTransaction();
  expect(await kill(0, '--yes', '--force')).toMatchObject({ code: 3, stderr: expect.stringContaining('1 or more') });
  expect(await kill(threadId, '--yes')).toMatchObject({ code: 0, stdout: expect.stringContaining('3 changed rows') });
  await eventually(() => isAlive(threadId)).toBe(false);
  expect(await server.rows('XA RECOVER')).toHaveLength(1);
});

test('does not promise to roll back a prepared XA transaction', async () => {
  // MySQL detaches it from its session unless told not to. MariaDB skips the comment.
  const stayAttached = 'SET @attached = 1 /*!80029 , xa_detach_on_prepare = OFF */';
  const prepare = ["XA START 'x'", 'INSERT INTO items (id) VALUES (9)', "XA END 'x'", "XA PREPARE 'x'"];
  const coordinator = await server.connect();
  for (const sql of [stayAttached, ...prepare]) await coordinator.query(sql);
  const { threadId } = coordinator;
  expect(await kill(threadId, '--yes')).toMatchObject({ code: 0, stdout: expect.stringContaining('keeps its locks') });
  await eventually(() => isAlive(threadId)).toBe(false);
  expect(await server.rows('XA RECOVER')).toHaveLength(1);
});

test('says so when there is no such thread', async () => {
  expect(await kill(999_999, '--yes')).toMatchObject({ code: 1, stderr: expect.stringContaining('no such thread') });
});

test('prints each GRANT that it lacks, and those are enough', async () => {
  const { threadId } = await openTransaction();
  await server.rows("CREATE USER oncall@'127.0.0.1'");
  onTestFinished(() => server.rows("DROP USER oncall@'127.0.0.1'"));
  const granted = [];
  for (;;) {
    const { code, stdout, stderr } = await kill(threadId, server.url().replace('root', 'oncall'), '--yes');
    if (code === 0) break;
    const [grant, privilege] = /GRANT (\w+).*;/.exec(stdout + stderr);
    expect(granted).not.toContain(privilege);
    expect(await isAlive(threadId)).toBe(true);
    granted.push(privilege);
    await server.rows(grant);
  }
  expect(granted).toEqual(['PROCESS', 'SELECT', expect.stringMatching(/^CONNECTION/)]);
});
