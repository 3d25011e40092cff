import { TxboundError } from 'txbound';
import {
  acceptingScope,
  checkJoin,
  copyOf,
  currentFrame,
  Effect,
  Pin,
  Statement,
  type Frame,
} from '../../core/dist/internal.js';
import { Backlog } from './backlog.js';
import { Checkout, deepCallSite } from './checkout.js';
import { controlOf, type Control, type Settings } from './control.js';
import { JoinedTransaction } from './joined-transaction.js';
import { anew, transactionEnded, type LibraryTransaction } from './library-transaction.js';
import { LoneStatement } from './lone-statement.js';
import { OwnTransaction } from './own-transaction.js';
import type { Call, Result, Sender } from './sender.js';
import { avoidOccupiedPin, occupy } from './shared-pins.js';

/**
 * What `getConnection` lends. Taken inside a transaction it holds nothing, and outside one it pins a connection. It
 * turns the library's transaction control into a `LibraryTransaction`, and decides where each statement runs.
 */
export class Handle {
  /** Set where the stack that takes a connection shows only the library. Its first statement's then stands in. */
  blamesFirstStatement = false;

  readonly #sender: Sender;
  /** The frame in which it was taken. */
  readonly #home: Frame;
  /** Its own checkout, or the pin of `withConnection`. Undefined if it was taken inside a transaction. */
  #pin: Pin | undefined;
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
      const caller = currentFrame();
      if (isInside(caller)) return resolve(new Handle(sender, caller, undefined));
      const frame = avoidOccupiedPin(caller, sender);
      const shared = Pin.pinFor(frame, sender.lending);
      if (shared) return resolve(new Handle(sender, frame, shared));

