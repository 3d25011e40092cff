import { performance } from '../clock.js';
import { currentFrame, freshFrame, promiseIn } from '../context/frame.js';
import { CallSite } from '../observe/call-site.js';
import { requireFunction } from '../options.js';
import { lazyObjection } from '../transaction/lazy-result.js';
import { Transaction } from '../transaction/transaction.js';
import { within } from '../waiting.js';
import { Sandbox, type Stage } from './sandbox.js';

const HOOK_GRACE_MS = 2000;

/**
 * For tests: runs `fn` and then rolls back everything that it wrote. The code under test does not see the enclosing
 * transaction. Its own transactions become savepoints, with their hooks, guard and age limits as in production.
 */
export async function withRollback<T>(fn: () => T | PromiseLike<T>): Promise<T> {
  requireFunction(fn, 'withRollback');
  const callSite = new CallSite(withRollback);
  const plan = { name: 'withRollback', options: { maxAgeMs: Infinity }, slowMs: Infinity, callSite };
  const { request } = currentFrame();
  const enclosing = new Transaction(plan, freshFrame(request), performance.now());
  const stage: Stage = { enclosing: enclosing.root, hooks: [] };
  const hooksFinished = async (): Promise<void> => {
    while (stage.hooks.length > 0) await Promise.all(stage.hooks.splice(0));
  };
  const finished = new Error('The test that withRollback() ran has finished.');
  let result!: T;
  try {
    await enclosing.run(async () => {
      result = await promiseIn(freshFrame(request, new Sandbox(stage)), fn);
      await within(HOOK_GRACE_MS, hooksFinished(), () => undefined);
      throw enclosing.refusal() ?? lazyObjection(result, plan.name) ?? finished;
    });
  } catch (error) {
    if (error !== finished) throw error;
  }
  return result;
}
