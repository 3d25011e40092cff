import { PrismaClient } from '@prisma/client';
import { sql as drizzleSql } from 'drizzle-orm';
import { int, mysqlTable } from 'drizzle-orm/mysql-core';
import { drizzle } from 'drizzle-orm/mysql2';
import knex from 'knex';
import { Kysely, MysqlDialect } from 'kysely';
import type { Pool } from 'mysql2';
import type { Pool as PromisePool } from 'mysql2/promise';
import type { Sequelize } from 'sequelize';
import type { Database } from 'txbound';
import { createDrizzle } from 'txbound/drizzle';
import { createKnex, knexConfig } from 'txbound/knex';
import { createKysely } from 'txbound/kysely';
import { createMikroOrm } from 'txbound/mikro-orm';
import { mysql2Pool } from 'txbound/orm';
import { createPrisma } from 'txbound/prisma';
import { createSequelize } from 'txbound/sequelize';
import { createDataSource, typeormDriver } from 'txbound/typeorm';
import { DataSource } from 'typeorm';

declare const db: Database;
const items = mysqlTable('items', { id: int().primaryKey() });

mysql2Pool(db) satisfies Pool;
mysql2Pool(db).promise() satisfies PromisePool;
new Kysely<object>({ dialect: new MysqlDialect({ pool: mysql2Pool(db) }) });
drizzle(mysql2Pool(db));

createKysely<{ items: { id: number } }>(db, { log: ['error'] }) satisfies Kysely<{ items: { id: number } }>;
void createDrizzle(db).execute(drizzleSql`SELECT 1`);
void (createDrizzle(db, { schema: { items }, mode: 'default' }).query.items.findMany() satisfies Promise<
  { id: number }[]
>);
void createKnex(db, { migrations: { directory: 'migrations' } }).transaction((trx) => trx('items').delete());
knex(knexConfig(db, { wrapIdentifier: (name, quote) => quote(name.toLowerCase()) }));
createDataSource(db, { entities: [], timezone: 'Z' }) satisfies DataSource;
new DataSource({ type: 'mysql', driver: typeormDriver(db) });
createSequelize(db, { logging: false }) satisfies Sequelize;
void createMikroOrm(db, { entities: [] }).then(({ em }) => em.execute('SELECT 1'));
void (createPrisma(db, PrismaClient, { log: ['warn'] }).item.findMany() satisfies Promise<{ id: number }[]>);

// @ts-expect-error -- shows that the types were found, and are not `any`
mysql2Pool(db).nothing();
// @ts-expect-error -- likewise
createKysely<{ items: object }>(db).selectFrom('nothing');
// @ts-expect-error -- likewise
createPrisma(db, PrismaClient).nothing.findMany();
// @ts-expect-error -- likewise
createPrisma(db, PrismaClient, { nothing: true });
