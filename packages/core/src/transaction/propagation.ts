import { attempt, currentFrame, runIn, type Frame } from '../context.js';
import { TxboundError } from '../errors.js';
import { quoted } from '../text.js';
import { after } from '../waiting.js';
import type { TransactionInfo } from './info.js';
import type { Propagation } from './options.js';
import { retrying } from './retry.js';
import type { Scope } from './scope.js';
import { Transaction, type Plan } from './transaction.js';

export type Work<T> = (tx: TransactionInfo | undefined) => T | PromiseLike<T>;
type Outside = <T>(plan: Plan, work: Work<T>, frame: Frame) => Promise<T>;
type Inside = <T>(plan: Plan, work: Work<T>, frame: Frame, scope: Scope) => Promise<T>;

/** What each mode does inside a transaction and outside one. */
const MODES: Record<Propagation, { inside: Inside; outside: Outside }> = {
  required: { inside: join, outside: begin },
  nested: { inside: nest, outside: begin },
  'requires-new': { inside: begin, outside: begin },
  mandatory: { inside: join, outside: refuse },
  supports: { inside: join, outside: runPlain },
  'not-supported': { inside: runPlain, outside: runPlain },
  never: { inside: refuseWhileOpen, outside: runPlain },
};

/** Enters a scope. A failed transaction still counts as one, so that what would join it is refused. */
export function enterScope<T>(plan: Plan, work: Work<T>): Promise<T> {
  const frame = currentFrame();
  const mode = MODES[plan.options.propagation ?? 'required'];
  const { scope } = frame;
  return scope && scope.transaction.state.is !== 'committed'
    ? mode.inside(plan, work, frame, scope.owner)
    : mode.outside(plan, work, frame);
}

/** The open transactions that wait for code in `frame`, innermost first. */
export function openTransactions(frame: Frame): Transaction[] {
  const open: Transaction[] = [];
  for (let at: Frame | undefined = frame; at; at = at.suspended) {
    if (at.scope?.transaction.state.is === 'open') open.push(at.scope.transaction);
  }
  return open;
}

function begin<T>(plan: Plan, work: Work<T>, frame: Frame): Promise<T> {
  const startedAt = performance.now();
  const outside = suspend(frame);
  const { retries } = plan.options;
  if (!retries) return beginAttempt(plan, work, outside, startedAt);

  const { promise: ended, open } = newGate();
  const run = (isRetry: boolean): Promise<T> =>
    beginAttempt({ ...plan, ended }, work, isRetry ? { ...outside, awaited: true } : outside, startedAt);
  return retrying(retries, run).finally(open);
}

function beginAttempt<T>(plan: Plan, work: Work<T>, frame: Frame, startedAt: number): Promise<T> {
  return frame.sandbox
    ? beginInSandbox(plan, work, frame, frame.sandbox)
    : new Transaction(plan, frame, startedAt).run(work);
}

/** Under `withRollback` a transaction keeps its own rules and hooks, and a savepoint stands in for its commit. */
function beginInSandbox<T>(plan: Plan, work: Work<T>, frame: Frame, sandbox: Scope): Promise<T> {
  const { promise: gate, open } = newGate();
  const start = (): Promise<T> =>
    sandbox.unended.nest((savepoint) => {
      const transaction = new Transaction(plan, { ...frame, sandbox: savepoint }, performance.now());
      transaction.hooks.gate = gate;
      return transaction.run(work);
    });
  // Earlier hooks go first, or this savepoint's rollback could undo their writes. A hook does not wait for itself.
  const { headStart } = sandbox.transaction.hooks;
  return (headStart && !frame.awaited ? headStart.then(start) : start()).finally(open);
}

function newGate(): { promise: Promise<void>; open: () => void } {
  let open!: () => void;
  return { promise: new Promise((resolve) => (open = resolve)), open };
}

function join<T>(plan: Plan, work: Work<T>, _frame: Frame, scope: Scope): Promise<T> {
  checkJoin(plan, scope);
  return scope.join(() => runBounded(plan, work, scope.transaction));
}

function nest<T>(plan: Plan, work: Work<T>, frame: Frame, scope: Scope): Promise<T> {
  checkJoin(plan, scope);
  return scope.nest((inner) => {
    const run = (sandbox?: Scope): Promise<T> =>
      runIn({ ...frame, scope: inner, sandbox }, () => runBounded(plan, work, scope.transaction));
    return frame.sandbox ? frame.sandbox.unended.nest(run) : run();
  });
}

function runPlain<T>(_plan: Plan, work: Work<T>, frame: Frame): Promise<T> {
  return runIn(suspend(frame), () => attempt(work, undefined));
}

function refuse({ name, options }: Plan, _work: unknown, frame: Frame): never {
  const where = frame.scope?.transaction.state.is === 'open' ? `inside ${frame.scope}` : 'outside any transaction';
  throw new TxboundError(
    'TX_PROPAGATION',
    `${quoted(name)} has propagation '${options.propagation}' and was called ${where}. Change the caller or the mode.`,
  );
}

function refuseWhileOpen<T>(plan: Plan, work: Work<T>, frame: Frame, scope: Scope): Promise<T> {
  return (scope.transaction.state.is === 'open' ? refuse : runPlain)(plan, work, frame);
}

function suspend(frame: Frame): Frame {
  if (!frame.scope) return frame;
  return {
    ...frame,
    scope: undefined,
    suspended: frame.scope.transaction.state.is === 'open' ? frame : frame.suspended,
  };
}

/** Throws if `plan` cannot run as part of `scope`. */
export function checkJoin({ name, options: { isolation } }: Omit<Plan, 'callSite'>, scope: Scope): void {
  const refusal = scope.refusal();
  if (refusal) throw refusal;
  const outer = scope.transaction.plan.options.isolation;
  if (isolation === undefined || isolation === outer) return;
  throw new TxboundError(
    'TX_PROPAGATION',
    `${quoted(name)} asks for isolation '${isolation}' and cannot join ${scope.transaction}, which runs at ` +
      `${outer ? `'${outer}'` : "the session's level"}. Give the outer scope the same level, or use 'requires-new'.`,
  );
}

/** While an inner scope runs, its own age limit and signal can end the whole transaction. */
function runBounded<T>({ options: { maxAgeMs, signal } }: Plan, work: Work<T>, transaction: Transaction): Promise<T> {
  if (maxAgeMs === undefined && !signal) return attempt(work, transaction.info);
  const timer = maxAgeMs === undefined ? undefined : after(maxAgeMs, () => transaction.expire(maxAgeMs));
  const stopWatching = signal && transaction.abortOn(signal);
  const { state } = transaction;
  return (state.is === 'failed' ? Promise.reject(state.error) : attempt(work, transaction.info)).finally(() => {
    clearTimeout(timer);
    stopWatching?.();
  });
}
