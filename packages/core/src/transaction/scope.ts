import { errorType, TxboundError } from '../errors.js';
import type { TransactionLease } from './lease.js';

/** What a scope needs of its transaction. */
export interface ScopeOwner {
  readonly lease: TransactionLease | undefined;
  /** Its writes and locking reads so far. */
  writes: number;
  refusal(): TxboundError | undefined;
  doom(why: string, cause: unknown): void;
}

type State =
  | { readonly is: 'open' | 'kept' }
  | { readonly is: 'doomed'; readonly why: string; readonly cause: unknown }
  | { readonly is: 'undone'; readonly cause: unknown };

/**
 * Work that stands or falls as one: a transaction's outermost scope, or a savepoint in it. A scope that merely joins
 * has no object of its own; it is counted on its owner. No step's cost grows with the depth.
 */
export class Scope<T extends ScopeOwner> {
  #parent: Scope<T> | undefined;
  readonly #depth: number;
  #state: State = { is: 'open' };
  /** The nearest enclosing savepoint that has failed. */
  #blocker: Scope<T> | undefined;
  /** Statements, joined scopes and savepoints that have started here and not ended. */
  #running = 0;
  /** The transaction's writes when the savepoint was set. Undefined until a statement needs the savepoint. */
  #writesBefore: number | undefined;
  /** Its own writes, and those of its savepoints that have ended. */
  #writes = 0;
  /** Siblings take turns, so the open savepoints form one chain. */
  #child: Scope<T> | undefined;
  #lastTurn: Promise<unknown> | undefined;
  #lastSteps: (() => unknown)[] | undefined;
  #takingLastSteps: Promise<void> | undefined;
  #endListeners: ((kept: boolean) => void)[] | undefined;

  constructor(
    readonly transaction: T,
    parent?: Scope<T>,
  ) {
    this.#parent = parent;
    this.#depth = parent ? parent.#depth + 1 : 0;
  }

  get parent(): Scope<T> | undefined {
    return this.#parent;
  }

