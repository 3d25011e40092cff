import fc from 'fast-check';
import mysql from 'mysql2/promise';
import { afterCommit, withTransaction } from 'txbound';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { gate, useDatabase } from '../support/database.js';

const t = useDatabase();

const UPDATE = 'UPDATE items SET n = 1 WHERE id = ?';
const SELECT = 'SELECT marked(?)';
const CALL = 'CALL mark(?)';
const ids = (count) => Array.from({ length: count }, (_, id) => [id]);

beforeAll(async () => {
  // Updates, since an INSERT that a savepoint undoes leaves a gap lock that would block the tree's other transactions.
  await t.rows('CREATE PROCEDURE mark(target INT) UPDATE items SET n = 1 WHERE id = target');
  await t.rows(`CREATE FUNCTION marked(target INT) RETURNS INT DETERMINISTIC
    BEGIN UPDATE items SET n = 1 WHERE id = target; RETURN 1; END`);
  await t.rows('CREATE TABLE contested (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 0)');
  await t.rows('INSERT INTO contested (id) VALUES ?', [ids(1024)]);
  await t.rows(`CREATE FUNCTION contest(target INT) RETURNS INT DETERMINISTIC
    BEGIN UPDATE contested SET n = n + 1 WHERE id = target; RETURN 1; END`);
  await t.rows('CREATE TABLE ballast (id INT)');
});

const CONTEST = 'UPDATE contested SET n = n + 1 WHERE id = ?';
const method = fc.constantFrom('query', 'execute');
const write = fc.record({ method, sql: fc.constantFrom(UPDATE, UPDATE, SELECT, SELECT, 'DO marked(?)', CALL) });
// MariaDB answers the DO with success, though it has rolled the transaction back.
const deadlock = fc.record({ method, losing: fc.constantFrom(CONTEST, 'DO contest(?)') });
const leaf = fc.oneof({ arbitrary: write, weight: 9 }, { arbitrary: deadlock, weight: 1 });

const { scope } = fc.letrec((tie) => ({
  scope: fc.record({
    propagation: fc.constantFrom('required', 'nested', 'nested', 'requires-new', 'supports', 'not-supported'),
    steps: fc.array(tie('step'), { maxLength: 4 }),
    concurrent: fc.boolean(),
    catches: fc.boolean(),
    throws: fc.constantFrom(false, false, false, true),
  }),
  step: fc.oneof({ maxDepth: 4, depthSize: 'small' }, leaf, tie('scope')),
}));

/**
 * Makes the server roll the current transaction back. It and a rival each lock a row and then ask for the other's. The
 * rival has written more, so it wins, whichever of them asks first.
 */
async function loseDeadlock({ db, rivals, contests }, { method, losing }) {
  const [ours, theirs] = [2 * contests.length, 2 * contests.length + 1];
  const locked = gate();
  const ready = rivals.getConnection().then(async (rival) => {
    await rival.query('BEGIN');
    await rival.query('INSERT INTO ballast VALUES ?', [ids(200)]);
    await rival.query(CONTEST, [theirs]);
    return rival;
  });
  contests.push(
    ready.then(async (rival) => {
      await locked.opened;
      await rival.query(CONTEST, [ours]);
      await rival.query('ROLLBACK');
      rival.release();
    }),
  );
  await ready;
  await db.query(CONTEST, [ours]).finally(locked.open);
  await db[method](losing, [theirs]);
}

/**
 * Runs a tree, and records for each row the scopes that its fate hangs on: its savepoints and its transaction. The model
 * is the library's promise: a row is changed exactly if it was written and all of those resolved.
 */
async function run(world, node, above) {
  const { db, rows, errors } = world;
  const { propagation } = node;
  const self = { resolved: false };
  const outside = above.length === 0;
  const joins = !outside && (propagation === 'required' || propagation === 'supports');
  const plain = propagation === 'not-supported' || (outside && propagation === 'supports');
  const owners = plain ? [] : joins ? above : propagation === 'nested' ? [...above, self] : [self];

  const perform = async (step) => {
    if (step.steps) return run(world, step, owners);
    if (step.losing) return loseDeadlock(world, step);
    const row = { id: rows.length, owners, written: false, announced: plain };
    rows.push(row);
    await db[step.method](step.sql, [row.id]);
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
    errors.push(error.code ?? error.message);
    if (joins) above.at(-1).doomed = true;
    throw error;
  }
  expect(self.doomed).toBeUndefined();
}

const contains = (node, matches) => matches(node) || node.steps?.some((step) => contains(step, matches));

function allowedErrors(tree) {
  if (!contains(tree, ({ throws, losing }) => throws || losing)) return [];
  const allowed = ['planned', 'TX_ROLLBACK_ONLY', 'TX_CLOSED'];
  if (contains(tree, ({ losing }) => losing)) allowed.push('ER_LOCK_DEADLOCK');
  // A procedure that a failure cuts off might have committed. This one never does.
  if (contains(tree, ({ sql }) => sql === CALL)) allowed.push('COMMIT_UNKNOWN');
  return allowed;
}

test('in random trees of scopes, failures and concurrency, exactly the promised writes exist', async () => {
  const db = t.open({ poolSize: 40 });
  const rivals = mysql.createPool({ uri: t.schema.adminUrl, connectionLimit: 40 });
  onTestFinished(() => rivals.end());
  await t.rows('INSERT INTO items (id) VALUES ?', [ids(1024)]);
  let deadlocks = 0;
  const property = fc.asyncProperty(scope, async (tree) => {
    await t.rows('UPDATE items SET n = 0');
    const world = { db, rivals, rows: [], errors: [], contests: [] };
    const { rows, errors } = world;
    await run(world, tree, []).catch((error) => errors.push(error.code ?? error.message));
    await Promise.all(world.contests);
    if (errors.includes('ER_LOCK_DEADLOCK')) deadlocks++;

    const promised = rows.filter(({ written, owners }) => written && owners.every(({ resolved }) => resolved));
    expect(await t.rows('SELECT id FROM items WHERE n = 1 ORDER BY id')).toEqual(promised.map(({ id }) => ({ id })));
    expect(rows.filter(({ written, announced }) => written && announced)).toEqual(promised);
    expect(allowedErrors(tree)).toEqual(expect.arrayContaining(errors));
    expect(db.snapshot().pool).toMatchObject({ held: 0, waiting: 0 });
  });
  await fc.assert(property, { seed: 3, numRuns: 1000 });
  expect(deadlocks).toBeGreaterThan(5);
}, 120_000);
