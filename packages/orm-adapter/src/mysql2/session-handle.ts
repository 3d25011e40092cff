import { TxboundError } from 'txbound';
import {
  copyValues,
  currentContext,
  describeSql,
  type Context,
  type ReservedSession,
  type Sent,
  type SessionListener,
  type Settings,
  type Statement,
  type TakenSession,
} from 'txbound/adapter';
import { Backlog } from './backlog.js';
import { controlOf, type Control } from './control.js';
import { cancelled, type Handle } from './handle.js';
import { JoinedTransaction } from './joined-transaction.js';
import { anew, transactionEnded, type LibraryTransaction } from './library-transaction.js';
import { avoidOccupied, occupy } from './occupied-sessions.js';
import { OwnTransaction } from './own-transaction.js';
import type { Call, Result, Sender } from './sender.js';

type Entry = (...args: never[]) => unknown;

/**
 * A handle for a series of statements. It turns the library's transaction control into a `LibraryTransaction`, and
 * decides where each statement runs. One that is made with `new` holds no session but its transaction's.
 */
export class SessionHandle implements Handle {
  joinedIn: Context | undefined;

  readonly #sender: Sender;
  /** The context in which it was made. */
  readonly #home: Context;
  /** Its own, or that of `withConnection`. */
  #session: ReservedSession | undefined;
  #taken: TakenSession | undefined;
  readonly #backlog = new Backlog();
  /** Why it takes no more work: `released`, or the error that its session was taken away with. */
  #end: 'released' | Error | undefined;
  #transaction: LibraryTransaction | undefined;
  /** A SET TRANSACTION that waits for its BEGIN. */
  #next: { readonly call: Call; readonly settings: Settings } | undefined;
  /** A `SET autocommit = 0`. It means nothing in a transaction, so it waits for a statement outside one. */
  #autocommitOff: Call | undefined;
  #rollingBack = false;
  #latest: 'nothing' | 'begin' | 'statement' = 'nothing';
  #lastSent: Sent | undefined;
  /** Whether its session has variables, temporary tables or named locks. */
  #hasSessionState = false;

