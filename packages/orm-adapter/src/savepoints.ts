import { TxboundError } from 'txbound';
import { text, type Context, type Scope, type Transaction } from 'txbound/adapter';

interface Savepoint {
  /** The library's name for it. Undefined once a later one has taken that name. */
  name: string | undefined;
  /** Where the library asked for it. It must follow that scope's savepoint, which a rollback to it would else remove. */
  readonly context: Context | undefined;
  /** The transaction's counts when it was asked for. */
  readonly before: { readonly hooks: number; readonly writes: number };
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

const slotsByTransaction = new WeakMap<Transaction, Slots>();

/**
 * The savepoints of one library transaction. They are not scopes, because the library's callback runs in its caller's
 * context, and whatever else runs there reaches the same connection. So each remembers how many writes others had
 * made, and a rollback that would undo one of theirs dooms the scope instead.
 */
export class Savepoints {
  readonly #scope: Scope;
  readonly #send: Send;
  readonly #stack: Savepoint[] = [];
  readonly #byName = new Map<string, number>();
  #ownWrites = 0;

  constructor(scope: Scope, send: Send) {
    this.#scope = scope;
    this.#send = send;
  }

  add(name: string, context?: Context): void {
    const older = this.#stack[this.#byName.get(name) ?? -1];
    if (older) older.name = undefined;
    const { hooks, writes } = this.#scope.transaction;
    this.#byName.set(name, this.#stack.push({ name, context, before: { hooks: hooks.length, writes } }) - 1);
  }

  /** Calls `submit`, which queues one of the library's statements, behind the savepoints that are still unset. */
  cover<T>(submit: () => T): T {
    const { transaction } = this.#scope;
    const stack = this.#stack;
    for (let index = stack.findLastIndex(({ set }) => set) + 1; index < stack.length; index++) {
      const { free } = this.#slots;
      const slot = free.pop() ?? ++this.#slots.count;
      const savepoint = stack[index] as Savepoint;
      savepoint.set = { slot, othersWrites: this.#othersWrites };
      void this.#demand(
        `SAVEPOINT ${this.#nameOf(slot)}`,
        savepoint.context?.scope?.refusal() ? undefined : savepoint.context,
      );
    }
    const before = transaction.writes;
    const result = submit();
    this.#ownWrites += transaction.writes - before;
    return result;
  }

  /** Forgets `name` and the later ones. Nothing is sent: the next savepoint in the same slot replaces it. */
  release(name: string): void {
    this.#dropFrom(this.#indexOf(name));
  }

  /** Undoes the work since `name`, which stays. */
  async rollBackTo(name: string): Promise<void> {
    const index = this.#indexOf(name);
    const { set, before } = this.#stack[index] as Savepoint;
    this.#dropFrom(index + 1);
    const { hooks, writes } = this.#scope.transaction;
    // Nothing shows whether a hook or response tells of the undone work or someone else's.
    if (writes !== before.writes && hooks.slice(before.hooks).some(({ kind }) => kind === 'afterCommit')) {
      return this.#doom(
        'an afterCommit hook was registered or a response begun meanwhile',
        "Use withTransaction() with propagation 'nested'.",
      );
    }
    if (!set || this.#scope.refusal()) return;
    if (set.othersWrites === this.#othersWrites) return this.#demand(`ROLLBACK TO SAVEPOINT ${this.#nameOf(set.slot)}`);

    const advice = "Inside that transaction's callback, write only through the handle that it was given.";
    this.#doom('undoing it would also undo a write that was not part of it', advice);
  }

  /** Under `withRollback`, several transactions share one session. */
  #nameOf(slot: number): string {
    return `\`txbound_orm_${slot} ${this.#scope.transaction.info.id}\``;
  }

  #doom(obstacle: string, advice: string): void {
    const why = `a query builder's transaction failed, and ${obstacle}`;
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
    for (const { name, set } of this.#stack.splice(index)) {
      if (name !== undefined) this.#byName.delete(name);
      if (set) this.#slots.free.push(set.slot);
    }
  }

  /** The scope cannot succeed unless `sql` does. */
  #demand(sql: string, context?: Context): Promise<void> {
    return this.#send(sql, context).then(
      () => undefined,
      (error: unknown) => this.#scope.doom("a query builder's savepoint failed", error),
    );
  }
}
