import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { mode, useDatabase } from '../support/database.js';

const t = useDatabase();

/** Runs `body` in a process of its own, which must end by itself and with status 0. */
function run(body) {
  const program = `
    const txbound = require('txbound');
    const { withTransaction, afterCommit } = txbound;
    const options = { url: process.argv[1], mode: '${mode}' };
    (async () => { ${body} })();`;
  return promisify(execFile)(process.execPath, ['-e', program, t.schema.url], { timeout: 20_000 });
}

test('an idle pool does not keep the process alive, and a busy one does', async () => {
  const { stdout } = await run(`
    const db = txbound.createDatabase({ ...options, minIdle: 2 });
    await withTransaction(() => db.query('DO SLEEP(0.2)'));
    await db.query('DO SLEEP(0.2)');
    console.log('done');`);
  expect(stdout).toBe('done\n');
});

test('a statement that nobody awaits, a failing hook and a failing listener do not crash the process', async () => {
  const { stdout, stderr } = await run(`
    const db = txbound.createDatabase({ ...options, onEvent() { throw new Error('listener'); } });
    await withTransaction(() => void db.query('DO SLEEP(1)')).catch((error) => console.log(error.code));
    await withTransaction(() => db.query('DO 0').then(() => afterCommit(() => Promise.reject(new Error('hook')))));`);
  expect(stdout).toBe('TX_ROLLBACK_ONLY\n');
  expect(stderr).toMatch(/Error: listener[^]*Error: hook/);
});

test('warnings on stderr are rate-limited and hold no terminal escapes', async () => {
  const { stderr } = await run(`
    const db = txbound.createDatabase({ ...options, slowMs: 1 });
    for (let count = 0; count < 20; count++) {
      await txbound.withRequest({ route: '\\x1b[2J\\n' }, () => withTransaction(() => db.query('DO SLEEP(0.01)')));
    }`);
  expect(stderr.trim().split('\n')).toHaveLength(5);
  expect(stderr).not.toContain('\x1b');
});

test("a dependency's source map does not pass for the application", async () => {
  const { stdout } = await run(`
    process.setSourceMapsEnabled(true);
    const db = txbound.createDatabase(options);
    const driver = require('txbound/typeorm').typeormDriver(db);
    const source = await new (require('typeorm').DataSource)({ type: 'mysql', driver }).initialize();
    await (async function checkout() {
      await source.transaction((manager) => manager.query('DO 0').then(() => console.log(db.snapshot().holders[0].callSite)));
    })();`);
  expect(stdout).toMatch(/^checkout /);
});

test('a second copy of the library never autocommits inside the first', async () => {
  const { stdout } = await run(`
    for (const path of Object.keys(require.cache)) delete require.cache[path];
    const db = require('txbound').createDatabase(options);
    await withTransaction(() => db.query('INSERT INTO items (id) VALUES (1)')).catch((error) => console.log(error.message));`);
  expect(stdout).toContain('two copies of txbound');
  expect(await t.ids()).toEqual([]);
});

test('spans are recorded when the SDK registers later, through another copy of the OpenTelemetry API', async () => {
  const { stdout } = await run(`
    await withTransaction(() => {});
    for (const path of Object.keys(require.cache)) delete require.cache[path];
    const startSpan = (name) => (console.log(name), { isRecording: () => false });
    require('@opentelemetry/api').trace.setGlobalTracerProvider({ getTracer: () => ({ startSpan }) });
    await withTransaction(() => {});`);
  expect(stdout).toBe('transaction\n');
});
