import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { bin, installProject, ROOT, run } from './project.js';
import { tarball } from './tarball.js';

const { peerDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const OLDEST_API = peerDependencies['@opentelemetry/api'].replace('^', '');

/** An SDK that is preloaded with its own copy of the API gets spans and metrics, be that copy older or newer. */
export async function tracing(committed) {
  const agent = join(await installProject('tracing'), 'agent.mjs');
  for (const version of ['1', OLDEST_API]) {
    const project = await installProject('plain', tarball, `@opentelemetry/api@${version}`);
    await run(project, bin(ROOT, 'tsc'), '--strict', '--module', 'nodenext', '--types', 'node', 'main.mts');
    const { stdout } = await run(project, process.execPath, '--import', agent, 'main.mjs');
    assert.match(stdout, /^span INSERT items, in a parent$/m);
    assert.match(stdout, /^metric txbound\.transaction\.duration$/m);
    assert.deepEqual(await committed(), [1]);
  }
}
