import { performance } from '../clock.js';
import type { DatabaseOptions } from '../config.js';
import { ownFrame, type Frame, type FrameScope } from '../context/frame.js';
import { homeOf, type Database } from '../database/database.js';
import { SessionLease } from '../database/lease.js';
import type { Origin } from '../database/plain-client.js';
import type { PoolSource } from '../database/pool-source.js';
import { Reservation } from '../database/reservation.js';
import { requireOpen, submit, type Sent, type StatementOptions } from '../database/routing.js';
import { sourceFor } from '../database/source.js';
import { TakenConnection } from '../database/taken-connection.js';
import type { Result } from '../mysql/command.js';
import type { RowStream } from '../mysql/row-stream.js';
import { Statement } from '../mysql/statement.js';
import { CallSite, callSiteOf, type Entry } from '../observe/call-site.js';
import { invalid } from '../options.js';
import type { Isolation } from '../transaction/options.js';
import { checkJoin } from '../transaction/propagation.js';
import { Transaction } from '../transaction/transaction.js';
import { Context, type Scope } from './context.js';
import { LibraryCall, type StandInScope } from './library-call.js';

/** The default of 10 would end inside the library that the adapter serves. */
const THROUGH_A_LIBRARY = 16;
/** The range that both servers take. */
const OFFSET = /^(?:[+-](?:0\d|1[0-2]):[0-5]\d|\+13:[0-5]\d|\+14:00)$/;

export interface Settings {
  readonly isolation?: Isolation | undefined;
  readonly readOnly?: boolean | undefined;
  readonly consistentSnapshot?: boolean | undefined;
}

/** One session, kept for a series of statements and transactions. */
export interface ReservedSession {
  readonly lease: { readonly threadId: number | undefined };
}

/** A session that must be released. It is taken away once it has been unused for the database's age limit. */
export interface TakenSession extends ReservedSession {
  /** Returns the session once the work that it has accepted is done. */
  release(): void;
  /** Stops that work too. */
  interrupt(error: Error): void;
  /** Takes it away now, unless it may hold a named lock. */
  reclaim(error: Error): void;
}

export interface SessionListener {
  granted(): void;
  /** No session came, or it was taken away. */
  failed(error: Error): void;
}

/** A transaction that its data layer ends, or else its age limit. */
export interface ManualTransaction {
  /** Statements join it when they are sent in this. */
  readonly context: Context;
  readonly scope: Scope;
  /** Settles as `withTransaction` would. */
  readonly outcome: Promise<void>;
  commit(): void;
  rollBack(reason: Error): void;
}

/** Gives a data layer its hold on `db`. `name` appears in tags, spans and errors, and `caller` in this one's errors. */
export function attach(db: Database, name: string, caller: string): Attachment {
  const home = homeOf(db);
  if (!home) throw invalid(caller, 'expected the result of createDatabase()');
  return new Attachment(home, name, caller);
}

/** Each `entry` is the method that the library or the application called, above which a call site starts. */
export class Attachment {
  #origin: Origin = { entry: this.start, depth: THROUGH_A_LIBRARY };

  /** @internal */
  constructor(
    private readonly home: PoolSource,
    private readonly name: string,
    private readonly caller: string,
  ) {}

  get options(): DatabaseOptions {
    return this.home.config;
  }

  /** How the latest session to be opened reads a backslash in a string. */
  get backslashEscapes(): boolean {
    return this.home.backslashEscapes;
  }

  /** Runs this attachment's statements with `time_zone` at `offset`. Those of others keep the database's. */
  useTimeZone(offset: string): void {
    if (!OFFSET.test(offset)) throw invalid(this.caller, "the time zone must be an offset such as '+02:00'");
    this.#origin = { ...this.#origin, timeZone: offset };
  }

  /** Sends a statement as `db` would in `context`. The caller finishes a stream once this has settled. */
  send(...args: Parameters<Attachment['start']>): Promise<Result> {
    return this.start(...args).result;
  }

