import { createRequire } from 'node:module';
import { join } from 'node:path';
import { besideVersion } from '../../support/beside-version.js';
import { drizzleLibrary } from './drizzle.js';
import { knexLibrary } from './knex.js';
import { kyselyLibrary } from './kysely.js';
import { mikroOrmLibrary } from './mikro-orm.js';
import { mysql2Library } from './mysql2.js';
import { prismaLibrary } from './prisma.js';
import { sequelizeLibrary } from './sequelize.js';
import { typeormLibrary } from './typeorm.js';

/*
 * Each library behind one small interface, on txbound (`bind`) and on its own pool (`native`):
 *   insert(id), bump(id)           lazy where the library's builders are
 *   ids(), raw(sql, values)        rows
 *   transaction(fn, options)       the library's own; nests when called on what `fn` received
 *   begin()                        one that is driven by hand, with commit() and rollback()
 *   stream()                       an async iterable of the rows of `items`
 *   migrate()                      creates `migrated` with one row, through the library's migration runner
 * `lacks` names those that the library itself does not have.
 */

const require = createRequire(import.meta.url);
const OLDER = join(import.meta.dirname, '../older');

const current = (name) => ({ module: require(name), entry: require(`txbound/${name}`) });

function older(name, version) {
  const [alias, modules] = [`${name}-${version}`, join(OLDER, 'node_modules')];
  const entry = besideVersion('orm-adapter', name, alias, `${name}/index.js`, modules);
  return { module: createRequire(join(OLDER, 'index.js'))(alias), entry, version };
}

const versions = (name, describe, ...olderOnes) =>
  [current(name), ...olderOnes.map((version) => older(name, version))].map((loaded) => {
    const library = describe(loaded.module, loaded.entry);
    return { lacks: [], ...library, ...loaded, label: `${library.name} ${loaded.version ?? ''}`.trim() };
  });

export const kyselys = versions('kysely', kyselyLibrary, '0.28');
export const knexes = versions('knex', knexLibrary, '2.5');
export const typeorms = versions('typeorm', typeormLibrary, '0.3.0', '0.3.31');
export const sequelizes = versions('sequelize', sequelizeLibrary, '6.3');
const others = [drizzleLibrary, mikroOrmLibrary, prismaLibrary, mysql2Library];

export const libraries = [
  ...[kyselys, knexes, typeorms, sequelizes].flat(),
  ...others.map((library) => ({ lacks: [], ...library, label: library.name })),
];

/** Those that have every one of `features`. */
export const having = (...features) => libraries.filter(({ lacks }) => !features.some((one) => lacks.includes(one)));
