import { Deadline } from '../deadline.js';
import { TxboundError } from '../errors.js';
import { Order, Status, type Command, type Query, type Reply } from './command.js';
import { Effect } from './effects.js';
import type { Characteristics } from './modes.js';
import { endsTransaction, refusesCommit } from './server-errors.js';
import type { Session } from './session.js';
import type { Tag } from './tag.js';

/** How much longer a COMMIT that is already on the wire gets, once its transaction is out of time. */
const COMMIT_GRACE_MS = 500;
const INCOMPLETE_ROLLBACK = 1196;

/**
 * With both checks off, MariaDB loads empty tables in bulk. A duplicate key then undoes the transaction's earlier
 * inserts, even under IGNORE, and no flag says so. This statement fails where both are off.
 */
const REQUIRE_CHECKS = 'SET unique_checks = IF(@@unique_checks OR @@foreign_key_checks, @@unique_checks, 2)';

/** No flag shows that a procedure committed and carried on, but a savepoint that was set before it is then gone. */
interface Procedure {
  readonly call: Query;
  /** Releases that savepoint. It waits for the next statement, which may want the procedure's row count or warnings. */
  check?: Command;
}

/** The SQL of one transaction on one session, and the watch for the server ending it. */
export class SqlTransaction {
  /** Those that were queued, and are not yet known to have left the transaction intact. */
  readonly #procedures: Procedure[] = [];
  /** Set where each statement carries it. */
  #tag: Tag | undefined;
  /** Whether a reply has shown the transaction open. In direct mode it opens at the first use of a table. */
  #opened = false;
  #ended = false;
  /** Why some of the work may have committed. */
  #doubt: string | undefined;
  #checksInDoubt: boolean;
  #commit: Command | undefined;
  #commitLimit: Deadline | undefined;

  /** After `onFailure` the owner must call `rollBack` before it returns, or statements behind the failure would go. */
  constructor(
    private readonly session: Session,
    private readonly onFailure: (why: string, error: Error) => void,
  ) {
    this.#checksInDoubt = session.changed || session.facts.skipsChecks === true;
  }

  get inDoubt(): boolean {
    return this.#doubt !== undefined || this.#procedures.some(isUnchecked);
  }

