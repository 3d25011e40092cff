// Installs the older versions of the data layers, and generates the Prisma client, unless they are already in place.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const here = import.meta.dirname;
const root = join(here, '../..');
const run = (args, options) => execFileSync(process.execPath, args, { stdio: 'inherit', ...options });
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

run([join(root, 'scripts/install.mjs')], { cwd: join(here, 'older') });

const schema = join(here, 'schema.prisma');
if (changedAt(join(root, 'node_modules/.prisma/client/index.js')) < changedAt(schema)) {
  // Generating needs no schema engine. Naming any program as one keeps Prisma from downloading it.
  const env = { ...process.env, CHECKPOINT_DISABLE: '1', PRISMA_SCHEMA_ENGINE_BINARY: process.execPath };
  const prisma = createRequire(import.meta.url).resolve('prisma/build/index.js');
  run([prisma, 'generate', '--schema', schema, '--no-hints'], { cwd: root, env });
}
