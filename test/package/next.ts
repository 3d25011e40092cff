import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '@txbound/servers';
import { bin, installProject, run } from './project.js';
import { tarball } from './tarball.js';

/** A route handler and a page share one `db`, in development across a reload, and in production. */
export async function next(committed) {
  const project = await installProject('next', tarball);

  async function order(url, edition, place) {
    for (const path of ['/orders', '/']) {
      const response = await fetch(url + path, { signal: AbortSignal.timeout(120_000) });
      const expected = `${edition} edition: hook ran, SLOW_DEPENDENCY, 1 database[^<]* opened at [^<]*${place}`;
      assert.match(await response.text(), new RegExp(expected));
      assert.deepEqual(await committed(), [1]);
    }
  }

  await serving(project, 'dev', async (url) => {
    await order(url, 'first', 'lib/shop.js:');
    const file = join(project, 'lib/shop.js');
    writeFileSync(file, readFileSync(file, 'utf8').replace('first', 'second'));
    await until(async () => (await (await fetch(`${url}/orders`, { method: 'POST' })).text()) === 'second');
    await order(url, 'second', 'lib/shop.js:');
  });
  await run(project, bin(project, 'next'), 'build');
  await serving(project, 'start', (url) => order(url, 'second', '.next/server/'));
}

async function serving(project, command, use) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const args = [command, '-H', '127.0.0.1', '-p', String(port)];
  const server = spawn(bin(project, 'next'), args, { cwd: project, stdio: ['ignore', 'ignore', 'inherit'] });
  const exited = once(server, 'exit');
  try {
    await until(() => fetch(`${url}/orders`, { method: 'POST' }).catch(() => false));
    await use(url);
  } finally {
    server.kill();
    await exited;
  }
}

async function until(isReady) {
  for (const giveUpAt = Date.now() + 120_000; !(await isReady()); await sleep(200)) {
    assert.ok(Date.now() < giveUpAt, 'Next.js was not ready in time');
  }
}
