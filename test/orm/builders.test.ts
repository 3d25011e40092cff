import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import knex from 'knex';
import { Kysely, MysqlDialect, sql } from 'kysely';
import { afterCommit, withTransaction } from 'txbound';
import { knexConfig, mysql2Pool } from 'txbound/orm';
import { describe, expect, test } from 'vitest';
import { eventually, failure, useDatabase } from '../support/database.js';
import { quiet } from './libraries.js';

const mysql = useDatabase();
const boom = new Error('boom');

const slowCallSites = () => mysql.eventsOf('slow').map(({ holder }) => holder.callSite);
const hereIn = (name) => expect.stringMatching(new RegExp(`${name}.*builders\\.test\\.ts`));
/** Starts work that the end of the test cuts off. */
const leaveRunning = (work) => void work().catch(() => {});

describe('Kysely', () => {
  const open = (options, hooks) =>
    new Kysely({ dialect: new MysqlDialect({ pool: mysql2Pool(mysql.open(options)), ...hooks }) });

  test('manual transactions and their savepoints work, inside withTransaction and outside', async () => {
    const k = open();
    const manual = async (id) => {
      const trx = await k.startTransaction().execute();
      await trx.insertInto('items').values({ id }).execute();
      const marked = await trx.savepoint('mark').execute();
      await marked.deleteFrom('items').execute();
      await marked.rollbackToSavepoint('mark').execute();
      await marked.releaseSavepoint('mark').execute();
      await trx.commit().execute();
    };
    await manual(1);
    await withTransaction(() => manual(2));
    await failure(withTransaction(() => manual(3).then(() => Promise.reject(boom))));
    expect(await mysql.ids()).toEqual([1, 2]);
  });

  test('an afterCommit hook never announces work that its own transaction rolled back', async () => {
    const k = open();
    let announced = false;
    const place = async (trx) => {
      afterCommit(() => (announced = true));
      await trx.insertInto('items').values({ id: 1 }).execute();
      throw boom;
    };
    const attempt = withTransaction(() => failure(k.transaction().execute(place)));
    expect((await failure(attempt)).code).toBe('TX_ROLLBACK_ONLY');
    expect(announced).toBe(false);
  });

  test('connection() may hold a named lock for other work, or give up on one that is taken', async () => {
    const k = open();
    const lock = async (on) => (await sql`SELECT GET_LOCK(DATABASE(), 0) AS got`.execute(on)).rows[0].got;
    const got = await k.connection().execute(async (on) => [await lock(on), await k.connection().execute(lock)]);
    expect(got).toEqual([1, 0]);
  });

  test('onCreateConnection is in force for every query', async () => {
    const onCreateConnection = (connection) => connection.executeQuery(sql`SET time_zone = '+03:00'`.compile(k));
    const k = open({ poolSize: 1 }, { onCreateConnection });
    const zone = async (on) => (await sql`SELECT @@time_zone AS zone`.execute(on)).rows[0].zone;
    const zones = [await zone(k), await k.transaction().execute(zone), await withTransaction(() => zone(k))];
    expect([...zones, await zone(k)]).toEqual(Array(4).fill('+03:00'));
  });

  test('a forgotten transaction is reported with the code that began it', async () => {
    const k = open({ slowMs: 200 });
    await k.selectFrom('items').selectAll().execute();
    await (async function forgetToCommit() {
      await k.startTransaction().execute();
    })();
    await eventually(slowCallSites).toContainEqual(hereIn('forgetToCommit'));
  });

  test('a slow query is reported with the code that made it', async () => {
    const k = open({ slowMs: 100 });
    await k.selectFrom('items').selectAll().execute();
    leaveRunning(async function askSlowly() {
      await k.selectNoFrom(sql`SLEEP(25)`.as('slept')).executeTakeFirstOrThrow();
    });
    await eventually(slowCallSites).toContainEqual(hereIn('askSlowly'));
  });
});

describe('Drizzle', () => {
  test('takes the promise pool too, and a consistent snapshot', async () => {
    const d = drizzle(mysql2Pool(mysql.open()).promise());
    const read = async (tx) => {
      await mysql.rows('INSERT INTO items (id) VALUES (1)');
      return (await tx.execute(drizzleSql`SELECT id FROM items`))[0];
    };
    expect(await d.transaction(read, { withConsistentSnapshot: true })).toEqual([]);
  });

  test('a slow transaction is reported with the code that began it', async () => {
    const d = drizzle(mysql2Pool(mysql.open({ slowMs: 100 })));
    leaveRunning(async function workSlowly() {
      await d.transaction((tx) => tx.execute(drizzleSql`SELECT SLEEP(25)`));
    });
    await eventually(slowCallSites).toContainEqual(hereIn('workSlowly'));
  });
});