      const checkout = new Checkout(sender, frame, entry);
      const handle = new Handle(sender, frame, checkout);
      const takenAway = (error: Error): void => {
        handle.#end ??= error;
        handle.#inTurn(() => handle.#transaction?.abandon(error));
        reject(error);
      };
      checkout.hold(() => resolve(handle), takenAway);
    });
  }

  private constructor(sender: Sender, home: Frame, pin: Pin | undefined) {
    this.#sender = sender;
    this.#home = home;
    this.#pin = pin;
  }

  get threadId(): number | undefined {
    return this.#end ? undefined : (this.#pin ?? this.#home.scope?.transaction.info)?.threadId;
  }

  /** Whether it is live and has been given nothing to run. */
  get untouched(): boolean {
    return !this.#used && !this.#end;
  }

  run(call: Call): Promise<Result> {
    try {
      const text = typeof call.sql === 'string' ? call.sql : call.sql?.sql;
      const statement = Statement.of(typeof text === 'string' ? text : '');
      const control = statement.has(Effect.EndsTransaction) ? controlOf(text) : undefined;
      // A ROLLBACK that failed would take the place of the error that led to it.
      if (this.#end instanceof Error && control?.is.startsWith('rollback')) return Promise.resolve(done());
      if (this.#end) throw this.#end === 'released' ? new TxboundError('TX_CLOSED', RELEASED) : anew(this.#end);
      this.#lone = undefined;
      if (!this.#used) return this.#dispatchFirst(call, statement, control);
      if (!this.#backlog.held) return this.#dispatch(call, statement, control);

      // It belongs to the transaction that is rolling back, and must not run outside that.
      if (this.#rollingBack && !control) throw transactionEnded();
      if (control?.is === 'begin') this.#rollingBack = false;
      const kept = { ...call, values: copyOf(call.values) };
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
      if (this.#pin instanceof Checkout) this.#pin.release();
      // Kysely keeps each connection in a WeakMap, which carries whatever it holds into the old generation.
      this.#pin = this.#transaction = undefined;
    });
    this.#lone?.checkRelease();
  }

  /** Like `release`, but stops what is running on a connection of its own. */
  destroy(): void {
    if (this.#end) return;
    const pin = this.#pin;
    this.#lone = undefined;
    this.release();
    if (pin instanceof Checkout) pin.interrupt(new TxboundError('TX_ABORTED', DESTROYED));
  }

  #inTurn(step: () => void): void {
    if (this.#backlog.held) void this.#backlog.defer(step);
    else step();
  }

  #dispatchFirst(call: Call, statement: Statement, control: Control | undefined): Promise<Result> {
    this.#used = true;
    const result = this.#dispatch(call, statement, control);
    // A shared pin keeps its session, but a transaction and its settings belong to the handle.
    const isOurs = this.#pin instanceof Checkout || control?.is === 'begin' || control?.is === 'configure';
    const lastsUntilRelease = statement.has(Effect.SessionOnly) && isOurs && !isInside(currentFrame());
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
        if (transaction) return transaction.control(control, this.#frameFor(currentFrame())).then(done);
    }
    return this.#send(call, statement);
  }

  #send(call: Call, statement: Statement): Promise<Result> {
    const caller = currentFrame();
    const frame = this.#frameFor(caller);
    const transaction = this.#transaction;
    const next = this.#next;
    const pin = this.#pin;
    if (transaction instanceof OwnTransaction && commitsImplicitly(statement)) {
      // As on the server: what came before is committed, and what follows autocommits.
      return this.#backlog.holdFor(this.#commit(transaction).then(() => this.#send(call, statement)));
    }
    if (pin && statement.has(Effect.Dirties) && !isInside(caller)) this.#hasSessionState = true;
    if (this.blamesFirstStatement && pin?.sharedCallSite) pin.sharedCallSite.fallback ??= deepCallSite(this.run);
    if (transaction) return transaction.send(frame, call);
    if (next) {
      // With no BEGIN, a SET TRANSACTION is meant for this statement.
      this.#next = undefined;
      return this.#backlog.holdFor(this.#sender.send(frame, next.call).then(() => this.#send(call, statement)));
    }
    this.#latest = 'statement';
    const result = this.#sender.send(frame, call);
    if (typeof call.via === 'object' && pin instanceof Checkout) pin.renewAtEachRow(call.via);
    return result;
  }

  /** Where a statement or a BEGIN from `caller` belongs. Only a handle taken outside transactions can autocommit. */
  #frameFor(caller: Frame): Frame {
    const transaction = this.#transaction;
    if (!isInside(caller)) {
      if (transaction) return transaction.frame;
      return this.#pin ? { ...caller, pins: [this.#pin] } : this.#home;
    }
    if (transaction && !isSameTransaction(caller, transaction.frame)) throw cannotJoin('has a transaction of its own');
    if (this.#hasSessionState && Pin.pinFor(caller, this.#sender.lending) !== this.#pin) {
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
    const frame = this.#frameFor(currentFrame());
    const scope = acceptingScope(frame, sender.lending);
    if (scope) {
      if (frame.scope) checkJoin({ name: sender.name, options }, frame.scope.owner);
      this.#transaction = new JoinedTransaction(sender, frame, scope);
    } else {
      const pin = this.#pin as Pin;
      const callSite = pin.sharedCallSite ?? deepCallSite(this.run);
      const own = (this.#transaction = new OwnTransaction(sender, frame, { name: sender.name, options, callSite }));
      if (!(pin instanceof Checkout)) occupy(pin, own.settled);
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

function isInside({ scope, sandbox }: Frame): boolean {
  return scope !== undefined || sandbox !== undefined;
}

function isSameTransaction(one: Frame, other: Frame): boolean {
  return one.scope?.transaction === other.scope?.transaction;
}

function commitsImplicitly(statement: Statement): boolean {
  return statement.isDdl || (statement.has(Effect.EndsTransaction) && statement.operation === 'LOCK');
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
    `A query builder's connection was used inside ${currentFrame().scope ?? 'withRollback()'}, and cannot join it: ` +
    `it ${why}. Use the builder itself there, or take the connection inside withTransaction().`;
  return new TxboundError('TX_PROPAGATION', message);
}
