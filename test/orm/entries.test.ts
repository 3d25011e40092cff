import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

/** Each entry's packages, and a private part of them that it cannot do without. */
const ENTRIES = {
  orm: { loads: [] },
  drizzle: { loads: ['drizzle-orm'] },
  kysely: {
    loads: ['kysely'],
    lose: `delete require('kysely').Kysely.prototype.startTransaction`,
    start: 'createKysely(db)',
  },
  knex: {
    loads: ['knex'],
    lose: `delete require('knex/lib/execution/transaction').prototype._evaluateContainer`,
    start: 'createKnex(db)',
  },
  typeorm: {
    loads: ['typeorm'],
    lose: `delete require('typeorm').SelectQueryBuilder.prototype.executeEntitiesAndRawResults`,
    start: 'createDataSource(db)',
  },
  sequelize: {
    loads: ['sequelize'],
    lose: `delete require('sequelize/lib/dialects/mysql/connection-manager')._typecast`,
    start: 'createSequelize(db)',
  },
  'mikro-orm': {
    loads: ['@mikro-orm', 'kysely'],
    lose: `delete require('@mikro-orm/mysql').MySqlConnection.prototype.mapOptions`,
    start: 'createMikroOrm(db, { entities: [], discovery: { warnWhenNoEntities: false } })',
  },
  prisma: { loads: ['@prisma'], lose: '', start: 'createPrisma(db, class {})' },
};
const LIBRARIES = [...new Set(Object.values(ENTRIES).flatMap(({ loads }) => loads))];

const output = async (program) =>
  (await promisify(execFile)(process.execPath, ['-e', program], { cwd: import.meta.dirname })).stdout;

test.each(Object.entries(ENTRIES))('txbound/%s loads its own library, and no other', async (name, { loads }) => {
  const files = await output(`require('txbound/${name}'); console.log(Object.keys(require.cache).join())`);
  const others = LIBRARIES.filter((library) => !loads.includes(library));
  expect(others.filter((library) => files.includes(`/node_modules/${library}/`))).toEqual([]);
  expect(files).toContain(loads.length > 0 ? `/node_modules/${loads[0]}/` : '/orm-adapter/');
});

test.each(Object.entries(ENTRIES).filter(([, { start }]) => start))(
  'txbound/%s refuses a version whose private parts are not as expected',
  async (name, { lose, start }) => {
    const message = await output(`
      ${lose};
      const db = require('txbound').createDatabase({ url: 'mysql://app@127.0.0.1/shop' });
      (async () => require('txbound/${name}').${start})().catch((error) => console.log(error.code, error.message));`);
    expect(message).toMatch(/^INVALID_CONFIG .*this version is not as expected \(.+\).* Install /);
  },
);
