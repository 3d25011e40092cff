import { execFile } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';

const CACHE = resolve(__dirname, '../../../.cache/conda');

/**
 * The path of a program from a conda-forge package such as `mysql-server=8.4`, installed on first use.
 * Undefined where it is not cached and the machine has no micromamba, mamba or conda.
 */
export async function condaProgram(spec: string, program: string): Promise<string | undefined> {
  const prefix = join(CACHE, spec.replace('=', '-'));
  const installed = join(prefix, '.installed');
  if (!existsSync(installed)) {
    const installer = ['micromamba', 'mamba', 'conda'].find((name) => which.sync(name, { nothrow: true }));
    if (!installer) return undefined;
    console.error(`Installing ${spec} from conda-forge with ${installer}...`);
    await promisify(execFile)(installer, [
      'create',
      '-qy',
      '-p',
      prefix,
      '--override-channels',
      '-c',
      'conda-forge',
      spec,
    ]);
    writeFileSync(installed, '');
  }
  return join(prefix, 'bin', program);
}
