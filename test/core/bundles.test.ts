import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { afterAll, describe, expect, test } from 'vitest';
import { mode, useDatabase } from '../support/database.js';

const t = useDatabase();
const scratch = mkdtempSync(join(tmpdir(), 'txbound-'));
afterAll(() => rmSync(scratch, { recursive: true }));

/** Prints the call site of each kind of work. Knex is installed here, and unused. */
const APPLICATION = `
import { createDatabase, slowDependency, withTransaction } from 'txbound';
import { createKysely } from 'txbound/kysely';
import { mysql2Pool } from 'txbound/orm';

const sites = {};
const onEvent = (event) => (sites.dependency = event.callSite);
const db = createDatabase({ url: process.argv[2], mode: '${mode}', slowMs: Infinity, onEvent });
const pay = slowDependency('payments', () => {}, { mode: 'warn' });
const note = (kind) => (sites[kind] = db.snapshot().holders[0].callSite);

async function checkout() {
  await withTransaction(async function charge() {
    await db.query('INSERT INTO items (id) VALUES (1)');
    note('transaction');
    pay();
  });
  const connection = await mysql2Pool(db).promise().getConnection();
  note('connection');
  connection.release();
  const kysely = createKysely(db);
  const builder = await kysely.startTransaction().execute();
  await builder.selectFrom('items').selectAll().execute();
  note('library');
  await builder.commit().execute();
  console.log(JSON.stringify(sites));
}
void checkout();`;

/** mysql2 needs this too. */
const REQUIRE = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";

describe.each([
  ['cjs', 'app.cjs', ''],
  ['esm', 'app.mjs', REQUIRE],
])('a bundle in %s format', (format, name, banner) => {
  async function callSitesFrom(folder, sourcemap) {
    const outfile = join(scratch, folder, name);
    const stdin = { contents: APPLICATION, sourcefile: 'shop.js', resolveDir: import.meta.dirname };
    await build({ stdin, outfile, format, sourcemap, bundle: true, platform: 'node', banner: { js: banner } });
    const { stdout } = await promisify(execFile)(process.execPath, ['--enable-source-maps', outfile, t.schema.url]);
    expect(await t.ids()).toEqual([1]);
    return JSON.parse(stdout);
  }

  test.each(['build', 'dist', 'packages/core/dist/observe'])('names its call sites from %s/', async (folder) => {
    expect(await callSitesFrom(folder, false)).toMatchObject({
      transaction: expect.stringMatching(/^checkout \(.*app\.[cm]js:\d+/),
      connection: expect.stringMatching(/^checkout \(.*app\.[cm]js:\d+/),
      dependency: expect.stringMatching(/^charge \(.*app\.[cm]js:\d+/),
    });
  });

  test("with a source map, names the application's lines, also beneath a bundled library", async () => {
    const sites = await callSitesFrom('dist', true);
    expect(Object.keys(sites)).toHaveLength(4);
    for (const site of Object.values(sites)) expect(site).toMatch(/shop\.js:\d+/);
  });
});
