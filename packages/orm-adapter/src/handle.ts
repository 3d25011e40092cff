import { TxboundError } from 'txbound';
import {
  copyValues,
  currentContext,
  describeSql,
  type Context,
  type ReservedSession,
  type RowStream,
  type Settings,
  type Statement,
} from 'txbound/adapter';
import { Backlog } from './backlog.js';
import { controlOf, type Control } from './control.js';
import { JoinedTransaction } from './joined-transaction.js';
import { anew, transactionEnded, type LibraryTransaction } from './library-transaction.js';
import { LoneStatement } from './lone-statement.js';
import { OwnTransaction } from './own-transaction.js';
import type { Call, Result, Sender } from './sender.js';
import { avoidOccupied, occupy } from './occupied-sessions.js';

/**
 * What `getConnection` lends. Taken inside a transaction it holds nothing, and outside one it pins a connection. It
 * turns the library's transaction control into a `LibraryTransaction`, and decides where each statement runs.
 */
export class Handle {
  /** Set where the stack that takes a connection shows only the library. Its first statement's then stands in. */
  blamesFirstStatement = false;

  readonly #sender: Sender;
  /** The context in which it was taken. */
  readonly #home: Context;
  /** Undefined if it was taken inside a transaction. */
  #session: ReservedSession | undefined;
  /** False where the session is that of `withConnection`. */
  readonly #ownsSession: boolean;
  readonly #backlog = new Backlog();
  /** Why it takes no more work: `released`, or the error that its connection was taken away with. */
  #end: 'released' | Error | undefined;
  #transaction: LibraryTransaction | undefined;
  /** A SET TRANSACTION that waits for its BEGIN. */
  #next: { readonly call: Call; readonly settings: Settings } | undefined;
  #rollingBack = false;
  #latest: 'nothing' | 'begin' | 'statement' = 'nothing';
  /** Whether its pinned session has variables, temporary tables or named locks. */
  #hasSessionState = false;
  #used = false;
  #lone: LoneStatement | undefined;

  /** `entry` is the method that the library called. */
  static take(sender: Sender, entry: (...args: never[]) => unknown): Promise<Handle> {
    return new Promise((resolve, reject) => {
      const caller = currentContext();
      if (caller.joins) return resolve(new Handle(sender, caller, undefined, false));
      const context = avoidOccupied(caller, sender);
      const shared = sender.attachment.reservedIn(context);
      if (shared) return resolve(new Handle(sender, context, shared, false));

      const session = sender.attachment.reserve(context, entry);
      const handle = new Handle(sender, context, session, true);
      const takenAway = (error: Error): void => {
        handle.#end ??= error;
        handle.#inTurn(() => handle.#transaction?.abandon(error));
        reject(error);
      };
      session.hold({ granted: () => resolve(handle), failed: takenAway });
    });
  }

  private constructor(sender: Sender, home: Context, session: ReservedSession | undefined, ownsSession: boolean) {
    this.#sender = sender;
    this.#home = home;
    this.#session = session;
    this.#ownsSession = ownsSession;
  }

  get threadId(): number | undefined {
    return this.#end ? undefined : (this.#session?.lease ?? this.#home.scope?.transaction.info)?.threadId;
  }

  /** Whether it is live and has been given nothing to run. */
  get untouched(): boolean {
    return !this.#used && !this.#end;
  }

