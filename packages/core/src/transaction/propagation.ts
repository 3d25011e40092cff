import { performance } from '../clock.js';
import { currentFrame, promiseIn, type Frame, type FrameScope } from '../context/frame.js';
import { Deadline } from '../deadline.js';
import { TxboundError } from '../errors.js';
import { quoted } from '../text.js';
import type { TransactionInfo } from './info.js';
import { lazyObjection } from './lazy-result.js';
import type { Propagation } from './options.js';
import { retrying } from './retry.js';
import { Transaction, type Plan } from './transaction.js';

export type Work<T> = (tx: TransactionInfo | undefined) => T | PromiseLike<T>;
type Outside = <T>(plan: Plan, work: Work<T>, frame: Frame) => Promise<T>;
type Inside = <T>(plan: Plan, work: Work<T>, frame: Frame, scope: FrameScope) => Promise<T>;

/** What each mode does inside a transaction and outside one. */
const MODES: Record<Propagation, { inside: Inside; outside: Outside }> = {
  required: { inside: join, outside: begin },
  nested: { inside: nest, outside: begin },
  'requires-new': { inside: begin, outside: begin },
  mandatory: { inside: join, outside: refuse },
  supports: { inside: join, outside: runPlain },
  'not-supported': { inside: runPlain, outside: runPlain },
  never: { inside: refuseWhileRunning, outside: runPlain },
};

/** Enters a scope, and never throws. A failed transaction still counts as one, so that what would join it is refused. */
export function enterScope<T>(plan: Plan, work: Work<T>): Promise<T> {
  try {
    const frame = currentFrame();
    const mode = MODES[plan.options.propagation ?? 'required'];
    return frame.scope && frame.scope.transaction.state.is !== 'committed'
      ? mode.inside(plan, work, frame, frame.scope.owner)
      : mode.outside(plan, work, frame);
  } catch (error) {
    return Promise.reject(error);
  }
}

/** The running transactions that wait for code in `frame`, innermost first. */
export function openTransactions(frame: Frame): Transaction[] {
  const open: Transaction[] = [];
  for (let at: Frame | undefined = frame; at; at = at.suspended) {
    if (at.scope?.transaction.running) open.push(at.scope.transaction);
  }
  return open;
}

/** `openTransactions`, and then those of the data layers whose callbacks `frame` is inside of. */
export function enclosingTransactions(frame: Frame): Transaction[] {
  const open = openTransactions(frame);
  for (let { call } = frame; call; call = call.outer) {
    if (call.scope?.transaction.running) open.push(call.scope.transaction);
  }
  return open;
}

const scopeListeners = new Set<() => void>();

/** Calls `listener` inside each new transaction and nested scope, before the callback. Returns the undo. */
export function onEachScope(listener: () => void): () => void {
  scopeListeners.add(listener);
  return () => void scopeListeners.delete(listener);
}

function announced<T>(work: Work<T>): Work<T> {
  if (scopeListeners.size === 0) return work;
  return (tx) => {
    for (const listener of scopeListeners) listener();
    return work(tx);
  };
}

function begin<T>(plan: Plan, given: Work<T>, frame: Frame): Promise<T> {
  const work = announced(given);
  const startedAt = performance.now();
  const outside = suspend(frame);
  const { retries } = plan.options;
  if (!retries) return new Transaction(plan, outside, startedAt).run(work);

  let end!: () => void;
  const ended = new Promise<void>((resolve) => (end = resolve));
  const attempt = (isRetry: boolean): Promise<T> =>
    new Transaction({ ...plan, ended }, isRetry ? { ...outside, awaited: true } : outside, startedAt).run(work);
  return retrying(retries, attempt).finally(end);
}

function join<T>(plan: Plan, work: Work<T>, frame: Frame, scope: FrameScope): Promise<T> {
  checkJoin(plan, scope);
  return scope.join(() => runInner(plan, work, frame, scope.transaction));
}

function nest<T>(plan: Plan, work: Work<T>, frame: Frame, scope: FrameScope): Promise<T> {
  checkJoin(plan, scope);
  return scope.nest((inner) => runInner(plan, announced(work), { ...frame, scope: inner }, scope.transaction));
}

function runPlain<T>(_plan: Plan, work: Work<T>, frame: Frame): Promise<T> {
  return promiseIn(suspend(frame), () => work(undefined));
}

function refuse({ name, options }: Plan, _work: unknown, { scope }: Frame): never {
  const where = scope?.transaction.running ? `inside ${scope}` : 'outside any transaction';
  const message = `${quoted(name)} has propagation '${options.propagation}' and was called ${where}. Change the caller or the mode.`;
  throw new TxboundError('TX_PROPAGATION', message);
}

function refuseWhileRunning<T>(plan: Plan, work: Work<T>, frame: Frame, scope: FrameScope): Promise<T> {
  return (scope.transaction.running ? refuse : runPlain)(plan, work, frame);
}

function suspend(frame: Frame): Frame {
  if (!frame.scope) return frame;
  return { ...frame, scope: undefined, suspended: frame.scope.transaction.running ? frame : frame.suspended };
}

/** Throws if `plan` cannot run as part of `scope`. */
export function checkJoin({ name, options: { isolation } }: Omit<Plan, 'callSite'>, scope: FrameScope): void {
  const refusal = scope.refusal();
  if (refusal) throw refusal;
  const outer = scope.transaction.plan.options.isolation;
  if (isolation === undefined || isolation === outer) return;
  const message =
    `${quoted(name)} asks for isolation '${isolation}' and cannot join ${scope.transaction}, which runs at ` +
    `${outer ? `'${outer}'` : "the session's level"}. Give the outer scope the same level, or use 'requires-new'.`;
  throw new TxboundError('TX_PROPAGATION', message);
}

/** While an inner scope runs, its own age limit and signal can end the whole transaction. */
async function runInner<T>(plan: Plan, work: Work<T>, frame: Frame, transaction: Transaction): Promise<T> {
  const { maxAgeMs, signal } = plan.options;
  const ageLimit = maxAgeMs
    ? new Deadline(performance.now() + maxAgeMs, () => transaction.expire(maxAgeMs))
    : undefined;
  const stopWatching = signal && transaction.abortOn(signal);
  try {
    if (transaction.state.is === 'failed') throw transaction.state.error;
    const result = await promiseIn(frame, () => work(transaction.info));
    const objection = lazyObjection(result, plan.name, frame);
    if (objection) throw objection;
    return result;
  } finally {
    ageLimit?.cancel();
    stopWatching?.();
  }
}
