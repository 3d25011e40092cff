import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PACKAGES = ['common', 'core', 'testing', 'platform-express', 'platform-fastify'];
const COMPANIONS = ['swagger', 'schedule', 'axios', 'microservices'];

/** Every export of Nest and of the adapter, as the folder `from` resolves them. */
function load(from, adapter) {
  const require = createRequire(join(from, 'index.js'));
  const modules = [...PACKAGES, ...COMPANIONS].map((name) => require(`@nestjs/${name}`));
  return Object.assign({ version: require('@nestjs/core/package.json').version }, ...modules, require(adapter));
}

/**
 * An older Nest is installed apart, because npm would hoist it over Nest 12. The adapter takes whichever Nest lies above it,
 * as in a user's project, so a copy of it goes there too.
 */
function loadOlder(major) {
  const project = join(ROOT, `test/nest/v${major}`);
  execFileSync(process.execPath, [join(ROOT, 'scripts/install.mjs')], { cwd: project });
  const packages = join(project, '.cache', String(process.pid));
  mkdirSync(packages, { recursive: true });
  try {
    cpSync(join(ROOT, 'packages/nest-adapter/dist'), join(packages, 'nest-adapter/dist'), { recursive: true });
    for (const name of ['core', 'express-adapter']) symlinkSync(join(ROOT, 'packages', name), join(packages, name));
    return load(project, join(packages, 'nest-adapter/dist/index.js'));
  } finally {
    rmSync(packages, { recursive: true });
  }
}

export const VERSIONS = [
  [10, loadOlder(10)],
  [11, loadOlder(11)],
  [12, load(join(ROOT, 'test'), 'txbound/nest')],
];
