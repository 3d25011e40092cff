import { errorType, TxboundError } from '../errors.js';
import type { Transaction } from './transaction.js';

type State =
  | { readonly is: 'open' }
  | { readonly is: 'doomed'; readonly why: string; readonly cause: unknown }
  | { readonly is: 'kept' }
  | { readonly is: 'undone'; readonly cause: unknown };

/**
 * Work that stands or falls as one: a transaction's outermost scope, or a savepoint in it. A scope that merely joins
 * has no object of its own; it is counted on its owner.
 */
export class Scope {
  readonly #parent: Scope | undefined;
  readonly #depth: number;
  #state: State = { is: 'open' };
  /** Statements, joined scopes and savepoints that have started here and not ended. */
  #running = 0;
  /** `overwritten`: an ancestor wrote after the savepoint was set, so rolling back to it would lose that write. */
  #savepoint: 'unset' | 'set' | 'overwritten' = 'unset';
  /** Siblings take turns, so the open savepoints form one chain. */
  #child: Scope | undefined;
  #lastTurn: Promise<unknown> | undefined;

  constructor(
    readonly transaction: Transaction,
    parent: Scope | undefined,
  ) {
    this.#parent = parent;
    this.#depth = parent ? parent.#depth + 1 : 0;
  }

  /** Who takes work from this scope's context: a savepoint that succeeded has become part of its parent. */
  get owner(): Scope {
    return this.#state.is === 'kept' && this.#parent ? this.#parent.owner : this;
  }

  /** The nearest scope, from this one outwards, that has not ended. */
  get unended(): Scope {
    return (this.#state.is === 'kept' || this.undone) && this.#parent ? this.#parent.unended : this;
  }

  /** Whether a savepoint rollback has removed this scope's work. */
  get undone(): boolean {
    return this.#state.is === 'undone' || (this.#parent?.undone ?? false);
  }

  /** Whether a statement, a joined scope or a savepoint is running. */
  get busy(): boolean {
    return this.#running > 0;
  }

  /** Why new work cannot start here, if it cannot. */
  refusal(): TxboundError | undefined {
    if (this.transaction.state.is !== 'open') return this.transaction.closed();
    const state = this.#state;
    if (state.is === 'doomed') return this.#rollbackOnly(state.why, state.cause);
    if (state.is === 'undone') {
      const message = `${this} has been rolled back, so it takes no more work. Await everything that belongs inside it.`;
      return new TxboundError('TX_CLOSED', message, { cause: state.cause });
    }
    return this.#parent?.refusal();
  }

  /** Why the scope cannot succeed now that its callback has returned, if it cannot. */
  objection(): TxboundError | undefined {
    if (!this.busy) return this.refusal();
    return (
      this.refusal() ??
      new TxboundError(
        'TX_ROLLBACK_ONLY',
        `${this} was rolled back: its callback returned while a statement, stream or inner scope was still running. ` +
          'Await them all (for...of or Promise.all, not forEach), or move background work to detach().',
      )
    );
  }

  /** Leaves rollback as the only way out. A doomed transaction gives up its locks at once. */
  doom(why: string, cause: unknown): void {
    if (this.#state.is !== 'open' || this.transaction.state.is !== 'open') return;
    this.#state = { is: 'doomed', why, cause };
    if (!this.#parent) void this.transaction.rollBack(this.#rollbackOnly(why, cause));
  }

  /** Call just before a statement is queued, and `leave` when it has ended. */
  enter(writes: boolean): void {
    this.#running++;
    this.#setSavepoint();
    if (!writes) return;
    this.transaction.writes++;
    for (let inner = this.#child; inner; inner = inner.#child) {
      if (inner.#savepoint === 'set') inner.#savepoint = 'overwritten';
    }
  }

  leave(): void {
    this.#running--;
  }

  /** Runs `work` as part of this scope. If it throws, the scope is doomed. */
  async join<T>(work: () => Promise<T>): Promise<T> {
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
  async nest<T>(work: (inner: Scope) => Promise<T>): Promise<T> {
    const start = (): Promise<T> => this.#runSavepoint(work);
    const turn = this.#lastTurn ? this.#lastTurn.then(start, start) : start();
    this.#lastTurn = turn;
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

  async #runSavepoint<T>(work: (inner: Scope) => Promise<T>): Promise<T> {
    const refusal = this.refusal();
    if (refusal) throw refusal;
    const inner = (this.#child = new Scope(this.transaction, this));
    try {
      const value = await work(inner);
      const objection = inner.objection();
      if (objection) throw objection;
      // Nothing is sent: the next savepoint of this depth replaces this one.
      inner.#state = { is: 'kept' };
      return value;
    } catch (error) {
      inner.#state = { is: 'undone', cause: error };
      if (!this.refusal()) inner.#rollBack(error);
      throw error;
    } finally {
      this.#child = undefined;
    }
  }

  #setSavepoint(): void {
    if (!this.#parent || this.#savepoint !== 'unset') return;
    this.#parent.#setSavepoint();
    this.#savepoint = 'set';
    this.transaction.resource?.setSavepoint(this.#depth);
  }

  #rollBack(cause: unknown): void {
    if (this.#savepoint === 'set') this.transaction.resource?.rollBackToSavepoint(this.#depth);
    if (this.#savepoint === 'overwritten') {
      this.transaction.root.doom('a nested scope failed, and undoing it would also undo a write of its parent', cause);
    }
  }

  #rollbackOnly(why: string, cause: unknown): TxboundError {
    const message =
      `${this} can only roll back: ${why} (${errorType(cause)}). Let that error end it. To carry on after a failed ` +
      "step, await the step in a scope with propagation 'nested'; to outlast deadlocks, set retries.";
    return new TxboundError('TX_ROLLBACK_ONLY', message, { cause });
  }
}
