import assert from 'node:assert/strict';
import { bin, installProject, run } from './project.js';
import { tarball } from './tarball.js';

export async function jest(committed) {
  const project = await installProject('jest', tarball);
  for (const option of ['--detectOpenHandles', '--detectLeaks', '--maxWorkers=2']) {
    const { stdout, stderr } = await run(project, bin(project, 'jest'), option);
    assert.doesNotMatch(stdout + stderr, /open handle|did not exit|failed to exit|torn down/);
    assert.deepEqual(await committed(), [1, 2, 3]);
  }
}
