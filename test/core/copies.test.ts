import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { runProgram } from '../support/program.js';

const t = useDatabase();
const output = async (body) => (await runProgram(body, t.schema.url)).stdout.trim();
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));

describe('one version that is evaluated twice works as one', () => {
  /** `db` is of the first evaluation, and `again` is the second. The data layers are loaded once. */
  const TWICE = `
    const db = txbound.createDatabase(options);
    const insert = (id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);
    const reload = () => forgetModules(/packages.[\\w-]+.dist/);
    reload();
    const again = require('txbound');`;

  test('in transactions, hooks, requests, guards and errors', async () => {
    const printed = await output(`${TWICE}
      const pay = txbound.slowDependency('payments', () => {});
      await again.withRequest({ route: 'POST /' }, () => again.withTransaction(async () => {
        await insert(1);
        afterCommit(() => console.log('hook'));
        console.log(db.snapshot().holders[0].route);
      }));
      await again.withTransaction(() => insert(2).then(pay)).catch((error) => {
        console.log(error.code, error instanceof txbound.TxboundError, error instanceof again.TxboundError);
      });`);
    expect(printed).toBe('POST /\nhook\nSLOW_DEPENDENCY true true');
    expect(await t.ids()).toEqual([1]);
  });

  test('in an adapter that only the second has loaded', async () => {
    await output(`${TWICE}
      const kysely = require('txbound/kysely').createKysely(db);
      const write = (id) => kysely.insertInto('items').values({ id }).execute();
      await withTransaction(() => write(1));
      await withTransaction(() => write(2).then(() => Promise.reject(new Error()))).catch(() => {});`);
    expect(await t.ids()).toEqual([1]);
  });

  test("in the second's Express middleware", async () => {
    const printed = await output(`${TWICE}
      const handler = require('txbound/express').transactional(async ({ params: { status } }, res) => {
        await insert(status);
        res.sendStatus(Number(status));
      });
      const server = require('express')().get('/:status', handler).listen(0, '127.0.0.1');
      await require('node:events').once(server, 'listening');
      for (const status of [201, 422]) console.log((await fetch('http://127.0.0.1:' + server.address().port + '/' + status)).status);
      server.close();`);
    expect(printed).toBe('201\n422');
    expect(await t.ids()).toEqual([201]);
  });

  test('when the first has loaded nothing but txbound/adapter', async () => {
    const printed = await output(`
      for (const key of Object.getOwnPropertySymbols(globalThis)) if (/txbound/.test(key.description)) delete globalThis[key];
      forgetModules();
      const { currentContext } = require('txbound/adapter');
      forgetModules();
      await require('txbound').withTransaction((tx) => console.log(currentContext().scope.transaction.info === tx));`);
    expect(printed).toBe('true');
  });

  test("in the savepoints of two evaluations' pools", async () => {
    await output(`${TWICE}
      const take = () => (reload(), require('txbound/orm').mysql2Pool(db).promise().getConnection());
      await withTransaction(async () => {
        const [outer, inner] = [await take(), await take()];
        await outer.beginTransaction();
        await outer.query('INSERT INTO items (id) VALUES (1)');
        await inner.beginTransaction();
        await inner.query('SELECT 1');
        await inner.commit();
        await outer.rollback();
        await insert(2);
        for (const connection of [outer, inner]) connection.release();
      });`);
    expect(await t.ids()).toEqual([2]);
  });

  test('in a Sequelize that both have hooked', async () => {
    const printed = await output(`${TWICE}
      require('txbound/sequelize');
      reload();
      const given = require('txbound/sequelize').sequelizeOptions(db, { logging: false });
      const key = Symbol.for('txbound.driver');
      const adopt = given.dialectModule[key];
      given.dialectModule[key] = (instance) => (console.log('adopted'), adopt(instance));
      await new (require('sequelize').Sequelize)(given).query('INSERT INTO items (id) VALUES (1)');`);
    expect(printed).toBe('adopted');
    expect(await t.ids()).toEqual([1]);
  });
});

test('the version that evaluations compare is that of the package', async () => {
  const keys = await output('console.log(Object.getOwnPropertySymbols(globalThis).map(String).join())');
  expect(keys, 'Update packages/core/src/entries/first-evaluation.ts').toContain(`Symbol(txbound@${version})`);
});

test('another version of the library never autocommits inside this one, nor this one inside it', async () => {
  const other = mkdtempSync(join(tmpdir(), 'txbound-'));
  onTestFinished(() => rmSync(other, { recursive: true }));
  cpSync('packages/core/dist', join(other, 'dist'), { recursive: true });
  symlinkSync(resolve('node_modules'), join(other, 'node_modules'));
  const file = join(other, 'dist/entries/first-evaluation.js');
  writeFileSync(file, readFileSync(file, 'utf8').replace(version, '99.0.0'));

  const printed = await output(`
    const other = require(${JSON.stringify(join(other, 'dist/entries/txbound.js'))});
    for (const [outer, inner] of [[txbound, other], [other, txbound]]) {
      const db = inner.createDatabase(options);
      await outer.withTransaction(() => db.query('INSERT INTO items (id) VALUES (1)')).catch((error) => console.log(error.message));
    }`);
  expect(printed.match(/two versions of txbound/g)).toHaveLength(2);
  expect(await t.ids()).toEqual([]);
});
