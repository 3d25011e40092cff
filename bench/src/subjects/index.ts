import type { Client, Open } from '../subject.js';

/** A query builder's queries inside `withTransaction`, in place of its own transaction. */
async function joined({ plain }: Client): Promise<Client> {
  const { withTransaction } = await import('txbound');
  return { plain, transaction: (work) => withTransaction(() => work(plain)) };
}

/** Each subject loads its library on demand, so that no process holds another's hooks or patches. */
export const SUBJECTS = {
  txbound: async (url) => (await import('./txbound.js')).open(url, 'query'),
  'txbound execute': async (url) => (await import('./txbound.js')).open(url, 'execute'),
  mysql2: async (url) => (await import('./mysql2.js')).open(url, 'query'),
  'mysql2 execute': async (url) => (await import('./mysql2.js')).open(url, 'execute'),
  Kysely: async (url) => (await import('./kysely.js')).open(url, 'own'),
  Drizzle: async (url) => (await import('./drizzle.js')).open(url, 'own'),
  Knex: async (url) => (await import('./knex.js')).open(url, 'own'),
  TypeORM: async (url) => (await import('./typeorm.js')).open(url, 'own'),
  Sequelize: async (url) => (await import('./sequelize.js')).open(url),
  'typeorm-transactional': async (url) => (await import('./typeorm-transactional.js')).open(url),
  'nestjs-cls': async (url) => (await import('./nestjs-cls.js')).open(url),

  'Kysely on txbound': async (url) => (await import('./kysely.js')).open(url, 'txbound'),
  'Drizzle on txbound': async (url) => (await import('./drizzle.js')).open(url, 'txbound'),
  'Knex on txbound': async (url) => (await import('./knex.js')).open(url, 'txbound'),
  'TypeORM on txbound': async (url) => (await import('./typeorm.js')).open(url, 'txbound'),
  'Kysely in txbound': async (url) => joined(await (await import('./kysely.js')).open(url, 'txbound')),
  'Drizzle in txbound': async (url) => joined(await (await import('./drizzle.js')).open(url, 'txbound')),
  'Knex in txbound': async (url) => joined(await (await import('./knex.js')).open(url, 'txbound')),
  'TypeORM in txbound': async (url) => joined(await (await import('./typeorm.js')).open(url, 'txbound')),
  Express: async (url) => (await import('./express.js')).byHand(url),
  'Express on txbound': async (url) => (await import('./express.js')).onTxbound(url),
  Nest: async (url) => (await import('./nest.js')).byHand(url),
  'Nest on txbound': async (url) => (await import('./nest.js')).onTxbound(url),
  'txbound traced': async (url) => (await import('./traced.js')).open(url, 'txbound'),
  'mysql2 traced': async (url) => (await import('./traced.js')).open(url, 'mysql2'),
} satisfies Record<string, Open>;

export type SubjectName = keyof typeof SUBJECTS;
