import { performance } from '../clock.js';
import { TxboundError } from '../errors.js';
import type { Link } from '../list.js';
import { Order, Query, type Reply } from '../mysql/command.js';
import { Effect } from '../mysql/effects.js';
import type { ManualControl } from '../mysql/manual-control.js';
import { judgePlain } from '../mysql/plain-statement.js';
import type { RowStream } from '../mysql/row-stream.js';
import type { Session } from '../mysql/session.js';
import { SqlTransaction } from '../mysql/sql-transaction.js';
import type { Refusal } from '../observe/messages.js';
import { Watch, type OpenCall } from '../observe/watch.js';
import type { Borrow, Borrower } from '../pool/pool.js';
import type { Outcome } from '../transaction/lease.js';
import type { Client, Home, Lease } from './source.js';

const TURNED_AWAY_MS = 100;

/** The side of a source that hands out sessions. */
export interface Lender {
  /** A reservation's own lease, and what its statements have left open. */
  readonly lease?: SessionLease;
  readonly manual?: ManualControl;
  /** Calls `granted` or `turnAway`, perhaps at once. It is called again if the session was dead. */
  enqueue(lease: SessionLease, since: number, from?: SessionLease): void;
  /** Takes back the session, or the place in the queue. */
  takeBack(lease: SessionLease): void;
  /** Hears that the holder of `lease` has called `dependency`. */
  called(lease: SessionLease, dependency: string): void;
  /** Sets the session up for a plain statement. */
  prepare(session: Session, query: Query): void;
}

/** One use of one session, from asking for it to giving it back. */
export class SessionLease implements Lease, Borrower<Session> {
  state: 'new' | 'waiting' | 'holding' | 'ending' | 'ended' = 'new';
  /** Both are kept after the session is given back. */
  session: Session | undefined;
  threadId: number | undefined;
  lastStream: RowStream | undefined;
  /** Those of all its statements so far. */
  effects = 0;
  /** For a reservation, the lease that has its session now. */
  inner: SessionLease | undefined;
  /** The lease that gets its session next, as it is, in place of the pool. */
  heir: SessionLease | undefined;
  readonly watch: Watch;
  /** Its lender's records of it. */
  borrow: Borrow<Session, this> | undefined;
  link: Link<SessionLease> | undefined;

  /** Statements and savepoints, kept until a session has shown that it is alive. */
  #steps: (Query | string)[] = [];
  #sql: SqlTransaction | undefined;
  #askedAt = 0;
  #endedBy: Error | undefined;
  #interrupted = false;

  constructor(
    readonly home: Home,
    readonly lender: Lender,
    readonly client: Client,
  ) {
    this.watch = new Watch(home.observer, client, client.frame.request, this, lender.lease?.watch);
  }

  get route(): string {
    return this.watch.route;
  }

  get name(): string {
    return this.client.plan.name ?? this.client.kind;
  }

  get isStatement(): boolean {
    return this.client.kind === 'statement';
  }

  get openCalls(): readonly OpenCall[] {
    return this.inner?.client.openCalls ?? this.client.openCalls ?? [];
  }

  get finished(): boolean {
    return this.state === 'ended' && !this.#interrupted;
  }

  get inDoubt(): boolean {
    return this.#sql?.inDoubt ?? false;
  }

  get awaiting(): string {
    const inFlight = this.session?.wire.inFlight ?? [];
    if (inFlight.some(({ stream }) => stream?.heldBack)) return "its stream's reader";
    return inFlight.length > 0 ? 'MySQL' : 'application code';
  }

