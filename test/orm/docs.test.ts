import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';

const mysql = useDatabase();
const page = readFileSync(new URL('../../docs/query-builders.md', import.meta.url), 'utf8');

/** Runs the first snippet under `heading` as a program, followed by `epilogue`. */
function runSnippet(heading, epilogue) {
  const [, snippet] = /```ts\n(.*?)```/s.exec(page.slice(page.indexOf(`\n## ${heading}\n`)));
  const compilerOptions = { module: 'esnext', target: 'es2023', experimentalDecorators: true };
  const { outputText } = ts.transpileModule(snippet + epilogue, { compilerOptions });
  return promisify(execFile)(process.execPath, ['--input-type=module', '--eval', outputText], {
    cwd: import.meta.dirname,
    env: { ...process.env, DATABASE_URL: mysql.schema.url },
  });
}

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
