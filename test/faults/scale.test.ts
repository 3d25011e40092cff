import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { mode, useDatabase } from '../support/database.js';

const t = useDatabase();

/** What `body` returns in a process with a heap of 512 MB. No limit of the library's ends it early. */
async function run(body, signal) {
  const program = `
    const { createDatabase, withTransaction } = require('txbound');
    const limits = { acquireTimeoutMs: 600_000, maxAgeMs: 600_000, maxWaiting: 10_000, poolSize: 10 };
    const db = createDatabase({ url: process.argv[1], mode: '${mode}', onEvent() {}, ...limits });
    const insert = (id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);
    (async () => { ${body} })().then((result) => console.log(JSON.stringify(result)));`;
  const flags = ['--max-old-space-size=512', '-e', program, t.schema.url];
  return JSON.parse((await promisify(execFile)(process.execPath, flags, { signal })).stdout);
}

const count = async () => (await t.rows('SELECT COUNT(*) AS count FROM items'))[0].count;

test('100,000 transactions at once all settle, and those past maxWaiting are refused', async ({ signal }) => {
  const body = `
    const started = Array.from({ length: 100_000 }, (_, id) => withTransaction(() => insert(id)));
    const outcomes = {};
    for (const { reason } of await Promise.allSettled(started)) {
      const outcome = reason ? reason.code : 'committed';
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    }
    return outcomes;`;
  const outcomes = await run(body, signal);
  const committed = await count();
  expect(outcomes).toEqual({ committed, POOL_QUEUE_FULL: 100_000 - committed });
  expect(committed).toBeGreaterThanOrEqual(10_000);
  expect(committed).toBeLessThanOrEqual(10_010);
}, 60_000);

describe('savepoints 10,000 deep', () => {
  const descend = (atBottom) => `
    const descend = (depth) => withTransaction(async () => {
      await insert(depth);
      if (depth < 10_000) await descend(depth + 1);
      else ${atBottom};
    }, { propagation: 'nested' });`;

  test('commit', async ({ signal }) => {
    const body = `${descend('return')}
      return withTransaction(() => descend(1).then(() => 'committed'));`;
    expect(await run(body, signal)).toBe('committed');
    expect(await count()).toBe(10_000);
  });

  test('unwind on a throw', async ({ signal }) => {
    const body = `${descend("throw new Error('bottom')")}
      return withTransaction(() => insert(0).then(() => descend(1)).catch((error) => error.message));`;
    expect(await run(body, signal)).toBe('bottom');
    expect(await t.ids()).toEqual([0]);
  });
});
