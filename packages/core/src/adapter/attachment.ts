import type { DatabaseOptions } from '../config.js';
import { homeOf, type Database } from '../database/database.js';
import type { PoolSource } from '../database/pool-source.js';
import { Reservation } from '../database/reservation.js';
import { requireOpen, submit, type StatementOptions } from '../database/routing.js';
import { sourceFor } from '../database/source.js';
import type { Result } from '../mysql/command.js';
import type { RowStream } from '../mysql/row-stream.js';
import { Statement } from '../mysql/statement.js';
import { CallSite, type Entry } from '../observe/call-site.js';
import { invalid } from '../options.js';
import type { Isolation } from '../transaction/options.js';
import { checkJoin } from '../transaction/propagation.js';
import { Transaction } from '../transaction/transaction.js';
import { Context, type Scope } from './context.js';

/** The default of 10 would end inside the library that the adapter serves. */
const STACK_DEPTH = 16;

export interface Settings {
  readonly isolation?: Isolation | undefined;
  readonly readOnly?: boolean | undefined;
  readonly consistentSnapshot?: boolean | undefined;
}

/** One session, kept for a series of statements and transactions. */
export interface ReservedSession {
  readonly lease: { readonly threadId: number | undefined };
  /** Asks for the session. `failed` hears that none came, or that it was taken away at the database's age limit. */
  hold(listener: { granted(): void; failed(error: Error): void }): void;
  /** Starts the age limit afresh. */
  renew(): void;
  /** Returns the session once the work that it has accepted is done. */
  release(): void;
  /** Stops that work too. */
  interrupt(error: Error): void;
}

/** A transaction that has no callback. It must be ended, or its age limit ends it. */
export interface ManualTransaction {
  /** Statements join it when they are sent in this. */
  readonly context: Context;
  readonly scope: Scope;
  /** Settles as `withTransaction` would. */
  readonly outcome: Promise<void>;
  commit(): void;
  rollBack(reason: Error): void;
}

/** Gives a data layer its hold on `db`. `name` appears in tags, spans and errors, and `caller` in this one's error. */
export function attach(db: Database, name: string, caller: string): Attachment {
  const home = homeOf(db);
  if (!home) throw invalid(caller, 'expected the result of createDatabase()');
  return new Attachment(home, name);
}

/** Each `entry` is the method that the library called, above which a call site starts. */
export class Attachment {
  /** @internal */
  constructor(
    private readonly home: PoolSource,
    private readonly name: string,
  ) {}

  get options(): Pick<DatabaseOptions, 'url' | 'connection'> & { readonly poolSize: number } {
    return this.home.config;
  }

  /** Sends a statement as `db` would in `context`. The caller finishes a stream once this has settled. */
  send(
    context: Context,
    via: 'query' | 'execute' | RowStream,
    sql: string | StatementOptions,
    values?: unknown,
  ): Promise<Result> {
    return context.run(() => submit(this.home, via, sql, values, this.send));
  }

  /** Sends the adapter's own savepoint SQL, which a transaction refuses from anyone else. */
  sendUnchecked(context: Context, sql: string): Promise<Result> {
    return context.run(() => submit(this.home, 'query', new Statement(sql, 0), undefined, this.send));
  }

  /** A session that is still to be asked for, with `hold`. */
  reserve({ frame }: Context, entry: Entry): ReservedSession {
    const callSite = new CallSite(entry, STACK_DEPTH);
    return new Reservation(this.home, frame, this.name, this.home.config.maxAgeMs, callSite, true);
  }

  /** Makes the current stack stand in for a reservation's, should that show none of the application. */
  blame(session: ReservedSession, entry: Entry): void {
    (session as Reservation).plan.callSite.fallback ??= new CallSite(entry, STACK_DEPTH);
  }

  /** The session that serves `context`, as inside `db.withConnection`. */
  reservedIn({ frame }: Context): ReservedSession | undefined {
    const source = sourceFor(this.home, frame);
    return source instanceof Reservation ? source : undefined;
  }

  /** `context`, with its statements on `session`, or else on the pool. */
  on(session: ReservedSession | undefined, { frame }: Context): Context {
    return new Context({ ...frame, source: session as Reservation | undefined });
  }

  /** The scope that statements join in `context`, if any. Throws if it is closed, or cannot meet `settings`. */
  join({ frame }: Context, settings: Settings): Scope | undefined {
    const scope = frame.scope?.owner ?? frame.source?.enclosing;
    if (scope) requireOpen(this.home, scope);
    if (frame.scope) checkJoin({ name: this.name, options: settings }, frame.scope);
    return scope;
  }

  /** Begins a transaction in a `context` that joins none. */
  begin({ frame }: Context, settings: Settings, entry: Entry): ManualTransaction {
    const callSite = sourceFor(this.home, frame).sharedCallSite ?? new CallSite(entry, STACK_DEPTH);
    const transaction = new Transaction({ name: this.name, options: settings, callSite }, frame, performance.now());
    const ending = { commit(): void {}, rollBack(_reason: Error): void {} };
    const outcome = transaction.run(
      () => new Promise<void>((commit, rollBack) => Object.assign(ending, { commit, rollBack })),
    );
    return { context: new Context({ ...frame, scope: transaction.root }), scope: transaction.root, outcome, ...ending };
  }
}
