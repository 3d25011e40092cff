import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { runSnippet as runFrom } from '../support/snippets.js';

const mysql = useDatabase();
const runSnippet = (heading, epilogue) => runFrom('query-builders.md', heading, epilogue, mysql.schema.url);

test.each(['Kysely', 'Drizzle', 'Knex', 'TypeORM'])('the snippet for %s adds both rows or neither', async (heading) => {
  const { stdout } = await runSnippet(
    heading,
    `await addPair(1, 2); await addPair(3, 2 ** 40).catch(() => console.log('failed'));`,
  );
  expect(stdout).toBe('failed\n');
  expect(await mysql.ids()).toEqual([1, 2]);
});

test('the snippet for migrations runs them', async () => {
  await runSnippet('Migrations', 'await runMigrations();');
  expect(await mysql.rows('SELECT id FROM migrated')).toEqual([{ id: 1 }]);
});
