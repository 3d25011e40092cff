import { TxboundError } from '../errors.js';
import { after } from '../waiting.js';
import { Effect } from './effects.js';
import { endsTransaction, refusesCommit } from './server-errors.js';
import type { Job, Session } from './session.js';
import { tagComment, type Tag } from './tag.js';
import { Order, type Command, type Reply } from './wire.js';

/** How much longer a COMMIT that is already on the wire gets, once its transaction is out of time. */
const COMMIT_GRACE_MS = 500;

export interface Characteristics {
  readonly isolation?: string | undefined;
  readonly readOnly?: boolean | undefined;
  /** Takes the snapshot at the start, and not at the first read. */
  readonly consistentSnapshot?: boolean | undefined;
}

/**
 * The SQL of one transaction on one session. A direct session runs with `autocommit = 0`: there is no BEGIN, and a
 * statement sent ahead of a deadlock lands in a new transaction that is then rolled back. Behind a proxy there is a
 * START TRANSACTION, and the wire sends one command at a time.
 */
export class SqlTransaction {
  /** Procedures that were queued and are not yet known to have left the transaction intact. */
  readonly #procedures: Command[] = [];
  readonly #session: Session;
  readonly #tag: Tag;
  readonly #comment: string;
  readonly #onFailure: (why: string, error: Error) => void;
  #ended = false;
  #commit: Command | undefined;
  #graceTimer: NodeJS.Timeout | undefined;

  /** After `onFailure` the owner must call `rollBack` before it returns, or statements behind the failure would go. */
  constructor(session: Session, tag: Tag, onFailure: (why: string, error: Error) => void) {
    this.#session = session;
    this.#tag = tag;
    this.#comment = session.wire.pipelines ? '' : tagComment(tag);
    this.#onFailure = onFailure;
  }

  get inDoubt(): boolean {
    return this.#procedures.some(({ state }) => state !== 'queued');
  }

  begin({ isolation, readOnly, consistentSnapshot }: Characteristics): void {
    const { wire, settings } = this.#session;
    this.#session.onLost = (error) => this.#onFailure('its connection was lost', error);
    settings.forTransaction(this.#tag, (error) => this.#fail(error));

    const level = isolation && `ISOLATION LEVEL ${isolation.toUpperCase()}`;
    if (wire.pipelines && !consistentSnapshot) {
      if (level || readOnly)
        this.#send(`SET TRANSACTION ${[level, readOnly && 'READ ONLY'].filter(Boolean).join(', ')}`);
    } else {
      if (level) this.#send(`SET TRANSACTION ${level}`);
      const modes = [readOnly && ' READ ONLY', consistentSnapshot && ' WITH CONSISTENT SNAPSHOT'];
      this.#send(`${this.#comment}START TRANSACTION${modes.filter(Boolean).join(',')}`);
    }
  }

  run(job: Job): void {
    if (job.statement.has(Effect.Opaque)) return this.#runProcedure(job);
    const order = job.statement.has(Effect.Alone) ? Order.Alone : Order.Pipelined;
    this.#session.run(job, this.#comment, order, (_command, error, result, fields) => {
      job.reply(error, result, fields);
      if (error && this.#isFatal(error)) this.#fail(error, 'the server ended it');
    });
  }

  setSavepoint(depth: number): void {
    this.#send(`SAVEPOINT txbound_${depth}`);
  }

  rollBackToSavepoint(depth: number): void {
    this.#send(`ROLLBACK TO SAVEPOINT txbound_${depth}`);
  }

  commit(done: (outcome: 'committed' | 'rolled back' | 'unknown', error?: Error) => void): void {
    const session = this.#session;
    session.onLost = undefined;
    this.#commit = session.wire.send('COMMIT', Order.Alone, (error, result) => {
      clearTimeout(this.#graceTimer);
      session.noteEnd(error, result);
      if (!error) return done('committed');
      const state = this.#commit?.state ?? 'queued';
      const certain = state === 'queued' ? !this.inDoubt : state === 'answered' && refusesCommit(error);
      this.rollBack(error, () => done(certain ? 'rolled back' : 'unknown', error));
    });
  }

  hurryCommit(reason: Error): void {
    const { wire } = this.#session;
    if (this.#commit?.state === 'queued') wire.abandon(reason);
    else if (this.#commit?.state === 'sent') this.#graceTimer ??= after(COMMIT_GRACE_MS, () => wire.destroy(reason));
  }

  rollBack(reason: Error, done: () => void): void {
    this.#ended = true;
    this.#session.onLost = undefined;
    this.#session.recall(reason, 'ROLLBACK', done);
  }

  /**
   * The status flag cannot show that a procedure committed and carried on, but a savepoint set before it is then gone.
   * The savepoint waits for earlier replies: behind an unseen deadlock, the procedure could commit half the work.
   */
  #runProcedure(job: Job): void {
    const session = this.#session;
    let answer: Parameters<Reply> | undefined;
    this.#send('SAVEPOINT txbound_call', Order.Waits);
    const call = session.run(job, this.#comment, Order.Pipelined, (_command, ...reply) => (answer = reply));
    this.#procedures.push(call);

    session.wire.send('RELEASE SAVEPOINT txbound_call', Order.Blocks | Order.Patient, (error) => {
      if (!error) this.#procedures.splice(this.#procedures.indexOf(call), 1);
      if (!error || call.state === 'queued') return answer ? job.reply(...answer) : job.reply(error);
      const what =
        call.state === 'answered' ? 'ended the transaction' : 'was cut off, and may have ended the transaction';
      const doubt = new TxboundError(
        'COMMIT_UNKNOWN',
        `The procedure behind a ${job.statement.operation} ${what} (by COMMIT, ROLLBACK, DDL or a deadlock), so the ` +
          'work before it may or may not have committed. Check the data, and run such procedures outside transactions.',
        { cause: answer?.[0] ?? error },
      );
      job.reply(doubt);
      this.#fail(doubt, 'a procedure ended it');
    });
  }

  #send(sql: string, order: number = Order.Pipelined): void {
    if (!this.#ended) this.#session.wire.send(sql, order, (error) => error && this.#fail(error));
  }

  #isFatal(error: Error): boolean {
    return endsTransaction(error, this.#session.facts.rollsBackOnTimeout);
  }

  /** Without `why`, the failure is in SQL of the library's own, and the user's statements behind it get its error. */
  #fail(error: Error, why?: string): void {
    if (this.#ended) return;
    if (why === undefined || this.#commit) this.#session.wire.abandon(error);
    this.#onFailure(why ?? 'the server refused to set it up', error);
  }
}
