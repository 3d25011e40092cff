import { performance } from '../clock.js';
import { promiseIn, runIn, type Frame } from '../context/frame.js';
import { Deadline } from '../deadline.js';
import { hasCode, TxboundError } from '../errors.js';
import { nextId } from '../ids.js';
import type { CallSite } from '../observe/call-site.js';
import { printEvent, type TxboundEvent } from '../observe/events.js';
import type { OpenCall } from '../observe/watch.js';
import { startTransactionSpan, type Span } from '../observe/spans.js';
import { printable, quoted } from '../text.js';
import { onAbort } from '../waiting.js';
import { startHooks, type Hook } from './hooks.js';
import { TransactionInfo } from './info.js';
import { lazyObjection } from './lazy-result.js';
import type { Outcome, TransactionLease } from './lease.js';
import type { TransactionOptions } from './options.js';
import { rollbackOnly, Scope } from './scope.js';

declare module '../context/frame.js' {
  interface FrameScope extends Scope<Transaction> {}
}

const MOST_EARLY_EVENTS = 100;

/** What every attempt of one `withTransaction` call shares. */
export interface Plan {
  readonly name: string;
  readonly options: TransactionOptions;
  readonly callSite: CallSite;
  /** Replaces the database's. */
  readonly slowMs?: number;
  /** Set where there may be retries. Resolves once the last attempt has ended. */
  readonly ended?: Promise<void>;
}

/**
 * Commit, failure, expiry and abort compete to leave `open`, and only the first one counts. A `doomed` transaction has
 * rolled back while its callback still runs. The caller then gets the callback's own error, if it throws one.
 */
type State =
  | { readonly is: 'open' | 'committing' | 'committed' }
  | { readonly is: 'doomed'; readonly why: string; readonly cause: unknown }
  | { readonly is: 'failed'; readonly error: unknown };

/** One physical transaction, from entering its outermost scope to the start of its hooks. */
export class Transaction {
  readonly kind = 'transaction';
  readonly id = nextId();
  readonly info: TransactionInfo = new TransactionInfo(this.id, this);
  readonly root: Scope<Transaction> = new Scope<Transaction>(this);
  readonly hooks: Hook[] = [];
  readonly span: Span | undefined;
  readonly openCalls: OpenCall[] = [];

  state: State = { is: 'open' };
  lease: TransactionLease | undefined;
  maxAgeMs: number | undefined;
  writes = 0;
  interrupted = false;
  /** What `perTransaction` has made for it. */
  locals: Map<object, unknown> | undefined;
  /** Whether code that its context does not show will end it. */
  byHand = false;
  /** Rejects a second caller, whose callback a data layer runs. */
  onInterrupt: ((error: unknown) => void) | undefined;

  readonly #inside: Frame;
  #resolve!: (value: never) => void;
  #reject!: (error: unknown) => void;
  #ageLimit: Deadline | undefined;
  #stopWatching: ((() => void) | undefined)[] | undefined;
  #controller: AbortController | undefined;
  /** Resolves once the session is returned, with the reason why some work may have stayed, if there is one. */
  #rollback: Promise<string | undefined> | undefined;
  #earlyEvents: TxboundEvent[] | undefined;

  /** `frame` is the one in which the outermost scope was entered. */
  constructor(
    readonly plan: Plan,
    readonly frame: Frame,
    readonly startedAt: number,
  ) {
    this.#inside = { ...frame, scope: this.root };
    this.span = startTransactionSpan(plan.name, this.id, frame.request);
  }

  /** Whether its callback still decides what the caller gets. */
  get running(): boolean {
    return this.state.is === 'open' || this.state.is === 'doomed';
  }

