import { backgroundFrame, runIn, type Frame, type SavedContext } from '../context/frame.js';
import type { TxboundEvent } from '../observe/events.js';
import { lazyObjection, subscribed } from './lazy-result.js';
import type { TransactionLease } from './lease.js';

export interface Hook {
  readonly kind: 'afterCommit' | 'afterRollback';
  readonly fn: () => unknown;
  scope: { readonly undone: boolean };
  /** Keeps the hook in the trace and the logging context of the code that registered it. */
  readonly context: SavedContext;
}

interface HookOwner {
  readonly plan: { readonly name: string };
  readonly frame: Frame;
  readonly hooks: Hook[];
  readonly lease: TransactionLease | undefined;
  report(event: TxboundEvent): void;
}

/** Starts the due hooks in order. None waits for another, and nobody but `close()` waits for any. */
export function startHooks(transaction: HookOwner, committed: boolean): void {
  for (const hook of transaction.hooks) {
    if ((committed && !hook.scope.undone) !== (hook.kind === 'afterCommit')) continue;
    const finished = runHook(transaction, hook);
    transaction.lease?.home.waitFor(finished);
    transaction.frame.source?.hookStarted?.(finished);
  }
  transaction.hooks.length = 0;
}

async function runHook(transaction: HookOwner, { kind, fn, context }: Hook): Promise<void> {
  const { frame, plan } = transaction;
  try {
    const outside = backgroundFrame(frame, frame.source?.outside(frame), true);
    const result = await context.runInAsyncScope(() => runIn(outside, async () => subscribed(await fn())));
    const objection = lazyObjection(result, kind);
    if (objection) throw objection;
  } catch (error) {
    const message = `${transaction}: an ${kind} hook failed.`;
    transaction.report({ type: 'hook-failed', transaction: plan.name, error, message });
  }
}
