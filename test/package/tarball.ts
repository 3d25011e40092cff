import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { bin, ROOT, run, scratch } from './project.js';

await run(ROOT, 'npm', 'pack', '--pack-destination', scratch);
export const tarball = join(scratch, readdirSync(scratch)[0]);

/** Its entries and their types resolve in every mode of Node and TypeScript. */
export async function manifest() {
  await run(ROOT, bin(ROOT, 'publint'), 'run', '--strict', tarball);
  await run(ROOT, bin(ROOT, 'attw'), tarball);
}
