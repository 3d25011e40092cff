import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const ROOT = join(import.meta.dirname, '../..');

/**
 * Loads `entry` of one of the packages with `library` resolving to `alias`, another version in `modules`. An adapter
 * takes whichever version lies above it, as in a user's project, so a copy of it goes beneath that one.
 */
export function besideVersion(adapter, library, alias, entry = 'index.js', modules = join(ROOT, 'node_modules')) {
  const project = mkdtempSync(join(modules, '.project-'));
  try {
    cpSync(join(ROOT, 'packages', adapter, 'dist'), join(project, 'dist'), { recursive: true });
    mkdirSync(join(project, 'node_modules'));
    symlinkSync(join(modules, alias), join(project, 'node_modules', library));
    return createRequire(join(project, 'index.js'))(`./dist/${entry}`);
  } finally {
    rmSync(project, { recursive: true });
  }
}
