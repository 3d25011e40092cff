import { TxboundError } from 'txbound';
import { text, type Context, type Scope, type StandInScope, type Transaction } from 'txbound/adapter';
import { processWide } from '../process-wide.js';
import { RolledBack } from './rolled-back.js';

interface Savepoint {
  /** The library's name for it. Undefined once a later one has taken that name. */
  name: string | undefined;
  /** Where the library asked for it. It must follow that scope's savepoint, which a rollback to it would else remove. */
  readonly context: Context | undefined;
  /** The transaction's counts when it was asked for. */
  readonly before: { readonly hooks: number; readonly writes: number };
  /** The nested scope that does its job, if it has a callback inside `withTransaction`. */
  readonly standIn: StandInScope | undefined;
  /** Whether a write that it should undo was made outside `standIn`. */
  escaped?: boolean;
  /** Undefined until a statement needs it. */
  set?: { readonly slot: number; othersWrites: number };
}

/** The numbers that name one transaction's savepoints. They are reused, to keep the server's list short. */
interface Slots {
  readonly free: number[];
  count: number;
}

/** Without `context`, sends in that of the library's BEGIN. */
type Send = (sql: string, context?: Context) => Promise<unknown>;

const USE_A_CALLBACK =
  "Use the library's transaction method with a callback, or withTransaction() with propagation 'nested'.";

const slotsByTransaction = processWide('savepoints', new WeakMap<Transaction, Slots>());

/**
 * The savepoints of one library transaction. One that is driven by hand has no context of its own, and whatever else
 * runs in its caller's reaches the same session. So it remembers how many writes others had made, and a rollback that
 * would undo one of theirs dooms the scope instead.
 */
export class Savepoints {
  readonly #scope: Scope;
  readonly #alone: boolean;
  readonly #send: Send;
  readonly #stack: Savepoint[] = [];
  readonly #byName = new Map<string, number>();
  #ownWrites = 0;
  /** How many of the stack's savepoints need no more SQL to be set. */
  #covered = 0;

  /** `alone`: no statement but the library's can run in `scope`. */
  constructor(scope: Scope, alone: boolean, send: Send) {
    this.#scope = scope;
    this.#alone = alone;
    this.#send = send;
  }

  add(name: string, context: Context | undefined, standIn: StandInScope | undefined): void {
    // A rollback of the nested scope would remove a savepoint that was set inside it.
    if (standIn) this.#setPending();
    const older = this.#stack[this.#byName.get(name) ?? -1];
    if (older) older.name = undefined;
    const { hooks, writes } = this.#scope.transaction;
    this.#byName.set(name, this.#stack.push({ name, context, standIn, before: { hooks: hooks.length, writes } }) - 1);
  }

  /** Calls `submit`, which queues one of the library's statements in `context`, behind the savepoints that are unset. */
  cover<T>(context: Context, submit: () => T): T {
    const { transaction } = this.#scope;
    this.#setPending();
    const before = transaction.writes;
    const result = submit();
    this.#ownWrites += transaction.writes - before;
    for (let index = this.#stack.length - 1; index >= 0 && transaction.writes > before; index--) {
      const savepoint = this.#stack[index] as Savepoint;
      if (!savepoint.standIn || savepoint.escaped || savepoint.standIn.scope.contains(context.scope)) break;
      savepoint.escaped = true;
    }
    return result;
  }

  /** Forgets `name` and the later ones. Nothing is sent: the next savepoint in the same slot replaces it. */
  release(name: string): void {
    this.#dropFrom(this.#indexOf(name));
  }

  /** Undoes the work since `name`, which stays. */
  async rollBackTo(name: string): Promise<void> {
    const index = this.#indexOf(name);
    const { set, before, standIn, escaped } = this.#stack[index] as Savepoint;
    this.#dropFrom(index + 1);
    if (escaped)
      return this.#doom('its handle had written from outside its callback', 'Await its work inside the callback.');
    if (standIn) return standIn.rollBack(new RolledBack());
    const { transaction } = this.#scope;
    const { hooks, writes } = transaction;
    if (this.#alone) transaction.undoHooks(before.hooks);
    // Nothing shows whether a hook or response tells of the undone work or someone else's.
    else if (writes !== before.writes && hooks.slice(before.hooks).some(({ kind }) => kind === 'afterCommit')) {
      return this.#doom('an afterCommit hook was registered or a response begun meanwhile', USE_A_CALLBACK);
    }
    if (!set || this.#scope.refusal()) return;
    if (set.othersWrites === this.#othersWrites) return this.#demand(`ROLLBACK TO SAVEPOINT ${this.#nameOf(set.slot)}`);
    this.#doom('undoing it would also undo a write that was not part of it', USE_A_CALLBACK);
  }

  #setPending(): void {
    for (; this.#covered < this.#stack.length; this.#covered++) {
      const savepoint = this.#stack[this.#covered] as Savepoint;
      if (savepoint.standIn) continue;
      const slot = this.#slots.free.pop() ?? ++this.#slots.count;
      const { context } = savepoint;
      savepoint.set = { slot, othersWrites: this.#othersWrites };
      void this.#demand(`SAVEPOINT ${this.#nameOf(slot)}`, context?.scope?.refusal() ? undefined : context);
    }
  }

  /** Under `withRollback`, several transactions share one session. */
  #nameOf(slot: number): string {
    return `\`txbound_orm_${slot} ${this.#scope.transaction.info.id}\``;
  }

  #doom(obstacle: string, advice: string): void {
    const why = `a connection's own transaction failed, and ${obstacle}`;
    this.#scope.doom(why, new TxboundError('TX_ROLLBACK_ONLY', `The rollback was not sent: ${why}. ${advice}`));
  }

  get #othersWrites(): number {
    return this.#scope.transaction.writes - this.#ownWrites;
  }

  get #slots(): Slots {
    const { transaction } = this.#scope;
    let slots = slotsByTransaction.get(transaction);
    if (!slots) slotsByTransaction.set(transaction, (slots = { free: [], count: 0 }));
    return slots;
  }

  #indexOf(name: string): number {
    const index = this.#byName.get(name);
    if (index !== undefined) return index;
    const message = `There is no savepoint ${text.quoted(name)} on this connection. Await each nested transaction before the next.`;
    throw new TxboundError('STATEMENT_REFUSED', message);
  }

  #dropFrom(index: number): void {
    this.#covered = Math.min(this.#covered, index);
    for (const { name, set } of this.#stack.splice(index)) {
      if (name !== undefined) this.#byName.delete(name);
      if (set) this.#slots.free.push(set.slot);
    }
  }

  /** The scope cannot succeed unless `sql` does. */
  #demand(sql: string, context?: Context): Promise<void> {
    return this.#send(sql, context).then(
      () => undefined,
      (error: unknown) => this.#scope.doom("a connection's savepoint failed", error),
    );
  }
}
