import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort, { portNumbers } from 'get-port';
import { onExit } from 'signal-exit';

const START_TIMEOUT_MS = 90_000;

export interface Daemon {
  /** Ends the process without warning: its data is thrown away, or meant to go through crash recovery. */
  kill(): Promise<void>;
}

/**
 * A loopback TCP port for a server that cannot pick its own. It lies below the range from which the kernel hands out
 * ports, so no other socket is given it while the server starts or restarts.
 */
export function freePort(): Promise<number> {
  return getPort({ host: '127.0.0.1', port: portNumbers(randomInt(20_000, 32_000), 32_767) });
}

/** Starts a server that dies with this process, and waits until `ready` stops rejecting. */
export async function startDaemon(
  program: string,
  args: string[],
  ready: () => Promise<unknown>,
  env: NodeJS.ProcessEnv = {},
): Promise<Daemon> {
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'], env: { ...process.env, ...env } });
  await once(child, 'spawn');
  const closed = once(child, 'close');
  const forget = onExit(() => void child.kill('SIGKILL'));
  let log = '';
  child.stderr.on('data', (chunk: Buffer) => (log = (log + chunk.toString()).slice(-4000)));

  const kill = async (): Promise<void> => {
    child.kill('SIGKILL');
    await closed;
    forget();
  };

  const deadline = Date.now() + START_TIMEOUT_MS;
  for (;;) {
    try {
      await ready();
      return { kill };
    } catch (cause) {
      if (child.exitCode !== null || Date.now() > deadline) {
        await kill();
        throw new Error(`${program} did not start:\n${log}`, { cause });
      }
      await sleep(100);
    }
  }
}

/** A temporary folder that is removed by `remove`, or when this process ends. */
export function scratchFolder(): { path: string; remove(): void } {
  const path = mkdtempSync(join(tmpdir(), 'txbound-'));
  const remove = (): void => {
    forget();
    rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  };
  const forget = onExit(remove, { alwaysLast: true });
  return { path, remove };
}
