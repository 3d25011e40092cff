import assert from 'node:assert/strict';
import { bin, installProject, run } from './project.js';
import { tarball } from './tarball.js';

/** Jest's arguments, and the rows that each run commits. Node's own HTTP server fails the leak check, so realms skips it. */
const RUNS = [
  { args: ['--detectOpenHandles'], ids: [1, 2, 3] },
  { args: ['--maxWorkers=2'], ids: [1, 2, 3] },
  { args: ['--detectLeaks', 'reset-modules', 'fake-timers'], ids: [1, 2] },
];

export async function jest(committed) {
  const project = await installProject('jest', tarball);
  for (const { args, ids } of RUNS) {
    const { stdout, stderr } = await run(project, bin(project, 'jest'), ...args);
    assert.doesNotMatch(stdout + stderr, /open handle|did not exit|failed to exit|torn down/);
    assert.deepEqual(await committed(), ids);
  }
}