  /** With `from`, it takes over the session of that lease, which has ended. */
  request(from?: SessionLease): void {
    this.state = 'waiting';
    this.watch.waiting((this.#askedAt ||= performance.now()));
    this.lender.enqueue(this, this.#askedAt, from);
  }

  send(query: Query): void {
    query.reply = this.#answered;
    this.effects |= query.statement.effects;
    this.lastStream = query.stream ?? this.lastStream;
    if (this.state === 'new') this.request();
    if (this.#endedBy) query.settle(this.#endedBy);
    else this.#run(query);
  }

  called(dependency: string): void {
    if (this.state !== 'holding') return;
    this.watch.called(dependency);
    this.lender.called(this, dependency);
  }

  setSavepoint(name: string): void {
    this.#run(`SAVEPOINT ${name}`);
  }

  rollBackToSavepoint(name: string): void {
    this.#run(`ROLLBACK TO SAVEPOINT ${name}`);
  }

  commit(done: (outcome: Outcome, error?: unknown) => void): void {
    const finish = (outcome: Outcome, error?: Error): void => {
      this.end(error, outcome);
      done(outcome, error);
    };
    // Without a session, whatever still waits belongs to an abandoned stream, or to a savepoint that has rolled back.
    if (!this.#sql) return finish('committed');
    this.state = 'ending';
    this.watch.ending('COMMIT');
    this.#sql.commit(finish);
  }

  hurryCommit(reason: Error): void {
    this.#sql?.hurryCommit(reason);
  }

  rollBack(reason: () => Error, done: (doubt?: string) => void): void {
    const { session, state } = this;
    if (state === 'ending' || state === 'ended') return done();
    const finish = (doubt?: string): void => {
      this.end(session ? undefined : reason(), doubt ? 'unknown' : 'rolled back');
      done(doubt);
    };
    if (!session) return finish();
    this.state = 'ending';
    if (this.#sql) {
      this.watch.ending('ROLLBACK');
      this.#sql.rollBack(reason(), finish);
    } else {
      session.wire.abandon(reason());
      // The rest of a transaction that was begun by hand could commit without a statement that is only stopped.
      session.recall(reason(), 'DO 0', () => finish(), !this.lender.manual?.isOpen);
    }
  }

  withdraw(reason: Error): void {
    if (this.state === 'waiting') this.turnAway(reason);
  }

  kill(reason: Error): void {
    if (this.state === 'ending') this.session?.wire.destroy(reason);
  }

  /** Gives back the session, or the place in the queue. Statements that still wait for one fail with `error`. */
  end(error?: Error, outcome?: Outcome): void {
    if (this.state === 'ended') return;
    this.state = 'ended';
    this.#endedBy = error;
    if (this.client.interrupted) (this.lender.lease ?? this).#interrupted = true;
    this.watch.ended(error, this.client.kind === 'transaction' ? outcome : undefined);
    this.#letGo();
    for (const step of this.#steps.splice(0)) {
      if (step instanceof Query && !step.settled) step.settle(error ?? neverSent());
    }
  }

  suits(session: Session): boolean {
    return this.client.kind === 'connection' || session.mode.suits(this.client.kind === 'transaction');
  }

  granted(session: Session, stale: boolean): void {
    const { client, lender } = this;
    const isTransaction = client.kind === 'transaction';
    const obstacle = isTransaction && lender.manual?.obstacleToTransaction(session.mode.beginsExplicitly);
    if (obstacle) return this.turnAway(new TxboundError('TX_PROPAGATION', `A transaction cannot begin: ${obstacle}.`));

    this.state = 'holding';
    this.session = session;
    this.threadId = session.facts.threadId;
    if (!lender.lease) session.lend(stale, isTransaction || client.kind === 'connection', (error) => this.#lost(error));
    this.watch.granted();
    if (client.openCalls?.length) for (const { target } of client.openCalls) this.called(target);
    if (isTransaction) {
      this.#sql = new SqlTransaction(session, (why, error) => client.doom?.(why, error));
      this.#sql.begin(this.watch.tag, client.plan.options ?? {});
    }
    if (this.#steps.length > 0) for (const step of this.#steps.splice(0)) this.#run(step);
    client.granted?.();
  }

  refused(refusal: Refusal<SessionLease>): void {
    this.turnAway(this.home.observer.refused(refusal, this.watch));
  }

  /** It gets no session. */
  turnAway(error: Error): void {
    this.end(error, 'rolled back');
    this.client.doom?.('it got no connection', error);
  }

  #run(step: Query | string): void {
    const { session } = this;
    if (!session || session.unproven) this.#steps.push(step);
    if (!session) return;
    if (typeof step === 'string') return this.#sql?.sendSavepoint(step);
    if (step.settled) return;
    step.state = 'queued';
    step.startTimeout();
    this.watch.sent(step, session.wire.backslashEscapes);
    if (this.#sql) return this.#sql.send(step);
    // A read can run again elsewhere, so it need not wait for a stale session's check. Where no ping can go beside it,
    // only an age limit bounds its wait.
    if (step.statement.has(Effect.Writes)) session.check(Order.Blocks);
    else if (session.wire.pipelines || (this.lender.lease ?? this).client.maxAgeMs === Infinity)
      session.check(Order.Pipelined);
    this.lender.prepare(session, step);
    session.send(step, this.watch.tag);
  }

  readonly #answered: Reply = (error, command, rows, fields) => {
    const query = command as Query;
    const session = this.session as Session;
    if (error && this.#wasDead(session) && this.#mayRunAgain(query, session)) return;
    if (!session.unproven) this.#steps.length = 0;
    this.watch.answered(query, error);

    if (this.#sql) {
      const ending = this.#sql.endedBy(query, error);
      query.settle(ending ?? error, rows, fields);
      if (ending) this.#sql.fail(ending, 'the server ended it');
    } else {
      this.lender.manual?.note(query, error, rows);
      const failure = judgePlain(session, query, error, this.lender.lease !== undefined);
      this.#steps.length = 0;
      if (this.state === 'holding') this.end();
      query.settle(failure, rows, fields);
    }
  };

  /** Whether a stale session has turned out to be dead, so that the work can move to another. */
  #wasDead(session: Session): boolean {
    return session.unproven && session.wire.lost !== undefined && this.state === 'holding';
  }

  /** A read with no ping ahead of it was only turned away if it failed at once. Later, somebody may have killed it. */
  #mayRunAgain({ state, statement, stream }: Query, { wire }: Session): boolean {
    if (state === 'queued') return true;
    const neverRan = wire.pipelines || performance.now() - this.#askedAt < TURNED_AWAY_MS + wire.roundTripMs;
    return neverRan && !statement.has(Effect.Writes) && !stream?.started;
  }

  #lost(error: Error): void {
    if (this.inner) this.inner.#lost(error);
    if (this.state !== 'holding') return;
    if (!this.#wasDead(this.session as Session)) return this.client.doom?.('its connection was lost', error);
    this.state = 'waiting';
    this.#sql = undefined;
    if (!this.lender.lease) this.#letGo();
    this.session = undefined;
    if (!this.lender.lease) this.request();
  }

  #letGo(): void {
    if (!this.lender.lease) this.session?.takeBack();
    this.lender.takeBack(this);
  }
}

function neverSent(): TxboundError {
  return new TxboundError('TX_CLOSED', 'A statement was not sent, because its transaction ended first.');
}
