import { AsyncLocalStorage } from 'node:async_hooks';
import { afterCommit, afterRollback, withTransaction } from 'txbound';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, failure, useDatabase } from '../support/database.js';
import { sequelizes } from './libraries/index.js';

const mysql = useDatabase();
const fail = () => Promise.reject(new Error('boom'));

describe.each(sequelizes)('$label', ({ module: { DataTypes, Sequelize }, entry, instance }) => {
  const open = (options, db = mysql.open()) => instance(db, undefined, options);
  /** What `work` returns on Sequelize's own pool, which must be what it returns on txbound. */
  async function alike(options, work) {
    const expected = await work(instance(undefined, mysql.schema.url, options));
    await mysql.rows('DELETE FROM items');
    expect(await work(open(options))).toEqual(expected);
    return expected;
  }

  test('its afterCommit hooks run only for work that has committed', async () => {
    const sequelize = open();
    const heard = [];
    const write = (id, options = {}) =>
      sequelize.transaction(options, async (transaction) => {
        await sequelize.models.Item.create({ id }, { transaction });
        transaction.afterCommit(async () => heard.push([id, await mysql.ids()]));
      });
    await failure(withTransaction(() => write(1).then(fail)));
    await failure(sequelize.transaction((transaction) => write(2, { transaction }).then(fail)));
    await write(3);
    await withTransaction(() => write(4));
    await eventually(() => heard).toEqual([
      [3, [3]],
      [4, [3, 4]],
    ]);
  });

  test("with useCLS, queries follow the namespace's transaction, and those of hooks do not", async () => {
    const storage = new AsyncLocalStorage();
    Sequelize.useCLS({
      run: (fn) => storage.run(new Map(storage.getStore()), fn),
      bind: (fn) => fn,
      get: (key) => storage.getStore()?.get(key),
      set: (key, value) => storage.getStore()?.set(key, value),
    });
    onTestFinished(() => delete Sequelize._cls);
    const sequelize = open();
    const create = (id) => sequelize.models.Item.create({ id });
    const write = (id, ending) =>
      sequelize.transaction(async () => {
        await create(id);
        afterCommit(() => create(id + 10));
        afterRollback(() => create(id + 20));
        await ending?.();
      });
    await write(1);
    await failure(write(2, fail));
    await eventually(mysql.ids).toEqual([1, 11, 22]);
  });

  test('counts the rows that an update changed, as on its own pool', async () => {
    const counts = await alike({}, async ({ models: { Item } }) => {
      await Item.bulkCreate([{ id: 1, n: 5 }, { id: 2 }]);
      const update = () => Item.update({ n: 5 }, { where: {} });
      return [await update(), await update()];
    });
    expect(counts).toEqual([[1], [0]]);
  });

  test.each([false, true])('tells an insert from an update in upsert, with autoIncrement %s', async (autoIncrement) => {
    const created = await alike({}, async (sequelize) => {
      const id = { type: DataTypes.INTEGER, primaryKey: true, autoIncrement };
      const Tag = sequelize.define('Tag', { id, name: DataTypes.STRING }, { timestamps: false });
      await Tag.sync({ force: true });
      const upsert = async (name) => (await Tag.upsert({ id: 7, name }))[1];
      return [await upsert('a'), await upsert('a'), await upsert('b'), await Tag.findAll({ raw: true })];
    });
    expect(created).toEqual([true, false, false, [{ id: 7, name: 'b' }]]);
  });

  test('findOrCreate works, alone and inside withTransaction', async () => {
    const { Item } = open().models;
    const created = async (id) => (await Item.findOrCreate({ where: { id } }))[1];
    expect([await created(1), await created(1)]).toEqual([true, false]);
    expect(await withTransaction(() => Promise.all([1, 2, 2].map(created)))).toEqual([false, true, false]);
    expect(await mysql.ids()).toEqual([1, 2]);
  });

  test("its statements run in its time zone, and others' in the database's", async () => {
    const db = mysql.open({ poolSize: 1, sessionVariables: { time_zone: '-04:00' } });
    const sequelize = open({ timezone: '+05:30' }, db);
    const ASK = 'SELECT @@time_zone AS zone';
    const zones = async () => [(await sequelize.query(ASK))[0][0].zone, (await db.query(ASK))[0][0].zone];
    expect([await zones(), await withTransaction(zones), await zones()]).toEqual(Array(3).fill(['+05:30', '-04:00']));
  });

  test('an instance that other code constructs fails its first query with a bad option', async () => {
    const sequelize = new Sequelize(entry.sequelizeOptions(mysql.open(), { database: 'other' }));
    await expect(sequelize.authenticate()).rejects.toThrow('"database" cannot be honoured');
  });

  test.each([
    [{ pool: { max: 5 } }, 'as poolSize'],
    [{ dialect: 'postgres' }, "must be 'mysql'"],
    [{ replication: {} }, '"replication" is not supported'],
    [{ hooks: { afterConnect() {} } }, 'the hook "afterConnect" would never run'],
    [{ database: 'other' }, 'in url or connection'],
  ])('refuses %o', (options, message) => {
    expect(() => open(options)).toThrow(message);
  });
});
