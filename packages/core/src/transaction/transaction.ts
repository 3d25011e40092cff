import type { CallSite } from '../call-site.js';
import { attempt, runIn, type Frame } from '../context.js';
import { hasCode, TxboundError } from '../errors.js';
import { printEvent, type TxboundEvent } from '../events.js';
import { nextId } from '../ids.js';
import { startTransactionSpan, type Span } from '../telemetry/spans.js';
import { quoted } from '../text.js';
import { after, onAbort } from '../waiting.js';
import { Hooks } from './hooks.js';
import { TransactionInfo } from './info.js';
import type { TransactionOptions } from './options.js';
import type { Outcome, Resource } from './resource.js';
import { Scope } from './scope.js';

const MOST_EARLY_EVENTS = 100;

/** What every attempt of one `withTransaction` call shares. */
export interface Plan {
  readonly name: string;
  readonly options: TransactionOptions;
  readonly callSite: CallSite;
  /** Set where there may be retries. Resolves once the last attempt has ended. */
  readonly ended?: Promise<void>;
}

export type Work<T> = (tx: TransactionInfo) => T | PromiseLike<T>;

/** Commit, failure, expiry and abort compete to leave `open`. Only the first one counts. */
type State =
  | { readonly is: 'open' }
  | { readonly is: 'committing' }
  | { readonly is: 'committed' }
  | { readonly is: 'failed'; readonly error: unknown };

/** One physical transaction, from entering its outermost scope to the start of its hooks. */
export class Transaction {
  readonly id = nextId();
  readonly info: TransactionInfo = new TransactionInfo(this);
  readonly root: Scope = new Scope(this, undefined);
  readonly hooks: Hooks = new Hooks(this);
  readonly span: Span | undefined;
  /** Outbound calls that are under way, as the guard describes them. */
  readonly openCalls: string[] = [];

  state: State = { is: 'open' };
  resource: Resource | undefined;
  maxAgeMs: number | undefined;
  /** Its writes and locking reads so far: what a query builder's savepoint must not undo unseen. */
  writes = 0;
  /** Its `afterCommit` hooks and held responses so far: what would tell of work that such a savepoint had undone. */
  announcements = 0;
  /** The rows of its latest `stream`, for an HTTP adapter that must commit before it sends them. */
  lastStream: { readonly readable: boolean } | undefined;
  /** Whether this is the enclosing transaction of `withRollback`. */
  isSandbox = false;

  #resolve!: (value: never) => void;
  #reject!: (error: unknown) => void;
  #ageTimer: NodeJS.Timeout | undefined;
  #stopWatching: (() => void)[] = [];
  #rollback: Promise<void> | undefined;
  #earlyEvents: TxboundEvent[] | undefined;

  constructor(
    readonly plan: Plan,
    /** The frame in which the outermost scope was entered. */
    readonly frame: Frame,
    readonly startedAt: number,
  ) {
    this.span = startTransactionSpan(plan.name, this.id, frame.request);
  }