  begin(tag: Tag, characteristics: Characteristics): void {
    const { session } = this;
    session.askedForReadOnly = characteristics.readOnly === true;
    session.check();
    if (session.mode.beginsExplicitly) this.#tag = tag;
    session.mode.begin(tag, characteristics, session.unproven ? Order.Blocks : 0, this.#ownReply);
  }

  send(query: Query): void {
    const { statement } = query;
    const isCall = statement.has(Effect.RunsProcedure);
    if (statement.has(Effect.ReadsDiagnostics)) {
      // A write must not go unless the flags of a procedure's reply have shown that a transaction is still open.
      const last = this.#procedures.at(-1);
      if (isCall || (statement.has(Effect.Writes) && last && !last.check && last.call.status === undefined)) {
        return query.reply?.(refused(HIDDEN_DIAGNOSTICS), query);
      }
    } else {
      this.#checkProcedure();
      if (this.#checksInDoubt && this.session.facts.mariadb && statement.has(Effect.Writes)) this.#requireChecks();
    }
    if (isCall) {
      // The savepoint waits for earlier replies: behind an unseen deadlock, the procedure could commit half the work.
      this.#sendOwn('SAVEPOINT txbound_call', Order.Waits);
      this.#procedures.push({ call: query });
    }
    this.#checksInDoubt ||= statement.changesSession;
    this.session.send(query, this.#tag);
  }

  sendSavepoint(sql: string): void {
    this.#checkProcedure();
    this.#sendOwn(sql, Order.Pipelined);
  }

  /** If the reply to `query` shows that the server has ended the transaction, the error for that. */
  endedBy({ statement, status = 0, state }: Query, error: Error | undefined): Error | undefined {
    if (this.#ended) return undefined;
    const { facts, mode } = this.session;
    const open = (status & Status.InTransaction) !== 0;
    const flagsSayEnded = !open && (this.#opened || (status & Status.Autocommit && !mode.beginsExplicitly));
    this.#opened ||= open;
    if (error ? !endsTransaction(error, facts.rollsBackOnTimeout) : !flagsSayEnded) return undefined;
    const { operation } = statement;
    if (state !== 'queued' && statement.has(error ? Effect.RunsProcedure : Effect.Alone)) {
      return this.#unknown(`a ${operation} statement, or the procedure behind it, ended it or was cut off`, error);
    }
    const message = `The server rolled the transaction back during a ${operation} statement, and reported no error. MariaDB does that after a deadlock in DO: use SELECT.`;
    return error ?? new TxboundError('TX_ROLLBACK_ONLY', message);
  }

  /** Without `why`, the failure is in SQL of the library's own, and the user's statements behind it get its error. */
  fail(error: Error, why?: string): void {
    const { session } = this;
    if (this.#ended || (session.unproven && session.wire.lost)) return;
    if (why === undefined || this.#commit) session.wire.abandon(error);
    this.onFailure(why ?? 'the server refused to set it up', error);
  }

  commit(done: (outcome: 'committed' | 'rolled back' | 'unknown', error?: Error) => void): void {
    this.#checkProcedure();
    this.#commit = this.session.end('COMMIT', (error, command) => {
      this.#commitLimit?.cancel();
      this.session.askedForReadOnly = false;
      if (!error) return done('committed');
      const certain = command.state === 'queued' || (command.state === 'answered' && refusesCommit(error));
      this.rollBack(error, (doubt) => done(certain && !doubt ? 'rolled back' : 'unknown', error));
    });
  }

  hurryCommit(reason: Error): void {
    const { wire } = this.session;
    if (this.#commit?.state === 'queued') wire.abandon(reason);
    else if (this.#commit?.state === 'sent') {
      this.#commitLimit ??= new Deadline(wire.dueAt(COMMIT_GRACE_MS, 1), () => wire.destroy(reason));
    }
  }

  rollBack(reason: Error, done: (doubt?: string) => void): void {
    this.#ended = true;
    this.session.wire.abandon(reason);
    const last = this.#procedures.findLast(isUnchecked);
    if (last && (last.check?.state ?? 'queued') === 'queued') last.check = this.#release();
    this.session.recall(reason, 'ROLLBACK', (result) => {
      this.session.askedForReadOnly = false;
      if (this.#procedures.some(isUnchecked)) this.#doubt ??= PROCEDURE;
      if (this.#doubt || !result?.warningStatus) return done(this.#doubt);
      // Other warnings are about temporary tables.
      this.session.firstWarning().then(
        (code) => done(code === INCOMPLETE_ROLLBACK ? NOT_TRANSACTIONAL : undefined),
        () => done(UNREAD_WARNING),
      );
    });
  }

  readonly #ownReply: Reply = (error, command) => {
    if (error) this.fail(error);
    else if ((command.status as number) & Status.InTransaction) this.#opened = true;
  };

  #sendOwn(sql: string, order: number, reply = this.#ownReply): void {
    if (!this.#ended) this.session.wire.send(sql, order, reply);
  }

  #checkProcedure(): void {
    const last = this.#procedures.at(-1);
    if (!last || last.check || this.#ended) return;
    last.check = this.#release((error, command) => {
      if (!error) this.#procedures.shift();
      else this.fail(command.state === 'answered' && isUnchecked(last) ? this.#unknown(PROCEDURE, error) : error);
    });
  }

  #release(reply?: Reply): Command {
    return this.session.wire.send('RELEASE SAVEPOINT txbound_call', Order.Alone, reply);
  }

  #requireChecks(): void {
    this.#checksInDoubt = false;
    this.#sendOwn(REQUIRE_CHECKS, Order.Blocks | Order.SetsUp, (error, command) => {
      if (error) this.fail(command.state === 'answered' ? refused(CHECKS_OFF) : error);
    });
  }

  #unknown(why: string, cause: Error | undefined): TxboundError {
    const message = `The transaction may or may not have committed: ${(this.#doubt ??= why)}. Check the data, and run such statements outside transactions.`;
    return new TxboundError('COMMIT_UNKNOWN', message, { cause });
  }
}

function isUnchecked({ call, check }: Procedure): boolean {
  return call.state !== 'queued' && check?.status === undefined;
}

function refused(why: string): TxboundError {
  return new TxboundError('STATEMENT_REFUSED', `A statement was not sent: ${why}.`);
}

const PROCEDURE = 'a procedure ended it (by COMMIT, ROLLBACK, DDL or a deadlock), or was cut off and may have';
const NOT_TRANSACTIONAL = 'it wrote to a table that cannot roll back, such as a MyISAM one, and those writes stay';
const UNREAD_WARNING = 'the server warned about its rollback, and the warning could not be read';
const HIDDEN_DIAGNOSTICS =
  'the savepoint that guards a procedure would hide the row count or warnings that it reads. Pass them as values';
const CHECKS_OFF =
  'with unique_checks and foreign_key_checks both off, MariaDB can undo earlier inserts of a transaction in silence. ' +
  'Leave unique_checks on';
