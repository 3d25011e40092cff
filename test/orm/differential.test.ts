import fc from 'fast-check';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { libraries } from './libraries/index.js';
import { codeOf } from './libraries/support.js';

const mysql = useDatabase();
const boom = new Error('boom');

const { steps: programs } = fc.letrec((tie) => ({
  steps: fc.array(tie('step'), { minLength: 1, maxLength: 4 }),
  step: fc.oneof(
    { maxDepth: 3, depthSize: 'large' },
    fc.record({
      is: fc.constantFrom('insert', 'insert', 'insert beside', 'bump', 'duplicate', 'read', 'read beside', 'together'),
      caught: fc.boolean(),
    }),
    fc.record({
      is: fc.constantFrom('transaction', 'transaction', 'transaction beside', 'by hand'),
      steps: tie('steps'),
      fails: fc.boolean(),
      caught: fc.boolean(),
    }),
  ),
}));

/** Programs write even ids. With these rows between them, the gap lock of one never blocks another. */
const FENCES = Array.from({ length: 60 }, (_, index) => [2 * index + 1]);

/** Runs `program`, and returns all that it saw. No step waits for a row that another connection has locked. */
async function run(root, program) {
  const seen = [];
  let lastId = 0;

  /** `q` is the innermost handle. */
  async function perform({ is, steps, fails }, q) {
    const block = async (t) => {
      await performAll(steps, t);
      if (fails) throw boom;
    };
    const insert = (on) => on.insert((lastId += 2));
    if (is === 'insert') await insert(q);
    else if (is === 'insert beside') await insert(root);
    else if (is === 'together') await Promise.all([insert(q), insert(q)]);
    else if (is === 'read' || is === 'read beside') seen.push(await (is === 'read' ? q : root).ids());
    else if (is === 'bump' || is === 'duplicate')
      await insert(q).then(() => q[is === 'bump' ? 'bump' : 'insert'](lastId));
    else if (is === 'transaction') await q.transaction(block);
    else if (is === 'transaction beside' || !root.begin) await root.transaction(block);
    else {
      const t = await root.begin();
      await block(t).then(t.commit, (error) => t.rollback().then(() => Promise.reject(error)));
    }
  }

  async function performAll(steps, q) {
    for (const step of steps) {
      const done = perform(step, q);
      if (step.caught) seen.push(String(await codeOf(done)));
      else await done;
    }
  }

  await mysql.rows('DELETE FROM items');
  await mysql.rows('INSERT INTO items (id) VALUES ?', [FENCES]);
  const ending = String(await codeOf(performAll(program, root)));
  return { seen, ending, rows: await mysql.rows('SELECT id, n FROM items ORDER BY id') };
}

test.each(libraries)(
  'random programs see and leave the same rows on txbound as on the pool of $label',
  async ({ bind, native }) => {
    const [own, bound] = [await native(mysql.schema.url), await bind(mysql.open({ slowMs: Infinity }))];
    const endings = new Set();
    const property = fc.asyncProperty(programs, async (program) => {
      const expected = await run(own, program);
      expect(await run(bound, program)).toEqual(expected);
      endings.add(expected.ending);
    });
    await fc.assert(property, { seed: 12, numRuns: 80 });
    expect([...endings].sort()).toEqual(['ER_DUP_ENTRY', 'Error: boom', 'no error']);
  },
  120_000,
);
