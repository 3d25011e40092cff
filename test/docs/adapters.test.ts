import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { runSnippet } from '../support/snippets.js';

const t = useDatabase();
const OPEN = `
  const db = (await import('txbound')).createDatabase({ url: process.env.DATABASE_URL });
  const INSERT = 'INSERT INTO items (id) VALUES (?)';`;
const run = async (heading, program) =>
  JSON.parse((await runSnippet('adapters.md', heading, OPEN + program, t.schema.url)).stdout);

test('the web adapter commits before it answers, rolls back on an error, and shows no SQL', async () => {
  const answers = await run(
    'For a web framework',
    `const handler = async ({ url }) => {
      for (const id of url.slice(1).split(',')) await db.query(INSERT, [id]);
      return db.snapshot().holders.map(({ route, requestId }) => [route, requestId]);
    };
    const server = (await import('node:http')).createServer(transactional('/:ids', handler));
    await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
    const answers = [];
    for (const path of ['/1,2', '/3,1']) {
      const response = await fetch('http://127.0.0.1:' + server.address().port + path, { headers: { 'x-request-id': 'r' } });
      answers.push([response.status, await response.json()]);
    }
    server.close().closeAllConnections();
    console.log(JSON.stringify(answers));`,
  );
  expect(answers).toEqual([
    [200, [['GET /:ids', 'r']]],
    [500, { statusCode: 500, code: 'DATABASE_ERROR', message: 'Internal Server Error' }],
  ]);
  expect(await t.ids()).toEqual([1, 2]);
});

test('the data adapter commits and rolls back by hand, under its own name', async () => {
  const names = await run(
    'For a data layer',
    `const [kept, undone] = [begin(db), begin(db)];
    await Promise.all([kept.query(INSERT, [1]), undone.query(INSERT, [2])]);
    console.log(JSON.stringify(db.snapshot().holders.map(({ name }) => name)));
    await Promise.all([kept.commit(), undone.rollBack()]);`,
  );
  expect(names).toEqual(['ledger', 'ledger']);
  expect(await t.ids()).toEqual([1]);
});