describe('Knex', () => {
  test('commit() by hand rejects when nothing was committed', async () => {
    const k = knex(knexConfig(mysql.open()));
    const [lost, kept] = [await k.transaction(), await k.transaction()];
    await lost('items').insert({ id: 1 });
    await kept('items').insert({ id: 2 });
    await failure(lost.raw('KILL CONNECTION_ID()'));
    await eventually(mysql.sessions).toHaveLength(1);
    await failure(lost.raw('DO 0'));
    expect((await failure(lost.commit())).code).toMatch(/^TX_/);
    await kept.commit();
    expect(await mysql.ids()).toEqual([2]);
  });

  test('a stream that has failed tells a reader who comes later', async () => {
    const k = knex(knexConfig(mysql.open()));
    const rows = k('missing').stream();
    await new Promise((closed) => rows.on('close', closed));
    expect((await failure(rows.toArray())).code).toBe('ER_NO_SUCH_TABLE');
  });

  test('a raw BEGIN, which ends with its query, is refused inside withConnection too', async () => {
    const db = mysql.open();
    const k = knex(knexConfig(db));
    expect((await failure(db.withConnection(() => k.raw('BEGIN')))).code).toBe('STATEMENT_REFUSED');
  });

  test('takes mysql2Pool as its connectionPool, in either style', async () => {
    const pool = mysql2Pool(mysql.open());
    for (const connectionPool of [pool, pool.promise()]) {
      const k = knex({ client: 'mysql2', connectionPool });
      await failure(
        withTransaction(() =>
          k('items')
            .insert({ id: 1 })
            .then(() => Promise.reject(boom)),
        ),
      );
      await withTransaction(() => k.batchInsert('items', [{ id: 2 }, { id: 3 }], 1));
      expect(await mysql.ids()).toEqual([2, 3]);
      await k('items').delete();
      await k.destroy();
    }
  });

  test('a forgotten transaction is reported with the code that began it', async () => {
    const k = knex(knexConfig(mysql.open({ slowMs: 200 })));
    const trx = await (async function forgetToCommit() {
      const trx = await k.transaction();
      await trx('items').insert({ id: 1 });
      return trx;
    })();
    await eventually(slowCallSites).toContainEqual(hereIn('forgetToCommit'));
    await trx.rollback();
  });

  test('a slow query is reported with the code that made it', async () => {
    const k = knex(knexConfig(mysql.open({ slowMs: 100 })));
    await k.raw('SELECT 1');
    leaveRunning(async function askSlowly() {
      await k.raw('SELECT SLEEP(25)');
    });
    await eventually(slowCallSites).toContainEqual(hereIn('askSlowly'));
  });

  test('timeout() stops the statement on the server', async () => {
    const k = knex(knexConfig(mysql.open(), { log: quiet }));
    await k.raw('SELECT 1');
    expect((await failure(k.raw('SELECT SLEEP(25)').timeout(100))).name).toBe('KnexTimeoutError');
    await eventually(async () => (await mysql.sessions()).filter(({ INFO }) => INFO)).toEqual([]);
  });

  test('renameColumn() and columnInfo() work once Knex is told the schema', async () => {
    const k = knex(knexConfig(mysql.open()));
    k.client.connectionSettings.database = mysql.schema.name;
    await k.schema.createTable('people', (table) => table.string('surname'));
    await k.schema.alterTable('people', (table) => table.renameColumn('surname', 'name'));
    expect(Object.keys(await k('people').columnInfo())).toEqual(['name']);
  });

  test.each([
    [{ pool: { afterCreate() {} } }, '"pool.afterCreate" would be ignored. Give createDatabase() sessionVariables'],
    [{ pool: { max: 5 } }, 'Give createDatabase() poolSize'],
    [{ pool: { reapIntervalMillis: 5 } }, 'Remove it'],
    [{ acquireConnectionTimeout: 5 }, 'Give createDatabase() acquireTimeoutMs'],
    [{ connection: {} }, 'Give createDatabase() url or connection'],
    [{ client: 'pg' }, "must be 'mysql2'"],
  ])('knexConfig refuses %o', (config, message) => {
    expect(() => knexConfig(mysql.open(), config)).toThrow(message);
  });
});
