import { AsyncResource } from 'node:async_hooks';
import { backgroundFrame, currentFrame, runIn } from '../context.js';
import { TxboundError } from '../errors.js';
import { requireFunction } from '../options.js';
import { within } from '../waiting.js';
import { refuseLazy, subscribed } from './lazy-result.js';
import type { Outcome } from './resource.js';
import type { Scope } from './scope.js';
import type { Transaction } from './transaction.js';

const HEAD_START_MS = 1000;

interface Hook {
  readonly kind: 'afterCommit' | 'afterRollback';
  readonly fn: () => unknown;
  readonly scope: Scope;
  /** Keeps the hook in the trace and the logging context of the code that registered it. */
  readonly context: AsyncResource;
}

/** What runs after one transaction. */
export class Hooks {
  readonly #transaction: Transaction;
  readonly #hooks: Hook[] = [];
  #inner: Promise<void>[] | undefined;
  /** In a sandbox, set while its transactions' hooks have their head start over the next one. */
  headStart: Promise<void> | undefined;
  /** Holds the hooks back until it has settled. */
  gate: Promise<unknown> | undefined;

  constructor(transaction: Transaction) {
    this.#transaction = transaction;
  }

  add(hook: Hook): void {
    if (hook.kind === 'afterCommit') this.#transaction.announcements++;
    this.#hooks.push(hook);
  }

  /** Starts the due hooks in order. None waits for another, and nobody but `close()` waits for any. */
  start(outcome: Outcome): void {
    if (outcome === 'unknown') return;
    for (const hook of this.#hooks.splice(0)) {
      const committed = outcome === 'committed' && !hook.scope.undone;
      if (committed !== (hook.kind === 'afterCommit')) continue;
      const running = this.gate ? this.gate.then(() => this.#run(hook)) : this.#run(hook);
      const { resource, frame } = this.#transaction;
      resource?.waitFor(running);
      if (frame.sandbox) frame.sandbox.transaction.hooks.#addInner(running);
    }
  }

  /** Waits for the hooks of the transactions that ran in this one as their sandbox. */
  async innerSettled(): Promise<void> {
    while (this.#inner?.length) await Promise.all(this.#inner.splice(0));
  }

  #addInner(running: Promise<void>): void {
    (this.#inner ??= []).push(running);
    const headStart = Promise.all([this.headStart, within(HEAD_START_MS, running, () => undefined)]).then(() => {
      if (this.headStart === headStart) this.headStart = undefined;
    });
    this.headStart = headStart;
  }

  async #run({ kind, fn, context }: Hook): Promise<void> {
    const transaction = this.#transaction;
    const frame = { ...backgroundFrame(transaction.frame, transaction.frame.sandbox), awaited: true };
    try {
      await context.runInAsyncScope(() => runIn(frame, async () => refuseLazy(await subscribed(await fn()), kind)));
    } catch (error) {
      const message = `${transaction}: an ${kind} hook failed.`;
      transaction.report({ type: 'hook-failed', transaction: transaction.plan.name, error, message });
    }
  }
}

/** Runs `fn` once the transaction has committed and returned its connection. Throws outside a live transaction. */
export function afterCommit(fn: () => unknown): void {
  register('afterCommit', fn);
}

/** Runs `fn` if the current scope's work is rolled back, once the connection is returned. Throws outside a transaction. */
export function afterRollback(fn: () => unknown): void {
  register('afterRollback', fn);
}

function register(kind: Hook['kind'], fn: () => unknown): void {
  requireFunction(fn, kind);
  const { scope } = currentFrame();
  if (!scope) {
    const message = `${kind}() was called outside a transaction. Call it inside withTransaction() or a @Transactional() method. A query builder's own transaction has no hooks: wrap it in withTransaction().`;
    throw new TxboundError('TX_PROPAGATION', message);
  }
  if (scope.transaction.state.is !== 'open') throw scope.transaction.closed();
  scope.transaction.hooks.add({ kind, fn, scope, context: new AsyncResource('txbound.hook') });
}
