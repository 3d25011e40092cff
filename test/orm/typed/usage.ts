import { drizzle } from 'drizzle-orm/mysql2';
import knex from 'knex';
import { Kysely, MysqlDialect } from 'kysely';
import type { Database } from 'txbound';
import { knexConfig, mysql2Pool, typeormDriver } from 'txbound/orm';
import { DataSource } from 'typeorm';

declare const db: Database;

new Kysely<object>({ dialect: new MysqlDialect({ pool: mysql2Pool(db) }) });
drizzle(mysql2Pool(db));
drizzle({ client: mysql2Pool(db) });
drizzle({ client: mysql2Pool(db).promise(), schema: {}, mode: 'default' });
knex({ client: 'mysql2', connectionPool: mysql2Pool(db) });
knex(knexConfig(db));
knex(knexConfig(db, { migrations: { directory: 'migrations', loadExtensions: ['.js'] } }));
knex(knexConfig(db, { wrapIdentifier: (name, quote) => quote(name.toLowerCase()) }));
knex(knexConfig(db, { log: { warn: (message) => console.warn(message) } }));
new DataSource({ type: 'mysql', driver: typeormDriver(db) });

// @ts-expect-error -- shows that the types were found, and are not `any`
mysql2Pool(db).nothing();
// @ts-expect-error -- likewise
typeormDriver({});