  /** Waits for a session and keeps it, unless the caller's context has one. `entry` is the method that was called. */
  static take(sender: Sender, entry: Entry): Promise<SessionHandle> {
    return new Promise((resolve, reject) => {
      const handle = new SessionHandle(sender);
      if (handle.#home.joins || handle.#session) resolve(handle);
      else handle.#take(entry, { granted: () => resolve(handle), failed: reject });
    });
  }

  constructor(sender: Sender) {
    const caller = currentContext();
    this.#sender = sender;
    this.#home = caller.joins ? caller : avoidOccupied(caller, sender);
    this.#session = caller.joins ? undefined : sender.attachment.reservedIn(this.#home);
  }

  get threadId(): number | undefined {
    const scope = this.#transaction?.scope ?? this.#home.scope;
    return this.#end ? undefined : (scope?.transaction.info.threadId ?? this.#session?.lease.threadId);
  }

  get untouched(): boolean {
    return this.#latest === 'nothing' && !this.#end;
  }

  run(call: Call): Promise<Result> {
    try {
      const text = typeof call.sql === 'string' ? call.sql : call.sql?.sql;
      const statement = describeSql(typeof text === 'string' ? text : '');
      const control = controlOf(statement);
      // A ROLLBACK that failed would take the place of the error that led to it.
      if (this.#end instanceof Error && control?.is.startsWith('rollback')) return Promise.resolve(done());
      if (this.#end) throw this.#end === 'released' ? new TxboundError('TX_CLOSED', RELEASED) : anew(this.#end);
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

  cancel(): void {
    if (this.#lastSent?.settled !== false) return;
    const reason = cancelled();
    this.#lastSent.stop(reason);
    if (!this.#transaction) this.#taken?.interrupt(reason);
  }

  release(): void {
    if (this.#end) return;
    this.#end = 'released';
    this.#inTurn(() => {
      this.#transaction?.abandon();
      this.#taken?.release();
      this.#session = this.#taken = this.#transaction = this.#lastSent = undefined;
    });
  }

  #take(entry: Entry, listener: Partial<SessionListener>, after?: LibraryTransaction): void {
    const failed = (error: Error): void => {
      this.#end ??= error;
      this.#inTurn(() => this.#transaction?.abandon(error));
      listener.failed?.(error);
    };
    const granted = (): void => listener.granted?.();
    this.#session = this.#taken = this.#sender.attachment.take(this.#home, entry, { granted, failed }, after?.scope);
  }

  #inTurn(step: () => void): void {
    if (this.#backlog.held) void this.#backlog.defer(step);
    else step();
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
      case 'autocommit off':
        this.#autocommitOff = call;
        return Promise.resolve(done());
      case 'begin':
        return this.#begin(control.settings);
      case 'commit':
        if (transaction) return this.#backlog.holdFor(this.#commit(transaction));
        break;
      case 'rollback':
        if (transaction || this.#latest === 'begin') return this.#backlog.holdFor(this.#rollBack());
        break;
      case 'kill':
        if (killsOwnTransaction(control.threadId)) return Promise.resolve(done());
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
    if (transaction instanceof OwnTransaction && commitsImplicitly(statement) && !caller.joins) {
      return this.#backlog.holdFor(this.#sendAfterCommit(transaction, call, statement));
    }
    if (statement.changesSession && !caller.joins) this.#hasSessionState = true;
    const setting = transaction ? undefined : this.#takeHeldSetting();
    if (setting) {
      const configured = this.#sender.send(context, setting).result;
      return this.#backlog.holdFor(configured.then(() => this.#send(call, statement)));
    }
    if (!transaction) this.#latest = 'statement';
    this.#lastSent = transaction ? transaction.send(context, call, statement) : this.#sender.send(context, call);
    return this.#lastSent.result;
  }

  /** The next SET that must precede a statement outside a transaction. With no BEGIN, a SET TRANSACTION is one. */
  #takeHeldSetting(): Call | undefined {
    const setting = this.#autocommitOff ?? this.#next?.call;
    if (this.#autocommitOff) this.#autocommitOff = undefined;
    else this.#next = undefined;
    return setting;
  }

  /** As on the server: what came before is committed, and what follows autocommits in the same session. */
  async #sendAfterCommit(transaction: OwnTransaction, call: Call, statement: Statement): Promise<Result> {
    await transaction.checkSyntax(call);
    if (!this.#session) this.#take(this.run, {}, transaction);
    await this.#commit(transaction);
    return this.#send(call, statement);
  }

  /** Where a statement or a BEGIN from `caller` belongs. Only a handle made outside transactions can autocommit. */
  #contextFor(caller: Context): Context {
    const { attachment } = this.#sender;
    const transaction = this.#transaction;
    const session = this.#session;
    if (transaction) {
      if (caller.scope && caller.scope.transaction !== transaction.scope.transaction) {
        throw cannotJoin('has a transaction of its own');
      }
      return transaction.contextFor(caller);
    }
    if (!caller.joins) {
      if (session) return attachment.on(session, caller);
      return this.#home.joins ? this.#home : avoidOccupied(caller, this.#sender);
    }
    if (session && !attachment.share(session, caller) && this.#hasSessionState) {
      throw cannotJoin('has session state that the transaction would not see');
    }
    return caller;
  }

  #begin(given: Settings): Promise<Result> {
    if (this.#transaction && !this.#transaction.ended) throw new TxboundError('STATEMENT_REFUSED', ALREADY_OPEN);
    const settings = { ...this.#next?.settings, ...given };
    this.#transaction = this.#next = undefined;
    this.#latest = 'begin';

    const sender = this.#sender;
    const { attachment } = sender;
    const context = this.#contextFor(currentContext());
    const scope = attachment.join(context, settings);
    this.joinedIn = context.scope && context;
    if (scope) {
      this.#transaction = new JoinedTransaction(sender, context, scope, attachment.claim(context));
      return Promise.resolve(done());
    }
    const begun = attachment.begin(context, settings, this.run);
    const own = (this.#transaction = new OwnTransaction(sender, begun, (timeout) => this.#taken?.reclaim(timeout)));
    const shared = !this.#taken && attachment.reservedIn(context);
    if (shared) occupy(shared, begun.scope.transaction);
    return settings.consistentSnapshot ? own.startNow().then(done) : Promise.resolve(done());
  }

  /** After a failure the transaction stays, and refuses statements until the library rolls it back. */
  #commit(transaction: LibraryTransaction): Promise<Result> {
    return transaction.commit().then(() => {
      this.#transaction = undefined;
      return done();
    });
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
const ALREADY_OPEN =
  'This connection has a transaction open, which a second BEGIN would commit, so it was not sent. Await each ' +
  'transaction before the next, or give each a connection of its own.';

/** Sent as a statement, the KILL would join that transaction, and wait behind the write that it is meant to stop. */
function killsOwnTransaction(threadId: number): boolean {
  const transaction = currentContext().scope?.transaction;
  if (transaction?.info.threadId !== threadId) return false;
  transaction.root.doom('one of its statements was cancelled', cancelled());
  return true;
}

function commitsImplicitly(statement: Statement): boolean {
  return statement.isDdl || (statement.endsTransaction && statement.operation === 'LOCK');
}

/** What the server answers to transaction control. */
function done(): Result {
  return [{ fieldCount: 0, affectedRows: 0, insertId: 0, info: '', warningStatus: 0, changedRows: 0 }, undefined];
}

function cannotJoin(why: string): TxboundError {
  const message =
    `A connection was used inside ${currentContext().scope ?? 'withRollback()'}, and cannot join it: it ${why}. ` +
    'Use the pool or the library itself there, or take the connection inside withTransaction().';
  return new TxboundError('TX_PROPAGATION', message);
}
