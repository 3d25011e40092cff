import { hasCode } from '../errors.js';
import { pause } from '../waiting.js';

const LOCK_CONFLICTS: readonly unknown[] = ['ER_LOCK_DEADLOCK', 'ER_LOCK_WAIT_TIMEOUT'];
const FIRST_BACKOFF_MS = 10;
const LONGEST_BACKOFF_MS = 200;
const DEEPEST_CAUSE = 8;

/** Reruns `run` after a lock conflict, with jittered back-off so that the same two do not meet again. */
export async function retrying<T>(retries: number, run: () => Promise<T>): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await run();
    } catch (error) {
      if (failures === retries || !isLockConflict(error)) throw error;
    }
    await pause(Math.random() * Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** failures));
  }
}

/** Looks through `cause`, since query builders and applications wrap the driver's error. */
export function isLockConflict(error: unknown, depth = DEEPEST_CAUSE): boolean {
  if (depth === 0 || !(error instanceof Error) || hasCode(error, 'COMMIT_UNKNOWN')) return false;
  return ('code' in error && LOCK_CONFLICTS.includes(error.code)) || isLockConflict(error.cause, depth - 1);
}
