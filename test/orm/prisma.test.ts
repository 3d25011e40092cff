import { PrismaClient } from '@prisma/client';
import { withTransaction } from 'txbound';
import { createPrisma } from 'txbound/prisma';
import { expect, test } from 'vitest';
import { failure, useDatabase } from '../support/database.js';
import { prismaLibrary } from './libraries/prisma.js';

const mysql = useDatabase();
const fail = () => Promise.reject(new Error('boom'));
const open = async (options) => (await prismaLibrary.bind(mysql.open(options))).library;

const moment = new Date('2024-03-31T01:30:45.678Z');
/** Column type, and a value to write. */
const COLUMNS = {
  big: ['BIGINT', -9007199254740993n],
  unsigned: ['BIGINT UNSIGNED', 9007199254740993n],
  count: ['INT UNSIGNED', 4294967295],
  money: ['DECIMAL(30, 10)', '12345678901234567890.0123456789'],
  ratio: ['DOUBLE', 0.1],
  single: ['FLOAT', 0.5],
  day: ['DATE', moment],
  clock: ['TIME(3)', moment],
  local: ['DATETIME(3)', moment],
  stamp: ['TIMESTAMP(6) NULL', moment],
  year: ['YEAR', 2024],
  document: ['JSON', { a: [1, null, 'é'] }],
  flag: ['BIT(1)', true],
  truth: ['BOOLEAN', false],
  bytes: ['VARBINARY(8)', new Uint8Array([0, 255, 39, 92])],
  words: ['TEXT', "O'Brien \\ 张三 🙂 ?"],
  size: ["ENUM('small', 'large')", 'large'],
};

test('writes, adds to and reads each type as on its own pool', async () => {
  const columns = Object.entries(COLUMNS);
  const definitions = columns.map(([name, [type]]) => `\`${name}\` ${type}`);
  await mysql.rows(`CREATE TABLE prisma_kinds (id INT PRIMARY KEY AUTO_INCREMENT, ${definitions})`);
  const data = Object.fromEntries(columns.map(([name, [, value]]) => [name, value]));
  const exercise = async (prisma) => {
    await mysql.rows('TRUNCATE prisma_kinds');
    const created = [await prisma.kind.create({ data }), await prisma.kind.create({ data: {} })];
    const more = { big: { increment: 2 }, unsigned: { increment: 2n }, money: { increment: '0.0000000001' } };
    const updated = await prisma.kind.update({ where: { id: 1 }, data: more });
    const raw = await prisma.$queryRaw`SELECT * FROM prisma_kinds ORDER BY id LIMIT ${2}`;
    return { created, updated, raw, totals: await prisma.kind.aggregate({ _sum: { money: true }, _count: true }) };
  };
  const expected = await exercise((await prismaLibrary.native(mysql.schema.url)).library);
  expect(expected.created[0].words).toBe(data.words);
  expect(await exercise(await open())).toStrictEqual(expected);
});

test('$transaction([...]) keeps its own fate, whoever else asks in the same tick', async () => {
  const prisma = await open();
  const batch = (...ids) => prisma.$transaction(ids.map((id) => prisma.item.create({ data: { id } })));
  await Promise.allSettled([
    withTransaction(() => batch(1, 2).then(fail)),
    batch(3, 4),
    withTransaction(() => failure(batch(5, 5)).then(() => batch(6))),
    batch(7, 7),
  ]);
  expect(await mysql.ids()).toEqual([3, 4, 6]);
});

test('reads that Prisma would batch stay in their own transactions', async () => {
  const prisma = await open();
  const finds = [];
  let findAll;
  const together = new Promise((resolve) => (findAll = resolve));
  const one = (id) =>
    withTransaction(async () => {
      await prisma.item.create({ data: { id } });
      if (finds.push(id) === 2) findAll();
      await together;
      return prisma.item.findUnique({ where: { id } });
    });
  expect(await Promise.all([one(1), one(2)])).toEqual([
    { id: 1, n: 0 },
    { id: 2, n: 0 },
  ]);
});

test('a client with extensions is governed too', async () => {
  const prisma = (await open()).$extends({ query: { $allOperations: ({ query, args }) => query(args) } });
  const write = (tx) => tx.item.create({ data: { id: 1 } }).then(() => prisma.item.create({ data: { id: 2 } }));
  await withTransaction(() => failure(prisma.$transaction((tx) => write(tx).then(fail))));
  expect(await mysql.ids()).toEqual([]);
});

test.each([
  ['a raw query', (prisma) => prisma.$executeRaw`INSERT INTO items (id) VALUES (1)`],
  ['a model query', (prisma) => prisma.item.createMany({ data: { id: 1 } })],
])('retries see a lock timeout in %s', async (_, insert) => {
  const prisma = await open({ sessionVariables: { innodb_lock_wait_timeout: 1 } });
  const rival = await mysql.connect();
  await rival.query('BEGIN');
  await rival.query('INSERT INTO items (id) VALUES (1)');
  let attempts = 0;
  const work = async () => {
    if (attempts++ > 0) await rival.query('ROLLBACK');
    await insert(prisma);
  };
  await withTransaction(work, { retries: 1 });
  expect([attempts, await mysql.ids()]).toEqual([2, [1]]);
});

test('refuses an adapter of its own, and what is no class', () => {
  expect(() => createPrisma(mysql.open(), PrismaClient, { adapter: {} })).toThrow('replaced by the database');
  expect(() => createPrisma(mysql.open(), {})).toThrow('expected the generated PrismaClient class');
});
