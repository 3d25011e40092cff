import { TxboundError } from '../errors.js';
import type { TxboundEvent } from '../events.js';
import { Effect } from '../mysql/effects.js';
import type { Job, Session } from '../mysql/session.js';
import { SqlTransaction } from '../mysql/sql-transaction.js';
import type { Span } from '../telemetry/spans.js';
import type { Outcome, Resource } from '../transaction/resource.js';
import type { Scope } from '../transaction/scope.js';
import type { Transaction } from '../transaction/transaction.js';
import { Borrow } from './borrow.js';
import type { Lending } from './lending.js';

/** What was asked for before the session came. A step with a job is a statement; the others are savepoints. */
interface Step {
  readonly job?: Job;
  readonly run: (sql: SqlTransaction, session: Session) => void;
}

/** A transaction's borrow: made by its first statement, and given back by its end. */
export class TransactionBorrow extends Borrow implements Resource {
  readonly #transaction: Transaction;
  #sql: SqlTransaction | undefined;
  #steps: Step[] = [];
  #requested = false;

  constructor(lending: Lending, transaction: Transaction) {
    const { id, plan, startedAt, span, maxAgeMs = lending.config.maxAgeMs } = transaction;
    super(lending, transaction.frame, {
      kind: 'transaction',
      id,
      name: plan.name,
      callSite: plan.callSite,
      startedAt,
      maxAgeMs,
      span,
    });
    this.#transaction = transaction;
  }

  get inDoubt(): boolean {
    return this.#sql?.inDoubt ?? false;
  }

  /** Runs `job` as part of `scope`, which has accepted it. */
  run(scope: Scope, job: Job): void {
    const { statement, via, options } = job;
    let running = true;
    const leave = (): void => {
      if (running) scope.leave();
      running = false;
    };
    const counted: Job = {
      statement,
      via,
      options,
      reply(error, result, fields) {
        leave();
        job.reply(error, result, fields);
      },
    };
    if (typeof via === 'object') via.onAbandoned = leave;
    // InnoDB can drop a lock with the savepoint that came before it, so a lock counts as a write.
    scope.enter(
      statement.has(Effect.Writes | Effect.Locks) || this.#transaction.plan.options.isolation === 'serializable',
    );

    if (this.#sql && this.session) return this.#send(counted, this.#sql, this.session);
    this.#steps.push({ job: counted, run: (sql, session) => this.#send(counted, sql, session) });
    if (this.#requested) return;
    this.#requested = true;
    this.request();
  }

  setSavepoint(depth: number): void {
    this.#step((sql) => sql.setSavepoint(depth));
  }

  rollBackToSavepoint(depth: number): void {
    this.#step((sql) => sql.rollBackToSavepoint(depth));
  }

  commit(done: (outcome: Outcome, error?: unknown) => void): void {
    if (!this.#sql) {
      // Whatever still waits belongs to an abandoned stream, or to a savepoint that has rolled back.
      this.#dropSteps(this.#transaction.closed());
      this.#end('committed', undefined, undefined);
      return done('committed');
    }
    const span = this.owner.span?.child('COMMIT', 'client');
    this.#sql.commit((outcome, error) => {
      this.#end(outcome, span, error);
      done(outcome, error);
    });
  }

  hurryCommit(reason: Error): void {
    this.#sql?.hurryCommit(reason);
  }

  rollBack(reason: Error, done: () => void): void {
    const span = this.#sql && this.owner.span?.child('ROLLBACK', 'client');
    const finish = (): void => {
      this.#end(this.inDoubt ? 'unknown' : 'rolled back', span, undefined);
      done();
    };
    this.#dropSteps(reason);
    if (this.#sql) this.#sql.rollBack(reason, finish);
    else finish();
  }

  report(event: TxboundEvent): void {
    this.lending.report(event);
  }

  waitFor(work: Promise<void>): void {
    this.lending.waitFor(work);
  }

  suits(session: Session): boolean {
    return !session.settings.autocommits || !session.wire.pipelines;
  }

  interrupt(error: Error): void {
    this.#transaction.interrupt(error);
  }

  turnedAway(error: Error): void {
    this.#dropSteps(error);
    this.giveBack(error);
    this.#transaction.root.doom('it got no connection', error);
  }

  protected use(session: Session): void {
    const obstacle = this.pin?.manual.obstacleToTransaction(session);
    if (obstacle) {
      return this.turnedAway(new TxboundError('TX_PROPAGATION', `${this.#transaction} cannot begin: ${obstacle}.`));
    }
    if (session.wire.lost) return this.turnedAway(session.wire.lost);

    const { root, plan } = this.#transaction;
    const sql = (this.#sql = new SqlTransaction(session, this.tag, (why, error) => root.doom(why, error)));
    this.owner.span?.set(this.where());
    // A test's sandbox is meant to be long.
    if (!this.#transaction.isSandbox) this.watchForSlowness();
    session.wire.together(() => {
      sql.begin(plan.options);
      for (const step of this.#steps.splice(0)) step.run(sql, session);
    });
  }

  protected override awaiting(): string {
    const calls = new Set(this.#transaction.openCalls);
    return calls.size > 0 ? [...calls].join(', ') : super.awaiting();
  }

  #step(run: (sql: SqlTransaction) => void): void {
    if (this.#sql) run(this.#sql);
    else this.#steps.push({ run });
  }

  #send(job: Job, sql: SqlTransaction, session: Session): void {
    sql.run(this.observed(job, session, this.owner.span?.child(job.statement.operation, 'client')));
  }

  #dropSteps(reason: Error): void {
    for (const { job } of this.#steps.splice(0)) job?.reply(reason);
  }

  #end(outcome: Outcome, span: Span | undefined, error: Error | undefined): void {
    span?.set(this.where()).end(error && { error });
    this.lending.metrics.transaction(performance.now() - this.owner.startedAt, outcome);
    this.giveBack();
  }
}
