import { withTransaction } from 'txbound';
import { createDataSource } from 'txbound/typeorm';
import { addTransactionalDataSource, initializeTransactionalContext } from 'typeorm-transactional';
import { describe, expect, test } from 'vitest';
import { eventually, failure, useDatabase } from '../support/database.js';
import { typeorms } from './libraries/index.js';
import { codeOf } from './libraries/support.js';

const mysql = useDatabase();
const boom = new Error('boom');
const fail = () => Promise.reject(boom);
const ids = Array.from({ length: 20 }, (_, index) => index + 1);

describe.each(typeorms)('$label', ({ module: { DataSource, EntitySchema }, entry, dataSource, Item }) => {
  async function open(options, databaseOptions) {
    const source = await dataSource(mysql.open(databaseOptions), options);
    return { source, items: source.getRepository(Item) };
  }

  describe('save()', () => {
    test('never commits the outer transaction, however many run together', async () => {
      const { items } = await open({}, { poolSize: 1 });
      const saveAll = () => Promise.all(ids.map((id) => items.save({ id })));
      expect(await failure(withTransaction(() => saveAll().then(() => Promise.reject(boom))))).toBe(boom);
      expect(await mysql.ids()).toEqual([]);
      expect(await withTransaction(saveAll)).toEqual(ids.map((id) => ({ id, n: 0 })));
      expect(await mysql.ids()).toEqual(ids);
    });

    test('that fails beside others is undone alone', async () => {
      const { items } = await open();
      // The first row of each pair is in before the second fails.
      const save = (id) => items.save([{ id }, { id: id + 100, n: id % 2 ? null : 0 }], { chunk: 1 });
      await withTransaction(() => Promise.allSettled([1, 2, 3, 4].map(save)));
      expect(await mysql.ids()).toEqual([2, 4, 102, 104]);
    });

    test('that fails and is caught undoes only itself', async () => {
      const { items } = await open();
      await withTransaction(async () => {
        await items.insert({ id: 1 });
        await failure(items.save([{ id: 2 }, { id: 3, n: null }], { chunk: 1 }));
        await items.save({ id: 4 });
      });
      expect(await mysql.ids()).toEqual([1, 4]);
    });

    test("works inside dataSource.transaction, through its manager and through the data source's", async () => {
      const { source, items } = await open({}, { poolSize: 1 });
      const one = (id) =>
        source.transaction(async (manager) => {
          await manager.save(Item, { id });
          await Promise.all([
            items.save({ id: id + 1 }),
            items.save({ id: id + 2 }),
            manager.save(Item, { id: id + 3 }),
          ]);
        });
      await withTransaction(() => Promise.all([1, 5, 9, 13, 17].map(one)));
      expect(await mysql.ids()).toEqual(ids);
    });

    test('works from a subscriber of another save()', async () => {
      const { source, items } = await open({}, { poolSize: 1 });
      source.subscribers.push({ afterInsert: ({ entity }) => entity.id < 100 && items.save({ id: entity.id + 100 }) });
      await withTransaction(() => Promise.all([items.save({ id: 1 }), items.save({ id: 2 })]));
      expect(await mysql.ids()).toEqual([1, 2, 101, 102]);
    });

    test('works several at a time on one query runner', async () => {
      const runner = (await open()).source.createQueryRunner();
      await Promise.all(ids.map((id) => runner.manager.save(Item, { id })));
      await runner.release();
      expect(await mysql.ids()).toEqual(ids);
    });
  });

  describe('a query runner', () => {
    test('that was connected earlier joins the transaction', async () => {
      const runner = (await open()).source.createQueryRunner();
      await runner.connect();
      await failure(withTransaction(() => runner.manager.save(Item, { id: 1 }).then(() => Promise.reject(boom))));
      expect(await mysql.ids()).toEqual([]);
    });

    test('keeps its session when its first use is a transaction', async () => {
      const runner = (await open()).source.createQueryRunner();
      await runner.manager.transaction((manager) => manager.query('SET @mark = 7'));
      expect(await runner.query("SELECT CONCAT(@mark, '') AS mark")).toEqual([{ mark: '7' }]);
      await runner.release();
    });

    test('that outlives its transaction does not autocommit', async () => {
      const runner = (await open()).source.createQueryRunner();
      await withTransaction(() => runner.manager.save(Item, { id: 1 }));
      expect(await codeOf(runner.manager.insert(Item, { id: 2 }))).toBe('TX_CLOSED');
      expect(await mysql.ids()).toEqual([1]);
    });

    test('that is never released is reported with the code that connected it', async () => {
      const { source } = await open({}, { slowMs: 200 });
      await (async function forgetToRelease() {
        await source.createQueryRunner().connect();
      })();
      await eventually(() => mysql.eventsOf('slow').map(({ holder }) => holder.callSite)).toContainEqual(
        expect.stringMatching(/forgetToRelease.*typeorm\.test\.ts/),
      );
    });
  });

  describe('the data source', () => {
    test('synchronizes its schema, and leaves the database open when destroyed', async () => {
      const Note = new EntitySchema({
        name: 'note',
        columns: { id: { type: 'bigint', primary: true, generated: true }, body: { type: 'json' } },
      });
      await mysql.rows('DROP TABLE IF EXISTS note');
      const db = mysql.open();
      const source = await dataSource(db, { entities: [Note], synchronize: true, database: mysql.schema.name });
      const { id } = await withTransaction(() => source.manager.save(Note, { body: { a: 1 } }));
      expect(await source.manager.findOneBy(Note, { id })).toEqual({ id: '1', body: { a: 1 } });
      await source.manager.update(Note, id, { body: 'hello' });
      // TypeORM 0.3.0 cannot read it on its own pool either.
      const own = await dataSource(undefined, {
        entities: [Note],
        url: mysql.schema.url,
        extra: { allowPublicKeyRetrieval: true },
      });
      const read = ({ manager }) => manager.find(Note).catch(String);
      expect(await read(source)).toEqual(await read(own));
      await source.destroy();
      expect((await db.query('SELECT COUNT(*) AS count FROM note'))[0]).toEqual([{ count: 1 }]);
    });

    test.each(['', 'NO_BACKSLASH_ESCAPES'])(
      'writes objects as text and lists as lists, with sql_mode %j',
      async (mode) => {
        const { source } = await open({ timezone: '+02:00' }, { sessionVariables: { sql_mode: mode } });
        const text = "a'\\";
        const object = { toString: () => text };
        const values = [object, [new Date(0), object], ['id', 'n']];
        await mysql.rows('INSERT INTO items (id) VALUES (1)');
        expect(await source.query("SELECT ? AS one, CONCAT_WS('|', ?) AS two, ?? FROM items", values)).toEqual([
          { one: text, two: `1970-01-01 02:00:00.000|${text}`, id: 1, n: 0 },
        ]);
        const expanded = source.query('UPDATE items SET ? WHERE id = 1', [{ n: 5 }]);
        expect(await codeOf(expanded)).toBe('ER_PARSE_ERROR');
      },
    );

    test('takes named placeholders', async () => {
      const { source } = await open({ timezone: 'Z', extra: { namedPlaceholders: true } });
      expect(await source.query('SELECT :a AS a, :b AS b', { a: 'x', b: new Date(0) })).toEqual([
        { a: 'x', b: '1970-01-01 00:00:00.000' },
      ]);
    });

    test("may repeat the database's connection options", async () => {
      const { items } = await open({ url: mysql.schema.url, poolSize: 10, multipleStatements: false });
      expect(await items.count()).toBe(0);
    });

    test.each([
      [{ database: 'other' }, /"database" cannot be honoured.*createDatabase\(\), in url or connection/],
      [{ password: 'secret' }, /^(?!.*secret).*"password" cannot be honoured/],
      [{ charset: 'latin1' }, /"charset" cannot be honoured/],
      [{ ssl: {} }, /"ssl" cannot be honoured/],
      [{ extra: { connectionLimit: 3 } }, /as poolSize/],
      [{ acquireTimeout: 100 }, /as acquireTimeoutMs/],
      [{ multipleStatements: true }, /one by one/],
      [{ timezone: 'Europe/Paris' }, /an offset such as/],
      [{ replication: { master: {}, slaves: [] } }, /a data source for the replicas/],
    ])('fails to start with %j', async (options, message) => {
      const error = await failure(open(options));
      expect(error.code).toBe('INVALID_CONFIG');
      expect(error.message).toMatch(message);
    });
  });

  test('a pessimistic lock needs no option inside withTransaction, and is refused outside', async () => {
    const { items } = await open();
    await items.insert({ id: 1 });
    const locks = [
      () => items.findOne({ where: { id: 1 }, lock: { mode: 'pessimistic_write' } }),
      () => items.createQueryBuilder().setLock('pessimistic_write').getMany(),
    ];
    for (const lock of locks) {
      expect(await withTransaction(() => lock().then(mysql.locked))).toBe(true);
      expect((await failure(lock())).message).toMatch(/open transaction is required/);
    }
  });

  test('subscribers hear of a commit only once the work has committed', async () => {
    const { source, items } = await open();
    const heard = [];
    source.subscribers.push({
      afterTransactionCommit: async ({ manager }) => heard.push(`commit ${await manager.count(Item)}`),
      afterTransactionRollback: () => heard.push('rollback'),
    });
    await failure(withTransaction(() => items.save({ id: 1 }).then(fail)));
    await eventually(() => heard).toEqual(['rollback']);
    heard.length = 0;
    await failure(
      source.transaction((manager) => manager.transaction((inner) => inner.insert(Item, { id: 2 })).then(fail)),
    );
    expect(heard.splice(0)).toEqual(['rollback', 'rollback']);
    await withTransaction(async () => {
      await items.save({ id: 3 });
      await items.insert({ id: 4 });
      expect(heard).toEqual([]);
    });
    await eventually(() => heard).toEqual(['commit 2']);
  });

  test('typeormDriver governs a data source that other code creates', async () => {
    const source = await new DataSource({
      type: 'mysql',
      driver: entry.typeormDriver(mysql.open()),
      entities: [Item],
    }).initialize();
    const write = (manager) => manager.save(Item, { id: 1 }).then(() => source.manager.save(Item, { id: 2 }));
    await withTransaction(() => failure(source.transaction((manager) => write(manager).then(fail))));
    expect(await mysql.ids()).toEqual([]);
  });
});

test('typeorm-transactional is refused at start-up, with the migration step', () => {
  initializeTransactionalContext();
  expect(() => addTransactionalDataSource(createDataSource(mysql.open()))).toThrow(/import Transactional from txbound/);
});
