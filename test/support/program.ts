import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { mode } from './database.js';

/**
 * Runs `body` in a process of its own, which must end by itself and with status 0. There, `forgetModules()` makes the
 * next `require` evaluate its module again.
 */
export function runProgram(body, url) {
  const program = `
    const txbound = require('txbound');
    const { withTransaction, afterCommit } = txbound;
    const options = { url: process.argv[1], mode: '${mode}' };
    const forgetModules = (pattern = /./) =>
      Object.keys(require.cache).forEach((path) => pattern.test(path) && delete require.cache[path]);
    (async () => { ${body} })();`;
  return promisify(execFile)(process.execPath, ['-e', program, url], { timeout: 20_000 });
}
