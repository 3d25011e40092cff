import { expect, test } from 'vitest';
import { PATIENT, serveSnapshot, txbound, useOwnServer } from './support.js';

const server = useOwnServer(['--performance-schema=OFF']);

test('row locks are still traced, --app supplies the owner, and the setting is printed', async () => {
  const db = server.open({ service: 'importer' });
  const root = await server.hang({ route: 'import' }, {}, () => db.query('INSERT INTO items (id) VALUES (1)'));
  await server.block(await server.client('shop'), 'UPDATE items SET n = 1 WHERE id = 1');
  await server.aged(2, 3);

  const { code, stdout } = await txbound(['doctor', server.url(), '--app', await serveSnapshot(db), ...PATIENT]);
  expect(code).toBe(1);
  expect(stdout).toMatch(new RegExp(`1\\. WARNING: 1 session waiting .* row locks, .*behind thread ${root}\\n`));
  expect(stdout).toMatch(/service importer[^]*route import/);
  expect(stdout).toContain('Set performance_schema = ON');

  const refused = await txbound(['kill', root, server.url(), '--yes', ...PATIENT]);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/tag cannot be read.*--force/) });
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
