import { afterCommit, afterRollback, withTransaction } from 'txbound';
import { httpAnswerFor } from 'txbound/nest';
import { mysql2Pool } from 'txbound/orm';
import { describe, expect, test, vi } from 'vitest';
import { failure, useOwnServer } from '../support/database.js';
import { expectRecovered, insert } from './support.js';

const t = useOwnServer();

// The proxy puts the message between quotes.
const hookFailed = (hook) => ({
  errno: 3100,
  message: `Error on observer while running replication hook ''${hook}''.`,
});
const CHANGED_SINCE_READ = { errno: 1020, message: 'Record has changed since last read' };
const CERTIFICATION_FAILED = { errno: 3101, message: 'Plugin instructed the server to rollback the transaction.' };

describe('an error in answer to COMMIT', () => {
  async function commitMeeting(fault, options) {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url, poolSize: 1 });
    const hooks = [];
    const work = vi.fn(async () => {
      afterCommit(() => hooks.push('afterCommit'));
      afterRollback(() => hooks.push('afterRollback'));
      await insert(db, 1);
    });
    proxy.inject(/^COMMIT/, fault);
    const error = await failure(withTransaction(work, options));
    await expectRecovered(t, db);
    return { error, hooks, work };
  }

  test.each([
    hookFailed('before_commit'),
    CERTIFICATION_FAILED,
    CHANGED_SINCE_READ,
    { errno: 1047, sqlState: '08S01', message: 'WSREP has not yet prepared node for application use' },
  ])("$errno proves a rollback, so the caller gets the server's error", async (fault) => {
    const { error, hooks } = await commitMeeting(fault);
    expect(error.errno).toBe(fault.errno);
    expect(hooks).toEqual(['afterRollback']);
    expect(await t.ids()).toEqual([]);
  });

  test.each([hookFailed('after_commit'), { errno: 1180, message: 'Got error 1 during COMMIT' }, { errno: 1105 }])(
    '$errno proves nothing, so the outcome is unknown, with no retry and no hook',
    async (fault) => {
      const { error, hooks, work } = await commitMeeting(fault, { retries: 2 });
      expect(error).toMatchObject({ code: 'COMMIT_UNKNOWN', cause: { errno: fault.errno } });
      expect(hooks).toEqual([]);
      expect(work).toHaveBeenCalledOnce();
      expect(httpAnswerFor(error).status).toBe(500);
    },
  );
});

describe('a conflict', () => {
  const DEADLOCK = { errno: 1213, sqlState: '40001' };
  const unwrapped = (error) => error;
  // The shapes of these libraries' errors, which have no `cause`.
  const sequelize = (key) => (error) =>
    Object.assign(new Error(error.message), { name: 'SequelizeDatabaseError', [key]: error });
  const prisma = (code) => () =>
    Object.assign(new Error('Transaction failed'), { name: 'PrismaClientKnownRequestError', code });
  const underCause = (wrap) => (error) => new Error('Could not save the order', { cause: wrap(error) });

  async function meeting(pattern, fault, wrap) {
    const proxy = await t.proxy();
    const db = t.open({ url: proxy.url });
    const work = vi.fn(() => insert(db, 1).catch((error) => Promise.reject(wrap(error))));
    const run = (retries) => {
      work.mockClear();
      proxy.inject(pattern, fault);
      return withTransaction(work, { retries });
    };
    return { run, work };
  }

  describe.each([
    ['1020', /INSERT/, CHANGED_SINCE_READ, unwrapped],
    ['1020 at COMMIT', /^COMMIT/, CHANGED_SINCE_READ, unwrapped],
    ['3101', /INSERT/, CERTIFICATION_FAILED, unwrapped],
    ['3101 at COMMIT', /^COMMIT/, CERTIFICATION_FAILED, unwrapped],
    ["a deadlock in Sequelize's error.parent", /INSERT/, DEADLOCK, sequelize('parent')],
    ["a lock timeout in Sequelize's error.original", /INSERT/, { errno: 1205 }, sequelize('original')],
    ["Sequelize's error as a cause", /INSERT/, { errno: 1205 }, underCause(sequelize('parent'))],
    ["Prisma's P2034", /INSERT/, { errno: 1205 }, prisma('P2034')],
    ["Prisma's error as a cause", /INSERT/, { errno: 1205 }, underCause(prisma('P2034'))],
  ])('reported as %s', (_, ...conflict) => {
    test('is retried', async () => {
      const { run, work } = await meeting(...conflict);
      await run(1);
      expect(work).toHaveBeenCalledTimes(2);
      expect(await t.ids()).toEqual([1]);
    });

    test('is answered with 503', async () => {
      const { run } = await meeting(...conflict);
      expect(httpAnswerFor(await failure(run(0)))).toMatchObject({ status: 503, body: { code: 'LOCK_CONFLICT' } });
      expect(await t.ids()).toEqual([]);
    });
  });

  test.each([
    ['Sequelize', sequelize('parent')],
    ['Prisma', prisma('P2002')],
  ])('is not seen in a duplicate key from %s', async (_, wrap) => {
    const { run, work } = await meeting(/INSERT/, { errno: 1062, sqlState: '23000' }, wrap);
    expect(httpAnswerFor(await failure(run(2)))?.status).not.toBe(503);
    expect(work).toHaveBeenCalledOnce();
    expect(await t.ids()).toEqual([]);
  });
});

describe('error 1792', () => {
  const thread = async (db) => (await db.query('SELECT CONNECTION_ID() AS id'))[0][0].id;

  test.each([
    ['a plain statement', (db) => insert(db, 1)],
    ['a transaction', (db) => withTransaction(() => insert(db, 1))],
    ['withConnection', (db) => db.withConnection(() => insert(db, 1))],
  ])('in %s replaces a connection that was opened while the server was read-only', async (_, write) => {
    const db = t.open({ poolSize: 1 });
    // This sets the global transaction_read_only, which older MariaDB calls tx_read_only.
    await t.rows('SET GLOBAL TRANSACTION READ ONLY');
    const before = await thread(db).finally(() => t.rows('SET GLOBAL TRANSACTION READ WRITE'));
    expect((await failure(write(db))).errno).toBe(1792);
    await write(db);
    expect(await t.ids()).toEqual([1]);
    expect(await thread(db)).not.toBe(before);
    expect(t.eventsOf('failover')).toHaveLength(1);
  });

  async function byHand(connection, opening) {
    await connection.query(opening);
    await insert(connection, 1).finally(() => connection.query('ROLLBACK'));
  }

  test.each([
    ['the option readOnly', (db) => withTransaction(() => insert(db, 1), { readOnly: true })],
    ['START TRANSACTION READ ONLY', (db) => db.withConnection(() => byHand(db, 'START TRANSACTION READ ONLY'))],
    ['SET TRANSACTION READ ONLY', (db) => db.withConnection(() => byHand(db, 'SET TRANSACTION READ ONLY'))],
    [
      'START TRANSACTION READ ONLY on a mysql2Pool connection',
      async (db) => {
        const connection = await mysql2Pool(db).promise().getConnection();
        await byHand(connection, 'START TRANSACTION READ ONLY').finally(() => connection.release());
      },
    ],
  ])('is no failover under %s', async (_, write) => {
    const db = t.open({ poolSize: 1 });
    expect((await failure(write(db))).errno).toBe(1792);
    await expectRecovered(t, db);
    expect(await t.ids()).toEqual([]);
    expect(t.eventsOf('failover')).toEqual([]);
  });
});
