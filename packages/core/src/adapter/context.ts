import { currentFrame, ownFrame, runIn, type Frame, type FrameScope } from '../context/frame.js';
import type { TxboundError } from '../errors.js';
import { CallSite, type Entry } from '../observe/call-site.js';
import type { TxboundEvent } from '../observe/events.js';
import type { TransactionInfo } from '../transaction/info.js';
import { parseTransactionOptions, type TransactionOptions } from '../transaction/options.js';
import { enclosingTransactions, enterScope, openTransactions } from '../transaction/propagation.js';

export interface Transaction {
  readonly info: TransactionInfo;
  readonly plan: { readonly options: TransactionOptions; readonly callSite: { toString(): string } };
  readonly state: { readonly is: 'open' | 'doomed' | 'committing' | 'committed' | 'failed'; readonly error?: unknown };
  /** Whether its callback still decides what the caller gets. */
  readonly running: boolean;
  readonly root: Scope;
  /** Whether code that its context does not show will end it. */
  readonly byHand: boolean;
  /** Its writes and locking reads so far. */
  readonly writes: number;
  readonly hooks: readonly { readonly kind: 'afterCommit' | 'afterRollback' }[];
  readonly lease: { readonly lastStream?: { readonly readable: boolean } | undefined } | undefined;
  /** Sets the age limit, unless it has one. */
  boundAge(maxAgeMs: number): void;
  /** Rolls back, and rejects the caller with `error` at once. */
  interrupt(error: Error): void;
  /** Treats the hooks from `index` on as those of a savepoint that has rolled back. */
  undoHooks(index: number): void;
  report(event: TxboundEvent): void;
  /** Commits while the callback still runs. Its later statements are refused. */
  commitNow(): void;
}

/** A transaction's outermost scope, or a savepoint in it. */
export interface Scope {
  readonly transaction: Transaction;
  /** The scope that takes this one's work: itself, until it has succeeded and become part of its parent. */
  readonly owner: Scope;
  /** Undefined for the outermost. */
  readonly parent: Scope | undefined;
  /** Whether a statement or an inner scope is running. */
  readonly busy: boolean;
  /** Whether a savepoint rollback has removed its work. */
  readonly undone: boolean;
  /** Why it takes no more work, if it does not. */
  refusal(): TxboundError | undefined;
  /** Whether `scope` is this one, or lies inside it. */
  contains(scope: Scope | undefined): boolean;
  /** Adds a step to the end of the scope's callback. If it throws, the scope fails. */
  beforeEnd(step: () => unknown): void;
  /** Calls `listener` when the scope ends, before its caller hears. It must not throw. */
  onEnd(listener: (kept: boolean) => void): void;
  /** Leaves rollback as the only way out. */
  doom(why: string, cause: unknown): void;
  /** The scope cannot succeed until `work` has. */
  join<T>(work: () => Promise<T>): Promise<T>;
}

/** What some code was inside of. It can be kept, and entered again later. */
export class Context {
  /** @internal */
  constructor(readonly frame: Frame) {}

  /** The same object throughout one `withRequest`. */
  get request(): { readonly route?: string | undefined; readonly requestId?: string | undefined } | undefined {
    return this.frame.request;
  }

  get scope(): Scope | undefined {
    return this.frame.scope;
  }

  /** Whether statements here join a transaction, which may be the hidden one of `withRollback`. */
  get joins(): boolean {
    return (this.frame.scope ?? this.frame.source?.enclosing) !== undefined;
  }

  /** The running transactions that wait for this code, innermost first. */
  get transactions(): Transaction[] {
    return openTransactions(this.frame);
  }

  /** `transactions`, and those of the data layers whose callbacks this code is inside of. */
  get enclosing(): Transaction[] {
    return enclosingTransactions(this.frame);
  }

  /** The same object for all code that is inside of the same things. */
  get key(): object {
    return this.frame;
  }

  /** This context, with its statements in `scope`, which encloses it. */
  in(scope: Scope): Context {
    return new Context({ ...this.frame, scope: scope as FrameScope });
  }

  run<T>(fn: () => T): T {
    return runIn(this.frame, fn);
  }
}

/** Throws inside a transaction of another copy of txbound. A listener that must not throw passes `lenient`. */
export function currentContext(lenient = false): Context {
  return new Context(lenient ? ownFrame() : currentFrame());
}

export interface Boundary {
  readonly options: TransactionOptions;
  /** Like `withTransaction`. The option `name` comes before `name`. */
  run<T>(name: string, work: () => T | PromiseLike<T>): Promise<T>;
}

/** Checks `given` and takes the call site once, for many runs. `entry` is the function that the application called. */
export function boundary(given: TransactionOptions | undefined, entry: Entry): Boundary {
  const options = parseTransactionOptions(given, entry.name);
  const callSite = new CallSite(entry);
  return { options, run: (name, work) => enterScope({ name: options.name ?? name, options, callSite }, work) };
}