  /** Made on demand: few callers read it, and a controller is costly. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      this.#abortSignal();
    }
    return this.#controller.signal;
  }

  run<T>(work: (tx: TransactionInfo) => T | PromiseLike<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
      const { maxAgeMs, signal } = this.plan.options;
      const requestSignal = this.frame.request?.signal;
      if (signal || requestSignal) this.#stopWatching = [signal, requestSignal].map((one) => this.abortOn(one));
      if (maxAgeMs !== undefined) this.boundAge(maxAgeMs);
      if (!this.running) return;

      const start = (): Promise<T> => promiseIn(this.#inside, () => work(this.info));
      (this.span ? this.span.activate(start) : start()).then(
        (value) => this.commitNow(value),
        (error: unknown) => this.#fail(this.#unwrapAbort(error)),
      );
    });
  }

  /** Sets the age limit, unless there is one already: the transaction's own comes before its database's. */
  boundAge(maxAgeMs: number): void {
    if (this.maxAgeMs !== undefined || !this.running) return;
    this.maxAgeMs = maxAgeMs;
    if (this.#overdue) this.expire(maxAgeMs);
    else this.#ageLimit = new Deadline(this.startedAt + maxAgeMs, () => this.expire(maxAgeMs));
  }

  enlist(lease: TransactionLease): void {
    this.lease = lease;
    if (this.plan.ended) lease.home.waitFor(this.plan.ended);
    this.#earlyEvents?.splice(0).forEach((event) => lease.home.observer.report(event));
  }

  /** An event goes to the database's listener, so one that comes before the first statement waits for it. */
  report(event: TxboundEvent): void {
    if (this.lease) this.lease.home.observer.report(event);
    else if (this.running && (this.#earlyEvents ??= []).length < MOST_EARLY_EVENTS) this.#earlyEvents.push(event);
    else printEvent(event);
  }

  /** Ends the transaction when `signal` aborts, and returns the undo. */
  abortOn(signal: AbortSignal | undefined): (() => void) | undefined {
    const abort = (): void => {
      const message = `${this} was aborted by its caller's signal. Nothing was committed.`;
      if (this.running) this.interrupt(new TxboundError('TX_ABORTED', message, { cause: signal?.reason }));
    };
    if (signal?.aborted) abort();
    return signal && this.running ? onAbort(signal, abort) : undefined;
  }

  expire(limitMs: number, option?: string): void {
    if (this.state.is === 'doomed') return this.interrupt(this.#failure() as Error);
    if (this.state.is !== 'open' && this.state.is !== 'committing') return;
    if (this.lease) return this.interrupt(this.lease.watch.timedOut(limitMs, option));
    const [call] = this.openCalls;
    const message =
      `${this} reached its age limit of ${limitMs} ms before its first statement, at ${this.plan.callSite}. ` +
      (call ? `It is waiting on ${printable(call.target)}, called at ${call.callSite}. ` : '') +
      'Move slow work out of the transaction, or give it a larger maxAgeMs.';
    this.interrupt(new TxboundError('TX_TIMEOUT', message));
  }

  /** Ends the transaction from outside. The caller is rejected at once, since the server may never answer. */
  interrupt(error: Error): void {
    if (this.state.is === 'committing') this.lease?.hurryCommit(error);
    if (!this.running) return;
    this.interrupted = true;
    this.root.announceEnd(false);
    if (!this.lease?.inDoubt) {
      this.#reject(error);
      this.onInterrupt?.(error);
    }
    this.#fail(error, error);
  }

  /** One of its statements must stop, which cannot happen without ending the transaction. */
  stop(reason: Error): void {
    this.doom('one of its statements was cancelled', reason);
  }

  /** Gives up the locks and the session. The callback learns from its signal, or from its next statement. */
  doom(why: string, cause: unknown): void {
    if (this.state.is === 'open') void this.#rollBack({ is: 'doomed', why, cause });
  }

  /** Commits unless something objects. If the callback still runs, its later statements are refused. */
  commitNow(value?: unknown): void {
    // A blocked event loop can bring the callback's end here ahead of an overdue timer.
    if (this.#overdue) this.expire(this.maxAgeMs as number);
    if (!this.running) return;
    const lastSteps = this.root.takeLastSteps();
    if (lastSteps) return void lastSteps.then(() => this.commitNow(value), this.#fail.bind(this));
    const objection = this.root.objection() ?? lazyObjection(value, this.plan.name, this.#inside);
    if (objection) return this.#fail(objection);

    this.state = { is: 'committing' };
    const done = (outcome: Outcome, error?: unknown): void => {
      if (outcome === 'committed') this.#resolve(value as never);
      const failure = outcome === 'unknown' ? this.#unknown('no clear answer to its COMMIT came', error) : error;
      this.#finish(outcome, failure);
    };
    if (this.lease) this.lease.commit(done);
    else done('committed');
  }

  /** Treats the hooks from `index` on as those of a savepoint that has rolled back. */
  undoHooks(index: number): void {
    for (const hook of this.hooks.slice(index)) hook.scope = { undone: true };
  }

  /** Why it takes no more work, if it does not. */
  refusal(): TxboundError | undefined {
    const { state } = this;
    if (state.is === 'open') return undefined;
    if (state.is === 'doomed') return rollbackOnly(this, state.why, state.cause);
    const ending = state.is === 'committing' ? 'is already committing' : `has already ${state.is}`;
    const message =
      `${this} ${ending}, so it takes no more work. Await everything that belongs inside it. For work that should ` +
      'follow the commit use afterCommit(), and for background work detach().';
    return new TxboundError('TX_CLOSED', message, state.is === 'failed' ? { cause: state.error } : undefined);
  }

  toString(): string {
    return `Transaction ${quoted(this.plan.name)} (${this.id})`;
  }

  get #overdue(): boolean {
    return this.maxAgeMs !== undefined && performance.now() - this.startedAt > this.maxAgeMs;
  }

  #failure(): unknown {
    return this.state.is === 'failed' ? this.state.error : (this.#controller?.signal.reason ?? this.refusal());
  }

  /** Node's own functions wrap the reason of the signal that stopped them. */
  #unwrapAbort(error: unknown): unknown {
    const { name, cause } = Object(error) as Error;
    return name === 'AbortError' && cause && cause === this.#controller?.signal.reason ? cause : error;
  }

  /** `reason` is what running statements reject with. */
  #fail(error: unknown, reason?: Error): void {
    if (!this.running) return;
    const finished = this.#rollBack({ is: 'failed', error }, reason).then((doubt) => {
      const failure = doubt ? this.#unknown(doubt, error) : error;
      this.#finish(doubt ? 'unknown' : 'rolled back', failure);
      if (reason) this.onInterrupt?.(failure);
    });
    // Its hooks start a moment after its session is returned.
    this.lease?.home.waitFor(finished);
  }

  #rollBack(state: State, reason?: Error): Promise<string | undefined> {
    this.state = state;
    const why = (): Error => (reason ??= this.refusal() as Error);
    this.#rollback ??= new Promise((done) => (this.lease ? this.lease.rollBack(why, done) : done(undefined)));
    this.#abortSignal();
    return this.#rollback;
  }

  /** In its own scope, so that a listener's statements are refused, and join no transaction of whoever ended this one. */
  #abortSignal(): void {
    if (!this.#controller || (this.state.is !== 'doomed' && this.state.is !== 'failed')) return;
    runIn(this.#inside, () => this.#controller?.abort(this.#failure()));
  }

  #unknown(why: string, cause: unknown): unknown {
    const message = `${this} may or may not have committed: ${why}. Check the data before running it again.`;
    return hasCode(cause, 'COMMIT_UNKNOWN') ? cause : new TxboundError('COMMIT_UNKNOWN', message, { cause });
  }

  #finish(outcome: Outcome, error: unknown): void {
    const failure = outcome === 'committed' ? undefined : ({ is: 'failed', error } as const);
    this.state = failure ?? { is: 'committed' };
    this.#ageLimit?.cancel();
    this.#stopWatching?.forEach((stop) => stop?.());
    this.#earlyEvents?.forEach(printEvent);
    this.#abortSignal();
    this.root.announceEnd(!failure);
    if (failure) this.#reject(error);
    this.span?.set({ 'txbound.outcome': outcome }).end(failure);
    if (outcome !== 'unknown') startHooks(this, outcome === 'committed');
  }
}
