import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaClient } from '@prisma/client';
import { createPrisma } from 'txbound/prisma';
import { onTestFinished } from 'vitest';
import { partsOf } from './support.js';

const LEVELS = { 'read committed': 'ReadCommitted' };

const on = (p) => ({
  library: p,
  insert: (id) => p.$executeRaw`INSERT INTO \`items\` (id) VALUES (${id})`,
  bump: (id) => p.item.updateMany({ where: { id }, data: { n: { increment: 1 } } }),
  ids: async () => (await p.item.findMany({ orderBy: { id: 'asc' } })).map(({ id }) => id),
  raw: (sql, values = []) => p.$queryRawUnsafe(sql, ...values),
  transaction: (fn, { isolation } = {}) =>
    p.$transaction(async (tx) => fn(on(tx)), { isolationLevel: LEVELS[isolation] }),
});

async function connected(client) {
  await client.$connect();
  onTestFinished(() => client.$disconnect());
  return on(client);
}

export const prismaLibrary = {
  name: 'Prisma',
  lacks: ['readOnly', 'stream', 'migrate', 'begin', 'value options', 'text queries'],
  bind: (db) => connected(createPrisma(db, PrismaClient)),
  native: (url) => connected(new PrismaClient({ adapter: new PrismaMariaDb({ ...partsOf(url), minimumIdle: 1 }) })),
};