  run<T>(work: Work<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
      const { maxAgeMs, signal } = this.plan.options;
      for (const source of [signal, this.frame.request?.signal]) {
        if (source && this.state.is === 'open') this.#stopWatching.push(this.abortOn(source));
      }
      if (maxAgeMs !== undefined) this.boundAge(maxAgeMs);
      if (this.state.is !== 'open') return;

      const start = (): Promise<T> => runIn({ ...this.frame, scope: this.root }, () => attempt(work, this.info));
      (this.span ? this.span.activate(start) : start()).then(
        (value) => this.#commit(value),
        (error: unknown) => this.#fail(error),
      );
    });
  }

  /** Sets the age limit, unless there is one already: the transaction's own comes before its database's. */
  boundAge(maxAgeMs: number): void {
    if (this.maxAgeMs !== undefined || this.state.is !== 'open') return;
    this.maxAgeMs = maxAgeMs;
    const leftMs = this.startedAt + maxAgeMs - performance.now();
    if (leftMs <= 0) this.expire(maxAgeMs);
    else this.#ageTimer = after(leftMs, () => this.expire(maxAgeMs));
  }

  enlist(resource: Resource): void {
    this.resource = resource;
    if (this.plan.ended) resource.waitFor(this.plan.ended);
    this.#earlyEvents?.splice(0).forEach((event) => resource.report(event));
  }

  /** An event goes to the database's listener, so one that comes before the first statement waits for it. */
  report(event: TxboundEvent): void {
    if (this.resource) this.resource.report(event);
    else if (this.state.is === 'open' && (this.#earlyEvents ??= []).length < MOST_EARLY_EVENTS)
      this.#earlyEvents.push(event);
    else printEvent(event);
  }

  /** Ends the transaction when `signal` aborts, and returns the undo. */
  abortOn(signal: AbortSignal): () => void {
    const abort = (): void => {
      if (this.state.is !== 'open') return;
      const message = `${this} was aborted by its caller's signal. Nothing was committed.`;
      this.interrupt(new TxboundError('TX_ABORTED', message, { cause: signal.reason }));
    };
    if (signal.aborted) abort();
    return onAbort(signal, abort);
  }

  expire(limitMs: number): void {
    if (this.state.is !== 'open' && this.state.is !== 'committing') return;
    this.interrupt(
      this.resource?.timedOut(limitMs) ??
        new TxboundError(
          'TX_TIMEOUT',
          `${this} reached its age limit of ${limitMs} ms before its first statement, at ${this.plan.callSite}. ` +
            'Move slow work out of the transaction, or give it a larger maxAgeMs.',
        ),
    );
  }

  /** Commits while the callback still runs, for a response that starts to stream. Its later statements are refused. */
  commitNow(): void {
    this.#commit(undefined);
  }

  /** Ends the transaction from outside. The caller is rejected at once, since the server may never answer. */
  interrupt(error: Error): void {
    if (this.state.is === 'committing') this.resource?.hurryCommit(error);
    if (this.state.is !== 'open') return;
    this.#reject(this.#fail(error, error));
  }

  /** Gives up the locks and the connection. The callback may still be running: it learns from its next statement. */
  rollBack(reason: Error): Promise<void> {
    return (this.#rollback ??= new Promise((done) => (this.resource ? this.resource.rollBack(reason, done) : done())));
  }

  /** The error for work that arrives after the end. */
  closed(): TxboundError {
    const { state } = this;
    const ending = state.is === 'committing' ? 'is already committing' : `has already ${state.is}`;
    return new TxboundError(
      'TX_CLOSED',
      `${this} ${ending}, so it takes no more work. Await everything that belongs inside it. For work that should ` +
        'follow the commit use afterCommit(), and for background work detach().',
      state.is === 'failed' ? { cause: state.error } : undefined,
    );
  }

  toString(): string {
    return `Transaction ${quoted(this.plan.name)} (${this.id})`;
  }

  #commit(value: unknown): void {
    // A blocked event loop can bring the callback's end here ahead of an overdue timer.
    if (this.maxAgeMs !== undefined && performance.now() - this.startedAt > this.maxAgeMs) this.expire(this.maxAgeMs);
    if (this.state.is !== 'open') return;
    const objection = this.root.objection();
    if (objection) return void this.#fail(objection);

    this.state = { is: 'committing' };
    const done = (outcome: Outcome, error?: unknown): void => {
      if (outcome === 'committed') {
        this.state = { is: 'committed' };
        this.#resolve(value as never);
      } else {
        this.#markFailed(outcome === 'unknown' ? this.#unknown('no clear answer to its COMMIT came', error) : error);
      }
      this.#finish(outcome);
    };
    if (this.resource) this.resource.commit(done);
    else done('committed');
  }

  /** Returns the caller's error. `reason` is what running statements reject with. */
  #fail(cause: unknown, reason?: Error): unknown {
    if (this.state.is !== 'open') return cause;
    const inDoubt = this.resource?.inDoubt === true;
    const error = inDoubt && !hasCode(cause, 'COMMIT_UNKNOWN') ? this.#unknown(PROCEDURE, cause) : cause;
    this.state = { is: 'failed', error };
    const rollback = this.rollBack(reason ?? this.closed());
    this.#markFailed(error);
    const finished = rollback.then(() => this.#finish(inDoubt ? 'unknown' : 'rolled back'));
    // Its hooks start a moment after its connection is returned.
    this.resource?.waitFor(finished);
    return error;
  }

  #markFailed(error: unknown): void {
    this.state = { is: 'failed', error };
    // In its own scope, so that a listener's statements are refused, and join no transaction of whoever ended this one.
    runIn({ ...this.frame, scope: this.root }, () => TransactionInfo.abort(this.info, error));
  }

  #unknown(why: string, cause: unknown): TxboundError {
    const message = `${this} may or may not have committed: ${why}. Check the data before running it again.`;
    return new TxboundError('COMMIT_UNKNOWN', message, { cause });
  }

  #finish(outcome: Outcome): void {
    clearTimeout(this.#ageTimer);
    for (const stop of this.#stopWatching) stop();
    this.#earlyEvents?.forEach(printEvent);
    const { state } = this;
    if (state.is === 'failed') this.#reject(state.error);
    this.span?.set({ 'txbound.outcome': outcome }).end(state.is === 'failed' ? state : undefined);
    this.hooks.start(outcome);
  }
}

const PROCEDURE = 'a procedure (CALL or EXECUTE) ended it, or was cut off and may have';
