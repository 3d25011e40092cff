import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';

export const ROOT = resolve(import.meta.dirname, '../..');
export const scratch = mkdtempSync(join(tmpdir(), 'txbound-'));

Object.assign(process.env, {
  DO_NOT_TRACK: '1',
  NEXT_TELEMETRY_DISABLED: '1',
  TURBO_TELEMETRY_DISABLED: '1',
  YARN_DISABLE_SELF_UPDATE_CHECK: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
});

/** A program that is installed in `folder`. */
export const bin = (folder, name) => join(folder, 'node_modules/.bin', name);

/** Resolves with the program's `stdout` and `stderr`. The error of a failure has them too. */
export const run = (cwd, program, ...args) => promisify(execFile)(program, args, { cwd, timeout: 300_000 });

/** A fresh copy of one of `projects/`, where nothing of this repository can be resolved. */
export function copyProject(name) {
  const folder = mkdtempSync(join(scratch, `${name}-`));
  cpSync(join(import.meta.dirname, 'projects', name), folder, { recursive: true });
  return folder;
}

/** `copyProject`, with its own dependencies and `packages` installed by npm. */
export async function installProject(name, ...packages) {
  const folder = copyProject(name);
  await run(folder, 'npm', 'install', '--ignore-scripts', ...packages);
  return folder;
}
