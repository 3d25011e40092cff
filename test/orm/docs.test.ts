import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { runSnippet } from '../support/snippets.js';

const mysql = useDatabase();
const run = (page, heading, epilogue) => runSnippet(page, heading, epilogue, mysql.schema.url);
const libraryPages = readdirSync(new URL('../../docs/libraries', import.meta.url)).map((name) => `libraries/${name}`);

test.each([...libraryPages, 'data-layers.md', 'from-mysql2.md'])(
  'the first sample of %s adds both rows or neither',
  async (page) => {
    const epilogue = `await addPair(1, 2); await addPair(3, 2 ** 40).catch(() => console.log('failed'));`;
    expect((await run(page, undefined, epilogue)).stdout).toBe('failed\n');
    expect(await mysql.ids()).toEqual([1, 2]);
  },
);

test.each([
  ['libraries/typeorm.md', 'Under Nest', "(await import('typeorm')).DataSource", 'query'],
  ['libraries/sequelize.md', 'Under Nest', "(await import('sequelize-typescript')).Sequelize", 'query'],
  ['nest.md', 'Query builders and ORMs', 'PrismaClient', '$executeRawUnsafe'],
])('the Nest module of %s provides a library that joins withTransaction', async (page, heading, token, method) => {
  await run(
    page,
    heading,
    `const { NestFactory } = await import('@nestjs/core');
    const { withTransaction } = await import('txbound');
    const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
    const library = app.get(${token});
    const insert = (id) => library.${method}('INSERT INTO items (id) VALUES (' + id + ')');
    await withTransaction(() => insert(1));
    await withTransaction(() => insert(2).then(() => insert(1))).catch(() => {});
    await app.close();`,
  );
  expect(await mysql.ids()).toEqual([1]);
});

test('the sample for migrations runs them', async () => {
  await run('data-layers.md', 'Migrations', 'await runMigrations();');
  expect(await mysql.rows('SELECT id FROM migrated')).toEqual([{ id: 1 }]);
});