  /** Who takes work from this scope's context: a savepoint that succeeded has become part of its parent. */
  get owner(): Scope<T> {
    if (this.#state.is !== 'kept') return this;
    const kept: Scope<T>[] = [this];
    let owner = this.#parent as Scope<T>;
    for (; owner.#state.is === 'kept'; owner = owner.#parent as Scope<T>) kept.push(owner);
    for (const scope of kept) scope.#parent = owner;
    return owner;
  }

  /** Whether a savepoint rollback has removed this scope's work. */
  get undone(): boolean {
    const { owner } = this;
    return owner.#state.is === 'undone' || (owner.#blocker?.undone ?? false);
  }

  /** Whether a statement, a joined scope or a savepoint is running. */
  get busy(): boolean {
    return this.#running > 0;
  }

  /** Whether `scope` is this one, or lies inside it. */
  contains(scope: Scope<T> | undefined): boolean {
    while (scope && scope.#depth > this.#depth) scope = scope.#parent;
    return scope === this;
  }

  /** Adds a step to the end of the scope's callback. For writes that a data layer has kept in memory. */
  beforeEnd(step: () => unknown): void {
    (this.#lastSteps ??= []).push(step);
  }

  /** Starts those steps, once. Returns nothing when none is left to wait for. */
  takeLastSteps(): Promise<void> | undefined {
    const steps = this.#lastSteps;
    if (!steps || (!this.#takingLastSteps && this.objection())) return undefined;
    return (this.#takingLastSteps ??= (async () => {
      for (const step of steps) await step();
      this.#lastSteps = this.#takingLastSteps = undefined;
    })());
  }

  /** Calls `listener` when the scope ends, before its caller hears. For state in memory that must share its fate. */
  onEnd(listener: (kept: boolean) => void): void {
    (this.#endListeners ??= []).push(listener);
  }

  /** Only the first call counts. */
  announceEnd(kept: boolean): void {
    this.#endListeners?.splice(0).forEach((listener) => listener(kept));
  }

  /** Why new work cannot start here, if it cannot. */
  refusal(): TxboundError | undefined {
    const { owner } = this;
    const state = owner.#state;
    const refusal = this.transaction.refusal();
    if (refusal) return refusal;
    if (state.is === 'doomed') return rollbackOnly(owner, state.why, state.cause);
    if (state.is !== 'undone') return owner.#blocker?.refusal();
    const message = `${owner} has been rolled back, so it takes no more work. Await everything that belongs inside it.`;
    return new TxboundError('TX_CLOSED', message, { cause: state.cause });
  }

  /** Why the scope cannot succeed now that its callback has returned, if it cannot. */
  objection(): TxboundError | undefined {
    const refusal = this.refusal();
    if (refusal || !this.busy) return refusal;
    const message =
      `${this} was rolled back: its callback returned while a statement, stream or inner scope was still running. ` +
      'Await them all (for...of or Promise.all, not forEach), or move background work to detach().';
    return new TxboundError('TX_ROLLBACK_ONLY', message);
  }

  /** Leaves rollback as the only way out. */
  doom(why: string, cause: unknown): void {
    if (!this.#parent) this.transaction.doom(why, cause);
    else if (this.#state.is === 'open') this.#fail({ is: 'doomed', why, cause });
  }

  /** Call just before a statement is queued, and `leave` when it has ended. */
  enter(writes: boolean): void {
    this.#running++;
    if (this.#needsSavepoint) this.#setSavepoints();
    if (!writes) return;
    this.#writes++;
    this.transaction.writes++;
  }

  leave(): void {
    this.#running--;
  }

  /** Runs `work` as part of this scope. If it throws, the scope is doomed. */
  async join<R>(work: () => Promise<R>): Promise<R> {
    this.#running++;
    try {
      return await work();
    } catch (error) {
      this.doom('a scope that joined it threw', error);
      throw error;
    } finally {
      this.#running--;
    }
  }

  /** Runs `work` in a savepoint, after its earlier siblings. If it throws, only its own work is undone. */
  async nest<R>(work: (inner: Scope<T>) => Promise<R>): Promise<R> {
    const start = (): Promise<R> => this.#runSavepoint(work);
    const turn = (this.#lastTurn = this.#lastTurn ? this.#lastTurn.then(start, start) : start());
    this.#running++;
    try {
      return await turn;
    } finally {
      this.#running--;
      if (this.#lastTurn === turn) this.#lastTurn = undefined;
    }
  }

  toString(): string {
    return this.#parent ? `A nested scope of ${this.transaction}` : String(this.transaction);
  }

  async #runSavepoint<R>(work: (inner: Scope<T>) => Promise<R>): Promise<R> {
    const refusal = this.refusal();
    if (refusal) throw refusal;
    const inner = (this.#child = new Scope(this.transaction, this));
    try {
      const value = await work(inner);
      if (inner.#lastSteps) await inner.takeLastSteps();
      const objection = inner.objection();
      if (objection) throw objection;
      // Nothing is sent: the next savepoint of this depth replaces this one.
      inner.#state = { is: 'kept' };
      return value;
    } catch (cause) {
      for (let open = inner.#child; open; open = open.#child) inner.#writes += open.#writes;
      inner.#fail({ is: 'undone', cause });
      if (!this.refusal()) inner.#rollBack(cause);
      throw cause;
    } finally {
      this.#writes += inner.#writes;
      this.#child = undefined;
      inner.announceEnd(inner.#state.is === 'kept');
    }
  }

  get #needsSavepoint(): boolean {
    return this.#depth > 0 && this.#writesBefore === undefined;
  }

  #setSavepoints(): void {
    const unset: Scope<T>[] = [this];
    for (let outer = this.#parent; outer && outer.#needsSavepoint; outer = outer.#parent) unset.push(outer);
    for (const scope of unset.reverse()) {
      scope.#writesBefore = this.transaction.writes;
      this.transaction.lease?.setSavepoint(`txbound_${scope.#depth}`);
    }
  }

  #fail(state: State): void {
    this.#state = state;
    for (let inner = this.#child; inner; inner = inner.#state.is === 'open' ? inner.#child : undefined) {
      inner.#blocker = this;
    }
  }

  #rollBack(cause: unknown): void {
    const { transaction } = this;
    if (this.#writesBefore === undefined) return;
    if (transaction.writes > this.#writesBefore + this.#writes) {
      transaction.doom('a nested scope failed, and undoing it would also undo a write of its parent', cause);
    } else transaction.lease?.rollBackToSavepoint(`txbound_${this.#depth}`);
  }
}

export function rollbackOnly(doomed: object, why: string, cause: unknown): TxboundError {
  const message =
    `${doomed} can only roll back: ${why} (${errorType(cause)}). Let that error end it. To carry on after a failed ` +
    "step, await the step in a scope with propagation 'nested'; to outlast deadlocks, set retries.";
  return new TxboundError('TX_ROLLBACK_ONLY', message, { cause });
}
