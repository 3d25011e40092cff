import { setTimeout as sleep } from 'node:timers/promises';
import { afterCommit, slowDependency, withRequest, withRollback, withTransaction } from 'txbound';
import { afterEach, describe, expect, test } from 'vitest';
import { eventually, failure, gate, isProxyMode, useDatabase } from '../support/database.js';
import { libraries } from './libraries/index.js';
import { codeOf, unwrapped } from './libraries/support.js';

const mysql = useDatabase();
const boom = new Error('boom');
const fail = () => Promise.reject(boom);
const range = (count) => Array.from({ length: count }, (_, index) => index + 1);
const seed = (count) => mysql.rows('INSERT INTO items (id) VALUES ?', [range(count).map((id) => [id])]);

describe.each(libraries)('$label', ({ bind, lacks }) => {
  /** `test`, unless the library itself has no such feature. */
  const testWith = (feature) => (lacks.includes(feature) ? () => {} : test);
  let db;
  const open = (options) => bind((db = mysql.open(options)));
  const holders = () => db.snapshot().holders;
  afterEach(() => eventually(holders).toEqual([]));

  /** Makes `q`'s transaction, which has rows 1 to 20 to work with, the victim of a real deadlock. */
  async function loseDeadlock(q) {
    const rival = await mysql.connect();
    await rival.query('BEGIN');
    await rival.query('UPDATE items SET n = n + 1 WHERE id BETWEEN 2 AND 18');
    await q.bump(1);
    const rivalDone = rival.query('UPDATE items SET n = n + 1 WHERE id = 1').then(() => rival.query('ROLLBACK'));
    try {
      await q.bump(2);
    } finally {
      await rivalDone;
    }
  }

  describe('inside withTransaction', () => {
    test('joins it, beside plain statements, and commits with it', async () => {
      const q = await open();
      await withTransaction(async () => {
        await q.insert(1);
        await db.query('INSERT INTO items (id) VALUES (2)');
        expect(await q.ids()).toEqual([1, 2]);
        expect(await mysql.ids()).toEqual([]);
      });
      expect(await mysql.ids()).toEqual([1, 2]);
    });

    test('rolls back with it, lazy thenables included', async () => {
      const q = await open();
      const work = withTransaction(async () => {
        await withTransaction(() => q.insert(1));
        await withTransaction(() => q.insert(2), { propagation: 'nested' });
        expect(await q.ids()).toEqual([1, 2]);
        throw boom;
      });
      expect(await failure(work)).toBe(boom);
      expect(await mysql.ids()).toEqual([]);
    });

    test('a builder returned from the callback runs in the transaction', async () => {
      const q = await open();
      const readOnly = withTransaction(() => q.insert(1), { readOnly: true });
      expect(await codeOf(readOnly)).toBe('ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION');
    });

    test('keeps concurrent transactions apart', async () => {
      const q = await open({ poolSize: 3 });
      const one = (id) =>
        withTransaction(async () => {
          await q.transaction((t) => t.insert(id));
          await q.insert(id + 100);
          if (id % 2) throw boom;
        });
      await Promise.allSettled(range(8).map(one));
      expect(await mysql.ids()).toEqual([2, 4, 6, 8, 102, 104, 106, 108]);
    });

    test('its own transaction never commits the outer one', async () => {
      const q = await open({ poolSize: 1 });
      const work = withTransaction(async () => {
        await q.insert(1);
        await q.transaction((t) => t.insert(2));
        expect(await mysql.ids()).toEqual([]);
        throw boom;
      });
      expect(await failure(work)).toBe(boom);
      expect(await mysql.ids()).toEqual([]);
    });

    test('its own transactions are savepoints, at any depth', async () => {
      const q = await open();
      await withTransaction(async () => {
        expect(await failure(q.transaction((t) => t.insert(1).then(fail)))).toBe(boom);
        await q.transaction(async (t) => {
          await t.insert(2);
          await failure(t.transaction((u) => u.transaction((v) => v.insert(3)).then(fail)));
          await t.transaction((u) => u.insert(4));
          await failure(t.transaction((u) => u.insert(5).then(fail)));
        });
        const nested = withTransaction(() => q.transaction((t) => t.insert(6)).then(fail), { propagation: 'nested' });
        expect(await failure(nested)).toBe(boom);
      });
      expect(await mysql.ids()).toEqual([2, 4]);
    });

    test("transactions begun from inside its transaction's callback do not hang", async () => {
      const q = await open();
      await withTransaction(() =>
        q.transaction(async (t) => {
          await t.insert(1);
          await Promise.all([2, 3].map((id) => q.transaction((u) => u.insert(id))));
          await failure(q.transaction((u) => u.insert(4).then(fail)));
          await withTransaction(() => t.insert(5), { propagation: 'nested' });
          await failure(withTransaction(() => t.insert(6).then(fail), { propagation: 'nested' }));
        }),
      );
      expect(await mysql.ids()).toEqual([1, 2, 3, 5]);
    });

    test('a transaction that is not awaited dooms it', async () => {
      const q = await open();
      const [written, proceed] = [gate(), gate()];
      let stray;
      const work = withTransaction(() => {
        stray = codeOf(
          q.transaction((t) =>
            t
              .insert(1)
              .then(written.open)
              .then(() => proceed.opened),
          ),
        );
        return written.opened;
      });
      expect(await codeOf(work)).toBe('TX_ROLLBACK_ONLY');
      proceed.open();
      expect(await stray).toBe('TX_CLOSED');
      expect(await mysql.ids()).toEqual([]);
    });

    test('work left over from it never autocommits', async () => {
      const q = await open();
      const ended = gate();
      let late;
      await withTransaction(() => {
        late = ended.opened.then(() => Promise.all([codeOf(q.insert(1)), codeOf(q.transaction((t) => t.insert(2)))]));
      });
      ended.open();
      expect(await late).toEqual(['TX_CLOSED', 'TX_CLOSED']);
      expect(await mysql.ids()).toEqual([]);
    });

    test('joins only at the same isolation level', async () => {
      const q = await open();
      const inner = () => q.transaction((t) => t.insert(1), { isolation: 'read committed' });
      expect(await codeOf(withTransaction(inner))).toBe('TX_PROPAGATION');
      await withTransaction(inner, { isolation: 'read committed' });
      expect(await mysql.ids()).toEqual([1]);
    });

    test('DDL and hand-written control are refused, in its own transaction too', async () => {
      const q = await open();
      const work = withTransaction(async () => {
        await q.insert(1);
        for (const sql of ['TRUNCATE items', 'COMMIT', 'rollback', 'SAVEPOINT s']) {
          expect(await codeOf(q.raw(sql))).toBe('STATEMENT_REFUSED');
        }
        expect(await codeOf(q.transaction((t) => t.raw('TRUNCATE items')))).toBe('STATEMENT_REFUSED');
        expect(await q.ids()).toEqual([1]);
        throw boom;
      });
      expect(await failure(work)).toBe(boom);
      expect(await mysql.ids()).toEqual([]);
    });

    test('after a caught deadlock nothing commits', async () => {
      const q = await open();
      await seed(20);
      const work = withTransaction(async () => {
        await q.insert(100);
        expect(await codeOf(q.transaction(loseDeadlock))).toBe('ER_LOCK_DEADLOCK');
        expect(await codeOf(q.insert(101))).toBe('TX_ROLLBACK_ONLY');
      });
      expect(await codeOf(work)).toBe('TX_ROLLBACK_ONLY');
      expect(await mysql.ids()).toEqual(range(20));
    });

    test('retries see a deadlock through the error that the library wraps it in', async () => {
      const q = await open();
      await seed(20);
      let attempts = 0;
      await withTransaction(() => (attempts++ === 0 ? q.transaction(loseDeadlock) : q.insert(21)), { retries: 1 });
      expect(await mysql.ids()).toEqual(range(21));
    });

    test('the age limit frees the locks', async () => {
      const q = await open();
      await q.ids();
      const proceed = gate();
      let inner;
      const hang = (t) => t.insert(1).then(() => proceed.opened);
      expect(await codeOf(withTransaction(() => (inner = q.transaction(hang)), { maxAgeMs: 750 }))).toBe('TX_TIMEOUT');
      await eventually(mysql.locked).toBe(false);
      proceed.open();
      expect(await codeOf(inner)).toBe('TX_CLOSED');
      expect(await mysql.ids()).toEqual([]);
    });

    test('the guard and the hooks work', async () => {
      const q = await open();
      const seen = [];
      const charge = slowDependency('payments', async () => seen.push(await mysql.ids()));
      await withTransaction(() =>
        q.transaction(async (t) => {
          await t.insert(1);
          await expect(async () => charge()).rejects.toMatchObject({ code: 'SLOW_DEPENDENCY' });
          afterCommit(charge);
        }),
      );
      await eventually(() => seen).toEqual([[1]]);
    });

    testWith('stream')('streams its uncommitted rows, with statements between them', async () => {
      const q = await open();
      await seed(300);
      await withTransaction(async () => {
        await q.insert(301);
        for await (const { id } of q.stream()) if (id % 100 === 1) await q.bump(id);
        for await (const { id } of q.stream()) if (id === 2) break;
      });
      expect(await mysql.rows('SELECT id FROM items WHERE n = 1')).toEqual([1, 101, 201, 301].map((id) => ({ id })));
    });
  });

  describe('outside withTransaction', () => {
    test('a statement autocommits', async () => {
      await (await open()).insert(1);
      expect(await mysql.ids()).toEqual([1]);
    });

    test('a statement that gets no connection, or reaches its limit, fails in its own terms', async () => {
      const q = await open({ poolSize: 1, acquireTimeoutMs: 500, maxAgeMs: 1500 });
      await q.ids();
      const rival = await mysql.connect();
      await rival.query('BEGIN');
      await rival.query('INSERT INTO items (id) VALUES (1)');
      const blocked = failure(Promise.resolve(q.insert(1)));
      await eventually(holders).toHaveLength(1);
      const starved = unwrapped(await failure(q.ids()));
      expect(starved.message).toMatch(/Statement "SELECT" .*got no connection in 500 ms/);
      expect(unwrapped(await blocked).message).toMatch(/Statement "INSERT" .*limit of 1500 ms/);
      await rival.query('ROLLBACK');
    });

    test('a statement that only changes its session is refused, unless that session is kept', async () => {
      const orm = await open({ poolSize: 1 });
      const lone = ['SET foreign_key_checks = 0', 'BEGIN', 'LOCK TABLES items WRITE', 'SELECT GET_LOCK(DATABASE(), 0)'];
      for (const sql of lone) expect([sql, await codeOf(orm.raw(sql))]).toEqual([sql, 'STATEMENT_REFUSED']);
      await withTransaction(() => orm.raw('SET @mark = 1'));
      await orm.transaction((trx) => trx.raw('SET @mark = 1'));
      await orm.transaction(() => {});
      await db.withConnection(() => orm.raw('SET @mark = 1'));
      await orm.insert(1);
      expect(await mysql.ids()).toEqual([1]);
    });

    test('its own transaction commits, rolls back and nests', async () => {
      const q = await open({ poolSize: 1 });
      await q.transaction(async (t) => {
        await t.insert(1);
        await failure(t.transaction((u) => u.insert(2).then(fail)));
        await t.transaction((u) => u.insert(3));
        expect(await mysql.ids()).toEqual([]);
      });
      expect(await failure(q.transaction((t) => t.insert(4).then(fail)))).toBe(boom);
      expect(await mysql.ids()).toEqual([1, 3]);
    });

    test('nothing escapes a transaction that rolls back while statements run', async () => {
      const q = await open();
      await seed(1);
      const keepWriting = async (t, from) => {
        for (const id of range(20)) await t.insert(from + id);
      };
      const both = (from) => q.transaction((t) => Promise.all([t.insert(1), keepWriting(t, from)]));
      expect(await codeOf(both(100))).toBe('ER_DUP_ENTRY');
      await withTransaction(async () => {
        expect(await codeOf(both(200))).toBe('ER_DUP_ENTRY');
        await sleep(20);
      });
      expect(await mysql.ids()).toEqual([1]);
    });

    test('honours the isolation level, for that transaction only', async () => {
      const q = await open({ poolSize: 1 });
      const seesNewRow = (id) => async (t) => {
        await t.ids();
        await mysql.rows('INSERT INTO items (id) VALUES (?)', [id]);
        return (await t.ids()).includes(id);
      };
      expect(await q.transaction(seesNewRow(1), { isolation: 'read committed' })).toBe(true);
      expect(await q.transaction(seesNewRow(2))).toBe(false);
    });

    testWith('readOnly')('honours read only, for that transaction only', async () => {
      const q = await open({ poolSize: 1 });
      const write = q.transaction((t) => t.insert(1), { readOnly: true });
      expect(await codeOf(write)).toBe('ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION');
      await q.insert(2);
      expect(await mysql.ids()).toEqual([2]);
    });

    test('after a caught deadlock nothing commits', async () => {
      const q = await open();
      await seed(20);
      const work = q.transaction(async (t) => {
        await t.insert(100);
        expect(await codeOf(t.transaction(loseDeadlock))).toBe('ER_LOCK_DEADLOCK');
        expect(await codeOf(t.insert(101))).toBe('TX_ROLLBACK_ONLY');
        expect(await codeOf(t.raw('DROP TABLE items'))).toBe('TX_ROLLBACK_ONLY');
        expect(await codeOf(t.insert(102))).toMatch(/^TX_/);
      });
      expect(await codeOf(work)).toMatch(/^TX_/);
      expect(await mysql.ids()).toEqual(range(20));
    });

    test('an uncaught deadlock reaches the caller', async () => {
      const q = await open();
      await seed(20);
      expect(await codeOf(q.transaction(loseDeadlock))).toBe('ER_LOCK_DEADLOCK');
    });

    test('a lost reply to COMMIT says so', async () => {
      const proxy = await mysql.proxy();
      const q = await open({ url: proxy.url });
      proxy.inject(/^COMMIT/, 'lose-reply');
      expect(await codeOf(q.transaction((t) => t.insert(1)))).toBe('COMMIT_UNKNOWN');
    });

    test('its own transaction is reported once when slow, and ended at the age limit', async () => {
      const q = await open({ maxAgeMs: 1500, slowMs: 400 });
      const work = q.transaction(async (t) => {
        await t.insert(1);
        await eventually(() => mysql.eventsOf('timeout').length).toBe(1);
        await eventually(mysql.locked).toBe(false);
        await eventually(holders).toEqual([]);
      });
      expect(await codeOf(work)).toBe('TX_TIMEOUT');
      expect(await mysql.ids()).toEqual([]);
      const reports = mysql.events.filter(({ holder }) => holder?.kind === 'transaction');
      expect(reports.map(({ type }) => type)).toEqual(['slow', 'timeout']);
      expect(reports[0].holder.lastStatement).toMatch(/^insert into `items`/i);
    });

    test('DDL in its own transaction passes, and commits what came before, as on the server', async () => {
      const q = await open();
      const work = q.transaction(async (t) => {
        await t.insert(1);
        await t.raw('CREATE TABLE extra (id INT)');
        await t.insert(2);
        await t.raw('DROP TABLE extra');
        throw boom;
      });
      expect(await failure(work)).toBe(boom);
      expect(await mysql.ids()).toEqual([1, 2]);
    });

    test('DDL that the server cannot parse commits nothing', async () => {
      const q = await open();
      const work = q.transaction(async (t) => {
        await t.insert(1);
        expect(await codeOf(t.raw('TRUNCATE TABLE ?', ['items']))).toBe('ER_PARSE_ERROR');
        await t.insert(2);
        throw boom;
      });
      expect(await failure(work)).toBe(boom);
      expect(await mysql.ids()).toEqual([]);
    });

    test('a setting made in its own transaction lasts through DDL, as migrations need', async () => {
      const q = await open({ poolSize: 1 });
      const checks = async (on) => Number((await on.raw('SELECT @@foreign_key_checks AS checks'))[0].checks);
      const seen = await q.transaction(async (t) => {
        await t.raw('SET foreign_key_checks = 0');
        await t.raw('CREATE TABLE extra (id INT)');
        await t.raw('DROP TABLE extra');
        return checks(t);
      });
      expect([seen, await checks(q)]).toEqual([0, 1]);
    });

    test('its own transaction is not mistaken for a withTransaction inside it', async () => {
      const q = await open();
      await q.transaction(async (t) => {
        await t.insert(1);
        expect(await codeOf(withTransaction(() => t.insert(2)))).toBe('TX_PROPAGATION');
      });
      expect(await mysql.ids()).toEqual([1]);
    });

    test('its own transaction is tagged', async () => {
      const proxy = await mysql.proxy();
      const q = await open({ url: proxy.url });
      await withRequest({ route: 'orders', requestId: 'r1' }, () =>
        q.transaction(async (t) => {
          await t.insert(1);
          const [{ id, kind, threadId }] = holders();
          expect(kind).toBe('transaction');
          if (isProxyMode) return expect(proxy.commands.join()).toContain(`request_id='r1',route='orders',tx='${id}'`);
          const [{ tag }] = await mysql.rows(
            `SELECT CAST(VARIABLE_VALUE AS CHAR) AS tag FROM performance_schema.user_variables_by_thread
             JOIN performance_schema.threads USING (THREAD_ID) WHERE PROCESSLIST_ID = ? AND VARIABLE_NAME = 'app_thread'`,
            [threadId],
          );
          expect(JSON.parse(tag)).toMatchObject({ tx: id, route: 'orders', request_id: 'r1' });
        }),
      );
    });

    testWith('text queries')('a plain query is tagged', async () => {
      const proxy = await mysql.proxy();
      const q = await open({ url: proxy.url });
      await withRequest({ route: 'report' }, () => q.ids());
      expect(proxy.commands.findLast((sql) => /select/i.test(sql))).toMatch(/^\/\*.*route='report'.*\*\/ select/i);
    });

    testWith('stream')('streams, and gives the connection back when the reader stops early', async () => {
      const q = await open({ poolSize: 1 });
      await seed(3000);
      const read = async (source, most) => {
        const seen = [];
        for await (const { id } of source.stream()) if (seen.push(id) === most) break;
        return seen;
      };
      expect(await read(q)).toEqual(range(3000));
      expect(await read(q, 2)).toEqual([1, 2]);
      expect(await q.transaction((t) => t.insert(0).then(() => read(t, 2)))).toEqual([0, 1]);
      expect(await q.ids()).toHaveLength(3001);
    });

    testWith('stream')("a stream's error reaches its reader", async () => {
      const q = await open();
      await mysql.rows('RENAME TABLE items TO hidden');
      const code = await codeOf(q.stream()[Symbol.asyncIterator]().next());
      await mysql.rows('RENAME TABLE hidden TO items');
      expect(code).toBe('ER_NO_SUCH_TABLE');
    });

    test('uses the connection of withConnection, and a second one from inside its own transaction', async () => {
      const q = await open();
      await db.withConnection(async () => {
        await db.query('SET @mark = 7');
        const marks = await Promise.all([1, 2].map(() => q.transaction((t) => t.raw('SELECT @mark + 0 AS mark'))));
        expect(marks.flat().map(({ mark }) => Number(mark))).toEqual([7, 7]);
        await failure(q.transaction((t) => t.insert(1).then(() => q.insert(2).then(fail))));
        expect(Number((await q.raw('SELECT @mark + 0 AS mark'))[0].mark)).toBe(7);
      });
      expect(await mysql.ids()).toEqual([2]);
    });

    test('withRollback undoes its work', async () => {
      const q = await open();
      await withRollback(async () => {
        await q.insert(1);
        await q.transaction((t) => t.insert(2).then(() => q.transaction((u) => u.insert(3))));
        await failure(q.transaction((t) => t.insert(4).then(fail)));
        await withTransaction(() => q.transaction((t) => t.insert(5)));
        await failure(withTransaction(() => q.transaction((t) => t.insert(6)).then(fail)));
        expect(await q.ids()).toEqual([1, 2, 3, 5]);
      });
      expect(await mysql.ids()).toEqual([]);
    });

    testWith('migrate')('its migration runner works, once, by the documented recipe', async () => {
      await mysql.rows('DROP TABLE IF EXISTS migrated, migrations, kysely_migration, knex_migrations');
      const q = await open({ maxAgeMs: Infinity, slowMs: Infinity, poolSize: 2 });
      await q.migrate();
      await q.migrate();
      expect(await mysql.rows('SELECT id FROM migrated')).toEqual([{ id: 1 }]);
      expect(mysql.events).toEqual([]);
    });
  });
});