  run(call: Call): Promise<Result> {
    try {
      const text = typeof call.sql === 'string' ? call.sql : call.sql?.sql;
      const statement = describeSql(typeof text === 'string' ? text : '');
      const control = statement.endsTransaction ? controlOf(statement) : undefined;
      // A ROLLBACK that failed would take the place of the error that led to it.
      if (this.#end instanceof Error && control?.is.startsWith('rollback')) return Promise.resolve(done());
      if (this.#end) throw this.#end === 'released' ? new TxboundError('TX_CLOSED', RELEASED) : anew(this.#end);
      this.#lone = undefined;
      if (!this.#used) return this.#dispatchFirst(call, statement, control);
      if (!this.#backlog.held) return this.#dispatch(call, statement, control);

      // It belongs to the transaction that is rolling back, and must not run outside that.
      if (this.#rollingBack && !control) throw transactionEnded();
      if (control?.is === 'begin') this.#rollingBack = false;
      const kept = { ...call, values: copyValues(statement.sql, call.values, call.via === 'execute') };
      return this.#backlog.defer(() => this.#dispatch(kept, statement, control));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Statements that it has accepted still run. A transaction that is still open then is rolled back. Throws, having
   * released, if that undoes a `LoneStatement`.
   */
  release(): void {
    if (this.#end) return;
    this.#end = 'released';
    this.#inTurn(() => {
      this.#transaction?.abandon(new TxboundError('TX_CLOSED', RELEASED_OPEN));
      if (this.#ownsSession) this.#session?.release();
      // Kysely keeps each connection in a WeakMap, which carries whatever it holds into the old generation.
      this.#session = this.#transaction = undefined;
    });
    this.#lone?.checkRelease();
  }

  /** Like `release`, but stops what is running on a connection of its own. */
  destroy(): void {
    if (this.#end) return;
    const session = this.#session;
    this.#lone = undefined;
    this.release();
    if (this.#ownsSession) session?.interrupt(new TxboundError('TX_ABORTED', DESTROYED));
  }

  #inTurn(step: () => void): void {
    if (this.#backlog.held) void this.#backlog.defer(step);
    else step();
  }

  #dispatchFirst(call: Call, statement: Statement, control: Control | undefined): Promise<Result> {
    this.#used = true;
    const result = this.#dispatch(call, statement, control);
    // A shared session stays, but a transaction and its settings belong to the handle.
    const isOurs = this.#ownsSession || control?.is === 'begin' || control?.is === 'configure';
    const lastsUntilRelease = statement.onlyChangesSession && isOurs && !currentContext().joins;
    if (lastsUntilRelease && typeof call.via === 'string') this.#lone = new LoneStatement(statement, result);
    return result;
  }

  /** Control that has no transaction to act on is sent like any statement, for the server or core to judge. */
  #dispatch(call: Call, statement: Statement, control: Control | undefined): Promise<Result> {
    if (!control) return this.#send(call, statement);
    const transaction = this.#transaction;
    switch (control.is) {
      case 'configure':
        if (transaction && !transaction.ended) break;
        this.#next = { call, settings: { ...this.#next?.settings, ...control.settings } };
        return Promise.resolve(done());
      case 'begin':
        return this.#backlog.holdFor(this.#begin(control.settings));
      case 'commit':
        if (transaction) return this.#backlog.holdFor(this.#commit(transaction));
        if (this.#latest === 'nothing') throw nothingToEnd(statement);
        break;
      case 'rollback':
        if (transaction || this.#latest === 'begin') return this.#backlog.holdFor(this.#rollBack());
        if (this.#latest === 'nothing') throw nothingToEnd(statement);
        break;
      default:
        if (transaction) return transaction.control(control, this.#contextFor(currentContext())).then(done);
    }
    return this.#send(call, statement);
  }

  #send(call: Call, statement: Statement): Promise<Result> {
    const caller = currentContext();
    const context = this.#contextFor(caller);
    const transaction = this.#transaction;
    const next = this.#next;
    const session = this.#session;
    if (transaction instanceof OwnTransaction && commitsImplicitly(statement)) {
      // As on the server: what came before is committed, and what follows autocommits.
      return this.#backlog.holdFor(this.#commit(transaction).then(() => this.#send(call, statement)));
    }
    if (session && statement.changesSession && !caller.joins) this.#hasSessionState = true;
    if (this.blamesFirstStatement && this.#ownsSession && session) this.#sender.attachment.blame(session, this.run);
    if (transaction) return transaction.send(context, call);
    if (next) {
      // With no BEGIN, a SET TRANSACTION is meant for this statement.
      this.#next = undefined;
      return this.#backlog.holdFor(this.#sender.send(context, next.call).then(() => this.#send(call, statement)));
    }
    this.#latest = 'statement';
    const result = this.#sender.send(context, call);
    if (typeof call.via === 'object' && this.#ownsSession && session) renewAtEachRow(session, call.via);
    return result;
  }

  /** Where a statement or a BEGIN from `caller` belongs. Only a handle taken outside transactions can autocommit. */
  #contextFor(caller: Context): Context {
    const transaction = this.#transaction;
    const { attachment } = this.#sender;
    if (!caller.joins) {
      if (transaction) return transaction.context;
      return this.#session ? attachment.on(this.#session, caller) : this.#home;
    }
    if (transaction && !isSameTransaction(caller, transaction.context))
      throw cannotJoin('has a transaction of its own');
    if (this.#hasSessionState && attachment.reservedIn(caller) !== this.#session) {
      throw cannotJoin('has session state that the transaction would not see');
    }
    return caller;
  }

  async #begin(given: Settings): Promise<Result> {
    if (this.#transaction && !this.#transaction.ended) throw new TxboundError('STATEMENT_REFUSED', ALREADY_OPEN);
    const options = { ...this.#next?.settings, ...given };
    this.#transaction = this.#next = undefined;
    this.#latest = 'begin';

    const sender = this.#sender;
    const context = this.#contextFor(currentContext());
    const scope = sender.attachment.join(context, options);
    if (scope) {
      this.#transaction = new JoinedTransaction(sender, context, scope);
    } else {
      const own = new OwnTransaction(sender, sender.attachment.begin(context, options, this.run), options);
      this.#transaction = own;
      if (this.#session && !this.#ownsSession) occupy(this.#session, own.settled);
    }
    await this.#transaction.begin();
    return done();
  }

  /** After a failure the transaction stays, and refuses statements until the library rolls it back. */
  async #commit(transaction: LibraryTransaction): Promise<Result> {
    await transaction.commit();
    this.#transaction = undefined;
    return done();
  }

  async #rollBack(): Promise<Result> {
    this.#rollingBack = true;
    await this.#transaction?.rollBack();
    this.#rollingBack = false;
    this.#transaction = undefined;
    return done();
  }
}

const RELEASED = 'This connection has been released, so it takes no more work. Await its work before releasing it.';
const RELEASED_OPEN = 'A connection was released while its transaction was open. Commit or roll back first.';
const DESTROYED = 'A statement was stopped, because its connection was destroyed.';
const ALREADY_OPEN =
  'This connection has a transaction open, which a second BEGIN would commit, so it was not sent. Await each ' +
  'transaction before the next, or give each a connection of its own.';

/** As for any stream, the age limit then applies between rows. */
function renewAtEachRow(session: ReservedSession, rows: RowStream): void {
  const { onProgress } = rows;
  rows.onProgress = () => {
    onProgress?.();
    session.renew();
  };
}

function isSameTransaction(one: Context, other: Context): boolean {
  return one.scope?.transaction === other.scope?.transaction;
}

function commitsImplicitly(statement: Statement): boolean {
  return statement.isDdl || (statement.endsTransaction && statement.operation === 'LOCK');
}

/** What the server answers to transaction control. */
function done(): Result {
  return [{ fieldCount: 0, affectedRows: 0, insertId: 0, info: '', warningStatus: 0, changedRows: 0 }, undefined];
}

function nothingToEnd({ operation }: Statement): TxboundError {
  const message =
    `${operation} was not sent: no transaction was begun on this connection, and a pool gives each query another. ` +
    "Use withTransaction() or the library's own transaction method.";
  return new TxboundError('STATEMENT_REFUSED', message);
}

function cannotJoin(why: string): TxboundError {
  const message =
    `A query builder's connection was used inside ${currentContext().scope ?? 'withRollback()'}, and cannot join it: ` +
    `it ${why}. Use the builder itself there, or take the connection inside withTransaction().`;
  return new TxboundError('TX_PROPAGATION', message);
}
