import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { runProgram } from '../support/program.js';

const t = useDatabase();
const run = (body) => runProgram(body, t.schema.url);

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
