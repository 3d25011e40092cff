// Installs the package as users do, and runs it under their tools. Arguments name the checks to run; the default is all.
import { rmSync } from 'node:fs';
import { after, beforeEach, test } from 'node:test';
import { createSchema, startMysql } from '@txbound/servers';
import { createConnection } from 'mysql2/promise';
import { bundles } from './bundles.js';
import { git, nest10, npm, pnpm, yarn } from './installs.js';
import { jest } from './jest.js';
import { next } from './next.js';
import { scratch } from './project.js';
import { manifest } from './tarball.js';
import { tracing } from './tracing.js';

const CHECKS = { manifest, npm, git, pnpm, yarn, nest10, tracing, bundles, jest, next };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CHECKS);

const server = await startMysql();
const schema = await createSchema(server);
const judge = await createConnection(schema.adminUrl);
await judge.query('CREATE TABLE items (id INT PRIMARY KEY)');
process.env.DATABASE_URL = schema.url;

/** The ids that were committed since the last call, as a second connection sees them. */
async function committed() {
  const [rows] = await judge.query('SELECT id FROM items ORDER BY id');
  await judge.query('DELETE FROM items');
  return rows.map(({ id }) => id);
}

beforeEach(committed);
after(async () => {
  await judge.end();
  await schema.drop();
  await server.stop();
  rmSync(scratch, { recursive: true });
});
for (const name of chosen) test(name, () => CHECKS[name](committed));
