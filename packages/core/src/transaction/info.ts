interface Facts {
  readonly plan: { readonly name: string };
  readonly lease: { readonly threadId: number | undefined } | undefined;
  readonly signal: AbortSignal;
}

/** What the application sees of a transaction. There is no commit or rollback here to forget. */
export class TransactionInfo {
  readonly id: string;
  readonly #facts: Facts;

  /** @internal */
  constructor(id: string, facts: Facts) {
    this.id = id;
    this.#facts = facts;
  }

  get name(): string {
    return this.#facts.plan.name;
  }

  /** The id that `SHOW PROCESSLIST` and `innodb_trx` show. Undefined before the first statement. */
  get threadId(): number | undefined {
    return this.#facts.lease?.threadId;
  }

  /** Aborts as soon as the transaction can no longer commit, with the cause as its reason. */
  get signal(): AbortSignal {
    return this.#facts.signal;
  }
}
