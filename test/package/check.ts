// Installs the package as users do, from a tarball and from a git URL, and runs it. The git route sees only commits.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { createSchema, startMysql } from '@txbound/servers';

const ROOT = resolve(import.meta.dirname, '../..');
const scratch = mkdtempSync(join(tmpdir(), 'txbound-'));
const tool = (name) => join(ROOT, 'node_modules/.bin', name);
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, stdio: 'inherit' });

/** Compiled once as ESM and once as CommonJS. */
const PROGRAM = `
import assert from 'node:assert/strict';
import type { RowDataPacket } from 'mysql2';
import { createDatabase, withTransaction } from 'txbound';
import { currentContext } from 'txbound/adapter';
import { mysql2Pool } from 'txbound/orm';

const db = createDatabase({ url: process.argv[2] });
void withTransaction(async (tx) => {
  const [rows] = await db.query<RowDataPacket[]>('SELECT CONNECTION_ID() AS id');
  const [same] = await mysql2Pool(db).promise().query<RowDataPacket[]>('SELECT CONNECTION_ID() AS id');
  assert.deepEqual([rows[0]?.id, same[0]?.id], [tx.threadId, tx.threadId]);
  assert.equal(currentContext().scope?.transaction.info, tx);
  // @ts-expect-error: the types are real, and not any.
  assert.equal(tx.commit, undefined);
}).then(() => console.log('committed'));
`;
const ONE_INSTANCE = `import('txbound').then((esm) => assert.equal(esm.withTransaction, require('txbound').withTransaction))`;

const server = await startMysql();
const schema = await createSchema(server);
try {
  run(ROOT, 'npm', 'pack', '--silent', '--pack-destination', scratch);
  const tarball = join(scratch, readdirSync(scratch)[0]);
  run(ROOT, tool('publint'), 'run', '--strict', tarball);
  run(ROOT, tool('attw'), tarball);

  for (const [route, source] of Object.entries({ tarball, git: `git+${pathToFileURL(ROOT)}` })) {
    console.log(`Installing from the ${route}...`);
    const project = join(scratch, route);
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{ "name": "shop" }');
    run(project, 'npm', 'install', '--no-audit', '--no-fund', source, '@types/node@20');
    for (const extension of ['mts', 'cts']) writeFileSync(join(project, `main.${extension}`), PROGRAM);
    run(project, tool('tsc'), '--strict', '--module', 'nodenext', '--types', 'node', 'main.mts', 'main.cts');
    for (const main of ['main.mjs', 'main.cjs']) {
      assert.equal(String(execFileSync(process.execPath, [main, schema.url], { cwd: project })), 'committed\n');
    }
    run(project, process.execPath, '-e', ONE_INSTANCE);
    run(project, 'node_modules/.bin/txbound', '--version');
  }
} finally {
  await schema.drop();
  await server.stop();
  rmSync(scratch, { recursive: true });
}
