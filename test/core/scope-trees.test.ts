import fc from 'fast-check';
import { afterCommit, withTransaction } from 'txbound';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';

const t = useDatabase();

const { scope } = fc.letrec((tie) => ({
  scope: fc.record({
    propagation: fc.constantFrom('required', 'nested', 'nested', 'requires-new', 'supports', 'not-supported'),
    steps: fc.array(tie('step'), { maxLength: 4 }),
    concurrent: fc.boolean(),
    catches: fc.boolean(),
    throws: fc.constantFrom(false, false, false, true),
  }),
  step: fc.oneof({ maxDepth: 4, depthSize: 'small' }, fc.constantFrom('query', 'execute'), tie('scope')),
}));

/**
 * Runs a tree, and records for each row the scopes that its fate hangs on: its savepoints and its transaction. The model
 * is the library's promise: a row is changed exactly if it was written and all of those resolved.
 */
async function run(db, node, above, rows, outcomes) {
  const { propagation } = node;
  const self = { resolved: false };
  const outside = above.length === 0;
  const joins = !outside && (propagation === 'required' || propagation === 'supports');
  const plain = propagation === 'not-supported' || (outside && propagation === 'supports');
  const owners = plain ? [] : joins ? above : propagation === 'nested' ? [...above, self] : [self];

  const perform = async (step) => {
    if (typeof step === 'object') return run(db, step, owners, rows, outcomes);
    const row = { id: rows.length, owners, written: false, announced: plain };
    rows.push(row);
    await db[step]('UPDATE items SET n = 1 WHERE id = ?', [row.id]);
    row.written = true;
    if (!plain) afterCommit(() => (row.announced = true));
  };
  const work = async () => {
    const results = [];
    if (node.concurrent) results.push(...(await Promise.allSettled(node.steps.map(perform))));
    else for (const step of node.steps) results.push(...(await Promise.allSettled([perform(step)])));
    const failed = results.find(({ status }) => status === 'rejected');
    if (failed && !node.catches) throw failed.reason;
    if (node.throws) throw new Error('planned');
  };
  try {
    await withTransaction(work, { propagation });
    self.resolved = true;
  } catch (error) {
    outcomes.push(error.code ?? error.message);
    if (joins) above.at(-1).doomed = true;
    throw error;
  }
  expect(self.doomed).toBeUndefined();
}

const plansFailure = (node) => typeof node === 'object' && (node.throws || node.steps.some(plansFailure));

test('in random trees of scopes, failures and concurrency, exactly the promised writes exist', async () => {
  const db = t.open({ poolSize: 40 });
  // Updates, since an INSERT that a savepoint undoes leaves a gap lock that would block the tree's other transactions.
  await t.rows('INSERT INTO items (id) VALUES ?', [Array.from({ length: 1024 }, (_, id) => [id])]);
  const property = fc.asyncProperty(scope, async (tree) => {
    await t.rows('UPDATE items SET n = 0');
    const rows = [];
    const errors = [];
    await run(db, tree, [], rows, errors).catch((error) => errors.push(error.code ?? error.message));

    const promised = rows.filter(({ written, owners }) => written && owners.every(({ resolved }) => resolved));
    expect(await t.rows('SELECT id FROM items WHERE n = 1 ORDER BY id')).toEqual(promised.map(({ id }) => ({ id })));
    expect(rows.filter(({ written, announced }) => written && announced)).toEqual(promised);
    expect(['planned', 'TX_ROLLBACK_ONLY', 'TX_CLOSED']).toEqual(expect.arrayContaining(errors));
    if (!plansFailure(tree)) expect(errors).toEqual([]);
    expect(db.snapshot().pool).toMatchObject({ held: 0, waiting: 0 });
  });
  await fc.assert(property, { seed: 3, numRuns: 400 });
}, 120_000);
