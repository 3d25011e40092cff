import type { Frame, FrameScope, FrameSource } from '../context/frame.js';
import { leaseOf, refuseControl } from '../database/routing.js';
import type { Client, Home, Lease, Source } from '../database/source.js';
import type { Query } from '../mysql/command.js';
import { Effect } from '../mysql/effects.js';
import { Watch } from '../observe/watch.js';
import type { Outcome } from '../transaction/lease.js';
import { enclosingTransactions } from '../transaction/propagation.js';
import { within } from '../waiting.js';

/** How long a transaction waits for earlier hooks, whose writes its rollback could otherwise undo. */
const HEAD_START_MS = 1000;

/** What all the work of one test shares. */
export interface Stage {
  readonly enclosing: FrameScope;
  readonly hooks: Promise<void>[];
  headStart?: Promise<unknown>;
  lastTurn?: Promise<void>;
}

/** The source inside `withRollback`. Its leases all run in the enclosing transaction, where BEGIN becomes SAVEPOINT. */
export class Sandbox implements FrameSource {
  /** `above` may be waiting for the work that this source serves. */
  constructor(
    private readonly stage: Stage,
    private readonly above?: SavepointLease,
  ) {}

  get enclosing(): FrameScope {
    return this.stage.enclosing;
  }

  serving(home: Home, frame: Frame): Source {
    const lend = (client: Client): Lease => new SavepointLease(home, client, this.stage, this.#leaseAbove(frame));
    return { keepsSession: true, keepsHistory: true, limitsStatements: false, lend };
  }

  outside(waiter: Frame | undefined): Sandbox {
    return new Sandbox(this.stage, waiter && this.#leaseAbove(waiter));
  }

  hookStarted(finished: Promise<void>): void {
    this.stage.hooks.push(finished);
    this.stage.headStart = Promise.all([this.stage.headStart, within(HEAD_START_MS, finished, () => undefined)]);
  }

  #leaseAbove(frame: Frame): SavepointLease | undefined {
    const leases = [...enclosingTransactions(frame).map(({ lease }) => lease), this.above];
    return leases.find((lease): lease is SavepointLease => lease instanceof SavepointLease && lease.open);
  }
}

class SavepointLease implements Lease {
  readonly inDoubt = false;
  readonly awaiting = 'application code';
  readonly watch: Watch;
  open = true;
  lastStream: Lease['lastStream'];
  /** Transactions beneath one another take turns, so that each can be undone alone. */
  lastTurn: Promise<void> | undefined;

  readonly #real: Lease;
  readonly #depth: number;
  /** Resolves at its turn. Undefined from then on, and for a plain statement, which never waits. */
  #turn: Promise<void> | undefined;
  #endTurn: (() => void) | undefined;
  /** Its own writes, and those of the work beneath it. */
  #writes = 0;
  /** How many writes others had made when each savepoint was set. */
  readonly #othersWritesAt = new Map<string, number>();
  readonly #waiting: (Query | (() => void))[] = [];

  constructor(
    readonly home: Home,
    private readonly client: Client,
    private readonly stage: Stage,
    private readonly above: SavepointLease | undefined,
  ) {
    this.#real = leaseOf(stage.enclosing.transaction, home);
    this.#depth = above ? above.#depth + 1 : 0;
    this.watch = new Watch(home.observer, client, client.frame.request, this);
    if (client.kind !== 'transaction') return;
    const line = above ?? stage;
    // A hook does not wait for itself.
    this.#turn = this.lastTurn = Promise.all([line.lastTurn, !client.frame.awaited && stage.headStart]).then(() => {
      this.#turn = undefined;
      for (const step of this.#waiting.splice(0)) this.#run(step);
    });
    line.lastTurn = Promise.all([this.#turn, new Promise<void>((end) => (this.#endTurn = end))]).then();
    this.setSavepoint('begin');
  }

  get threadId(): number | undefined {
    return this.#real.threadId;
  }

  send(query: Query): void {
    this.lastStream = query.stream ?? this.lastStream;
    this.#run(query);
  }

  setSavepoint(name: string): void {
    this.#run(() => {
      this.#othersWritesAt.set(name, this.#othersWrites);
      if (!this.stage.enclosing.refusal()) this.#real.setSavepoint(this.#qualified(name));
    });
  }

  rollBackToSavepoint(name: string): void {
    this.#run(() => {
      const { enclosing } = this.stage;
      if (this.#othersWritesAt.get(name) !== this.#othersWrites) enclosing.doom(OVERLAP, new Error(OVERLAP));
      if (!enclosing.refusal()) this.#real.rollBackToSavepoint(this.#qualified(name));
    });
  }

  commit(done: (outcome: Outcome, error?: unknown) => void): void {
    const refusal = this.stage.enclosing.refusal();
    this.#end();
    done(refusal ? 'rolled back' : 'committed', refusal);
  }

  /** A statement cannot be stopped without ending the enclosing transaction. */
  rollBack(reason: () => Error, done: () => void): void {
    if (this.client.kind !== 'transaction') this.stage.enclosing.transaction.interrupt(reason());
    else if (!this.#turn) this.rollBackToSavepoint('begin');
    for (const step of this.#waiting.splice(0)) if (typeof step === 'object') step.settle(reason());
    this.#end();
    done();
  }

  called(): void {}

  hurryCommit(): void {}

  withdraw(): void {}

  kill(): void {}

  get #othersWrites(): number {
    return this.stage.enclosing.transaction.writes - this.#writes;
  }

  /** Siblings take turns, so they can share their names, which keeps the server's list short. */
  #qualified(name: string): string {
    return `test${this.#depth}_${name}`;
  }

  #run(step: Query | (() => void)): void {
    if (this.#turn) return void this.#waiting.push(step);
    if (typeof step === 'function') return step();
    const { enclosing } = this.stage;
    try {
      refuseControl(step.statement, enclosing.transaction);
    } catch (error) {
      return step.settle(error as Error);
    }
    const refusal = enclosing.refusal();
    if (refusal) return step.settle(refusal);
    if (step.statement.has(Effect.Writes)) this.#countWrite();
    step.joined = true;
    this.#real.send(step);
  }

  #countWrite(): void {
    this.#writes++;
    if (this.above) this.above.#countWrite();
    else this.stage.enclosing.transaction.writes++;
  }

  #end(): void {
    this.open = false;
    this.#endTurn?.();
  }
}

const OVERLAP = 'a transaction inside it failed, and undoing that would also undo a write that was not part of it';