  /** `send`, for a statement that may have to be stopped. */
  start(
    { frame }: Context,
    via: 'query' | 'execute' | RowStream,
    sql: string | StatementOptions,
    values?: unknown,
  ): Sent {
    return submit(this.home, via, sql, values, this.#origin, frame);
  }

  /** Sends the adapter's own savepoint SQL, which a transaction refuses from anyone else. */
  sendUnchecked({ frame }: Context, sql: string): Promise<Result> {
    return submit(this.home, 'query', new Statement(sql, 0), undefined, this.#origin, frame).result;
  }

  /** Asks for a session. With `after`, it is the one that that transaction has when it ends. */
  take({ frame }: Context, entry: Entry, listener: SessionListener, after?: Scope): TakenSession {
    const session = new TakenConnection(this.home, frame, this.name, new CallSite(entry, THROUGH_A_LIBRARY));
    const previous = after?.transaction.lease;
    session.hold(listener, previous instanceof SessionLease && previous.state !== 'ended' ? previous : undefined);
    return session;
  }

  /** The session that serves `context`, as inside `db.withConnection`. */
  reservedIn({ frame }: Context): ReservedSession | undefined {
    const source = sourceFor(this.home, frame);
    return source instanceof Reservation ? source : undefined;
  }

  /** Lends `session` to the transaction of `context` if that has none yet. Returns whether its statements run there. */
  share(session: ReservedSession, context: Context): boolean {
    const transaction = context.frame.scope?.transaction;
    transaction?.boundAge(this.home.config.maxAgeMs);
    if (transaction && session instanceof TakenConnection) session.offerTo(transaction);
    const lease = transaction?.lease;
    return (lease instanceof SessionLease ? lease.lender : this.reservedIn(context)) === session;
  }

  /** `context`, with its statements on `session`, or else on the pool. */
  on(session: ReservedSession | undefined, { frame }: Context): Context {
    return new Context({ ...frame, source: session as Reservation | undefined });
  }

  /** The scope that statements join in `context`, if any. Throws if it is closed, or cannot meet `settings`. */
  join({ frame }: Context, settings: Settings): Scope | undefined {
    // Under `withRollback`, a callback gets a transaction of its own, as it would in production.
    const scope = frame.scope?.owner ?? (this.#callIn(frame) ? undefined : frame.source?.enclosing);
    if (scope) requireOpen(this.home, scope);
    if (frame.scope) checkJoin({ name: this.name, options: settings }, frame.scope);
    return scope;
  }

  /**
   * Returns what runs one call of the library's transaction method. In there the guard and the hooks work, once the
   * call has begun its transaction. Inside `withTransaction` the call is a nested scope.
   */
  around(callback: unknown, entry: Entry): { run<T>(call: () => T | PromiseLike<T>): Promise<T> } {
    return new LibraryCall(this, callSiteOf(callback, entry, THROUGH_A_LIBRARY, ownFrame().request?.route));
  }

  /** Whether `context` is that of a call of `around` which has yet to begin its transaction. */
  isOpening({ frame }: Context): boolean {
    return this.#callIn(frame) !== undefined;
  }

  /** Call at each BEGIN that joins a scope, and each SAVEPOINT. If this returns a scope, that one is the savepoint. */
  claim({ frame }: Context): StandInScope | undefined {
    return this.#callIn(frame)?.claim();
  }

  /** Call in a callback that returns with its transaction open. That then counts as begun by hand. */
  leaveOpen({ frame }: Context): void {
    if (frame.call?.scope) markByHand(frame, frame.call.scope);
  }

  /** Begins a transaction in a `context` that joins none. */
  begin({ frame }: Context, settings: Settings, entry: Entry): ManualTransaction {
    const call = this.#callIn(frame);
    const callSite =
      call?.callSite ?? sourceFor(this.home, frame).sharedCallSite ?? new CallSite(entry, THROUGH_A_LIBRARY);
    const transaction = new Transaction({ name: this.name, options: settings, callSite }, frame, performance.now());
    const scope = transaction.root;
    let ending!: Pick<ManualTransaction, 'commit' | 'rollBack'>;
    const outcome = transaction.run(() => new Promise<void>((commit, rollBack) => (ending = { commit, rollBack })));
    transaction.boundAge(this.home.config.maxAgeMs);
    if (call) call.open(scope);
    else markByHand(frame, scope);
    return {
      context: new Context({ ...frame, scope }),
      scope,
      outcome,
      commit: () => ending?.commit(),
      rollBack: (reason) => ending?.rollBack(reason),
    };
  }

  #callIn({ call }: Frame): LibraryCall | undefined {
    return call instanceof LibraryCall && call.opening && call.owner === this ? call : undefined;
  }
}

/** Lets the guard see the calls that the request makes while `scope` is open. */
function markByHand({ request }: Frame, scope: FrameScope): void {
  scope.transaction.byHand = true;
  if (!request || !scope.transaction.running) return;
  const open = (request.byHand ??= new Set()).add(scope);
  scope.onEnd(() => open.delete(scope));
}
