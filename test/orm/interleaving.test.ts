import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';

const mysql = useDatabase();
const boom = new Error('boom');

const { steps: programs } = fc.letrec((tie) => ({
  steps: fc.array(tie('step'), { minLength: 1, maxLength: 3 }),
  step: fc.oneof(
    { maxDepth: 3, depthSize: 'large' },
    fc.record({ is: fc.constantFrom('write', 'write', 'write beside', 'read', 'pause') }),
    fc.record({ is: fc.constantFrom('begin', 'savepoint', 'nested'), steps: tie('steps'), fails: fc.boolean() }),
    fc.record({ is: fc.constant('together'), steps: tie('steps') }),
  ),
}));

/** Runs `program`, and returns the ids that it wrote with no failing block round them. */
async function run(pool, program) {
  const kept = [];
  let lastId = 0;

  /** `lost`: a scope round it fails. `lostOnConnection`: so does a transaction or savepoint of `connection`. */
  async function perform({ is, steps, fails }, at) {
    const { connection, lost, lostOnConnection } = at;
    const block = async (inner) => {
      for (const step of steps) await perform(step, { ...at, ...inner });
      if (fails) throw boom;
    };
    const bracket = async (on, [begin, commit, rollback], inherited) => {
      await on.query(begin);
      const ending = await block({ connection: on, lostOnConnection: inherited || fails }).then(
        () => commit,
        (error) => (error === boom ? rollback : Promise.reject(error)),
      );
      await on.query(ending);
    };

    if (is === 'pause') await nextTurn();
    else if (is === 'read') await (connection ?? pool).query('SELECT id FROM items');
    else if (is.startsWith('write')) {
      const on = (is === 'write' && connection) || pool;
      const id = ++lastId;
      if (!lost && !(on === connection && lostOnConnection)) kept.push(id);
      await on.query('INSERT INTO items (id) VALUES (?)', [id]);
    } else if (is === 'together') {
      await Promise.all(steps.map((step) => perform(step, { lost })));
    } else if (is === 'nested') {
      const scope = withTransaction(() => block({ lost: lost || fails }), { propagation: 'nested' });
      await scope.catch((error) => error === boom || Promise.reject(error));
    } else if (is === 'savepoint' && connection) {
      const name = `s${++lastId}`;
      await bracket(
        connection,
        ['SAVEPOINT', 'RELEASE SAVEPOINT', 'ROLLBACK TO'].map((verb) => `${verb} ${name}`),
        lostOnConnection,
      );
    } else {
      const own = await pool.getConnection();
      await bracket(own, ['BEGIN', 'COMMIT', 'ROLLBACK'], false).finally(() => own.release());
    }
  }

  for (const step of program) await perform(step, {});
  return kept.sort((a, b) => a - b);
}

test('however transactions and scopes interleave, exactly the right writes commit, or none', async () => {
  const pool = mysql2Pool(mysql.open()).promise();
  const outcomes = { committed: 0, refused: 0 };
  const property = fc.asyncProperty(programs, async (program) => {
    await mysql.rows('DELETE FROM items');
    const kept = await withTransaction(() => run(pool, program)).catch((error) => {
      // The second: a rollback removed the savepoint of a nested scope that ran beside it.
      expect(['TX_ROLLBACK_ONLY', 'ER_SP_DOES_NOT_EXIST']).toContain(error.code);
    });
    outcomes[kept ? 'committed' : 'refused']++;
    expect(await mysql.ids()).toEqual(kept ?? []);
  });
  await fc.assert(property, { seed: 5, numRuns: 300 });
  expect(outcomes.committed).toBeGreaterThan(outcomes.refused);
}, 120_000);
