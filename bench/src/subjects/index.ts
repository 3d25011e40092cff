import type { Client, Open, Source } from '../subject.js';

const LIBRARIES = {
  Kysely: () => import('./kysely.js'),
  Drizzle: () => import('./drizzle.js'),
  Knex: () => import('./knex.js'),
  TypeORM: () => import('./typeorm.js'),
  Sequelize: () => import('./sequelize.js'),
  MikroORM: () => import('./mikro-orm.js'),
  Prisma: () => import('./prisma.js'),
  mysql2: async () => {
    const { open } = await import('./mysql2.js');
    return { open: (url: string, source: Source) => open(url, 'query', source) };
  },
} satisfies Record<string, () => Promise<{ open(url: string, source: Source): Client | Promise<Client> }>>;

type Library = keyof typeof LIBRARIES;
export const LIBRARY_NAMES = Object.keys(LIBRARIES) as Library[];

/** A library on its own pool, on txbound with its own transactions, and with `withTransaction` in their place. */
function threeWays(name: Library): [string, Open][] {
  const open = async (url: string, source: Source): Promise<Client> => (await LIBRARIES[name]()).open(url, source);
  const joined = async (url: string): Promise<Client> => {
    const [{ plain }, { withTransaction }] = await Promise.all([open(url, 'txbound'), import('txbound')]);
    return { plain, transaction: (work) => withTransaction(() => work(plain)) };
  };
  return [
    [name, (url) => open(url, 'own')],
    [`${name} on txbound`, (url) => open(url, 'txbound')],
    [`${name} in txbound`, joined],
  ];
}

/** Each subject loads its library on demand, so that no process holds another's hooks or patches. */
export const SUBJECTS = {
  ...(Object.fromEntries(LIBRARY_NAMES.flatMap(threeWays)) as Record<
    Library | `${Library} ${'on' | 'in'} txbound`,
    Open
  >),
  txbound: async (url) => (await import('./txbound.js')).open(url, 'query'),
  'txbound execute': async (url) => (await import('./txbound.js')).open(url, 'execute'),
  'mysql2 execute': async (url) => (await import('./mysql2.js')).open(url, 'execute'),
  'typeorm-transactional': async (url) => (await import('./typeorm-transactional.js')).open(url),
  'nestjs-cls': async (url) => (await import('./nestjs-cls.js')).open(url),
  Express: async (url) => (await import('./express.js')).byHand(url),
  'Express on txbound': async (url) => (await import('./express.js')).onTxbound(url),
  Fastify: async (url) => (await import('./fastify.js')).byHand(url),
  'Fastify on txbound': async (url) => (await import('./fastify.js')).onTxbound(url),
  Hono: async (url) => (await import('./hono.js')).byHand(url),
  'Hono on txbound': async (url) => (await import('./hono.js')).onTxbound(url),
  Koa: async (url) => (await import('./koa.js')).byHand(url),
  'Koa on txbound': async (url) => (await import('./koa.js')).onTxbound(url),
  Nest: async (url) => (await import('./nest.js')).byHand(url),
  'Nest on txbound': async (url) => (await import('./nest.js')).onTxbound(url),
  'txbound traced': async (url) => (await import('./traced.js')).open(url, 'txbound'),
  'mysql2 traced': async (url) => (await import('./traced.js')).open(url, 'mysql2'),
} satisfies Record<string, Open>;

export type SubjectName = keyof typeof SUBJECTS;
