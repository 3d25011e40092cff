import { pause } from '../clock.js';
import { chainOf, errorType, hasCode } from '../errors.js';

/** A deadlock, a lock timeout, MariaDB's snapshot conflict and a cluster's certification conflict. */
const LOCK_CONFLICT = /^ER_(?:LOCK_DEADLOCK|LOCK_WAIT_TIMEOUT|CHECKREAD|TRANSACTION_ROLLBACK_DURING_COMMIT)$/;
/** The same four by number, which is all that Prisma keeps, and Prisma's own code for the first. */
const PRISMA_CONFLICT = /^(?:1213|1205|1020|3101|P2034)$/;
const FIRST_BACKOFF_MS = 10;
const LONGEST_BACKOFF_MS = 200;

/** Reruns `run` after a lock conflict, with jittered back-off so that the same two do not meet again. */
export async function retrying<T>(retries: number, run: (isRetry: boolean) => Promise<T>): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await run(failures > 0);
    } catch (error) {
      if (failures === retries || !isLockConflict(error)) throw error;
    }
    await pause(Math.random() * Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** failures));
  }
}

/** Whether a lock conflict is behind `error`, and nothing may have committed. */
export function isLockConflict(error: unknown): boolean {
  const chain = chainOf(error);
  return chain.some(namesConflict) && !chain.some((link) => hasCode(link, 'COMMIT_UNKNOWN'));
}

function namesConflict(error: Error): boolean {
  const { originalCode = errorType(error) } = Object(error.cause) as { originalCode?: string };
  return LOCK_CONFLICT.test(errorType(error)) || PRISMA_CONFLICT.test(originalCode);
}
