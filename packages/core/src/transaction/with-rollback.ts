import { CallSite } from '../call-site.js';
import { attempt, currentFrame, freshFrame, runIn } from '../context.js';
import { requireFunction } from '../options.js';
import { within } from '../waiting.js';
import { refuseLazy } from './lazy-result.js';
import { Transaction } from './transaction.js';

const HOOK_GRACE_MS = 2000;

/**
 * For tests: runs `fn` and then rolls back everything that it wrote. The code under test does not see the enclosing
 * transaction. Its own transactions become savepoints, with their hooks, guard and age limits as in production.
 */
export async function withRollback<T>(fn: () => T | PromiseLike<T>): Promise<T> {
  requireFunction(fn, 'withRollback');
  const plan = { name: 'withRollback', options: { maxAgeMs: Infinity }, callSite: new CallSite(withRollback) };
  const { request } = currentFrame();
  const sandbox = new Transaction(plan, freshFrame(request, undefined), performance.now());
  sandbox.isSandbox = true;
  const finished = new Error('The test that withRollback() ran has finished.');
  let result!: T;
  try {
    await sandbox.run(async () => {
      result = await runIn(freshFrame(request, sandbox.root), () => attempt(() => fn(), undefined));
      refuseLazy(result, plan.name);
      await within(HOOK_GRACE_MS, sandbox.hooks.innerSettled(), () => undefined);
      throw finished;
    });
  } catch (error) {
    if (error !== finished) throw error;
  }
  return result;
}
