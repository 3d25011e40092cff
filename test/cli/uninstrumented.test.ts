import { expect, test } from 'vitest';
import { mariadb, PATIENT, serveSnapshot, txbound, useOwnServer } from './support.js';

const server = useOwnServer(['--performance-schema=OFF']);

test('row locks are still traced, --app supplies the owner, and the setting is printed', async () => {
  const db = server.open({ service: 'importer' });
  const root = await server.hang({ route: 'import' }, {}, () => db.query('INSERT INTO items (id) VALUES (1)'));
  await server.block(await server.client('shop'), 'UPDATE items SET n = 1 WHERE id = 1');
  // With no tag, the transaction must be older than the command is slow.
  await server.aged(2, 6);

  const { code, stdout } = await txbound(['doctor', server.url(), '--app', await serveSnapshot(db), ...PATIENT]);
  expect(code).toBe(1);
  expect(stdout).toMatch(new RegExp(`1\\. WARNING: 1 session waiting .* row locks, .*behind thread ${root}\\n`));
  expect(stdout).toMatch(/service importer[^]*route import/);
  expect(stdout).toContain('Set performance_schema = ON');

  const refused = await txbound(['kill', root, server.url(), '--yes', ...PATIENT]);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/tag cannot be read.*--force/) });
});

test('a guess does not pass over a prepared XA transaction', async () => {
  await server.client('bystander', 'BEGIN', 'INSERT INTO items (id) VALUES (9)');
  await server.detach('INSERT INTO items (id) VALUES (1)');
  await server.block(await server.client('shop'), 'UPDATE items SET n = 1 WHERE id = 1');
  await server.aged(2);

  // MariaDB names the blocker even so, and MySQL does not.
  const queue = (await server.doctor()).findings.find(({ kind }) => kind === 'row-locks');
  expect(queue.title).toMatch(mariadb ? /locks, behind a transaction with no session/ : /probably behind thread/);
  expect(queue.evidence).toContainEqual(expect.stringMatching(/^A transaction with no session .* 1 row changed/));
  expect(queue.action).toMatch(/^[^.]*XA RECOVER/);
});

test('the root of a metadata-lock queue is a guess, and is called one', async () => {
  const root = await server.client('reports', 'BEGIN', 'SELECT * FROM items');
  await server.block(await server.client('migrate'), 'ALTER TABLE items ADD COLUMN note INT');
  await server.block(await server.client('shop'), 'SELECT * FROM items');
  await server.aged(3);

  const { findings } = await server.doctor();
  expect(findings).toMatchObject([{ kind: 'metadata-locks', threads: [root.threadId], connections: 3 }]);
  expect(findings[0].title).toContain('probably');
});
