import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { installProject, run } from './project.js';
import { tarball } from './tarball.js';

/** mysql2 needs this too. */
const REQUIRE = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";
const FORMATS = [
  { format: 'cjs', outfile: 'dist/main.cjs' },
  { format: 'esm', outfile: 'dist/main.mjs', banner: { js: REQUIRE } },
];

/** Minified bundles run with nothing installed beside them, and name the application's line. */
export async function bundles(committed) {
  const project = await installProject('bundles', tarball);
  const common = { absWorkingDir: project, entryPoints: ['shop.mjs'], platform: 'node' };
  for (const format of FORMATS) await build({ ...common, ...format, bundle: true, minify: true, sourcemap: true });
  rmSync(join(project, 'node_modules'), { recursive: true });
  for (const { outfile } of FORMATS) {
    const { stdout } = await run(project, process.execPath, '--enable-source-maps', outfile);
    assert.match(stdout, /^TX_TIMEOUT .*shop\.mjs:\d+/);
    assert.deepEqual(await committed(), [1]);
  }
}
