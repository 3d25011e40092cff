import assert from 'node:assert/strict';
import { copyFileSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { bin, copyProject, installProject, ROOT, run, scratch } from './project.js';
import { tarball } from './tarball.js';

const ONE_INSTANCE = `import('txbound').then((esm) => assert.equal(esm.withTransaction, require('txbound').withTransaction))`;

/** Compiles the plain project as ESM and as CommonJS, and runs both and the command. */
async function exercise(project, committed) {
  copyFileSync(join(project, 'main.mts'), join(project, 'main.cts'));
  await run(project, bin(ROOT, 'tsc'), '--strict', '--module', 'nodenext', '--types', 'node', 'main.mts', 'main.cts');
  for (const main of ['main.mjs', 'main.cjs']) {
    await run(project, process.execPath, main);
    assert.deepEqual(await committed(), [1]);
  }
  await run(project, process.execPath, '-e', ONE_INSTANCE);
  await run(project, bin(project, 'txbound'), '--version');
}

/** Gets a package manager through npm. The function that it returns runs it with npm's registry. */
async function packageManager(name, version) {
  const home = mkdtempSync(join(scratch, `${name}-`));
  await run(home, 'npm', 'install', '--prefix', home, `${name}@${version}`);
  const registry = (await run(home, 'npm', 'config', 'get', 'registry')).stdout.trim();
  return (project, ...args) => run(project, bin(home, name), ...args, '--registry', registry);
}

export async function npm(committed) {
  await exercise(await installProject('plain', tarball), committed);
}

/** This route sees only commits. */
export async function git(committed) {
  const project = copyProject('plain');
  await run(project, 'npm', 'install', `git+${pathToFileURL(ROOT)}`);
  await exercise(project, committed);
}

export async function pnpm(committed) {
  const project = copyProject('plain');
  const manager = await packageManager('pnpm', '12');
  await manager(project, 'add', tarball, '--store-dir', join(scratch, 'pnpm-store'));
  await exercise(project, committed);
}

/** Yarn installs no peer by itself. */
export async function yarn(committed) {
  const project = copyProject('plain');
  const manager = await packageManager('yarn', '1');
  await manager(project, 'add', tarball, '@opentelemetry/api', '--cache-folder', join(scratch, 'yarn-cache'));
  await exercise(project, committed);
}

export async function nest10(committed) {
  await run(await installProject('nest10', tarball), process.execPath, 'main.mjs');
  assert.deepEqual(await committed(), [1]);
}
