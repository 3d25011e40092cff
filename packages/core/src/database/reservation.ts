import { performance } from '../clock.js';
import { promiseIn, type Frame, type FrameSource } from '../context/frame.js';
import { Deadline } from '../deadline.js';
import { TxboundError } from '../errors.js';
import { nextId } from '../ids.js';
import { List } from '../list.js';
import type { Query } from '../mysql/command.js';
import { Effect } from '../mysql/effects.js';
import { ManualControl } from '../mysql/manual-control.js';
import { LINGER_MS, type Session } from '../mysql/session.js';
import type { CallSite } from '../observe/call-site.js';
import { Span } from '../observe/spans.js';
import type { OpenCall } from '../observe/watch.js';
import { quoted } from '../text.js';
import { SessionLease, type Lender } from './lease.js';
import { leasesAbove, type PoolSource } from './pool-source.js';
import type { Client, Home, Source } from './source.js';

export interface Listener {
  granted(): void;
  /** No session came, or it was taken away. */
  failed(error: Error): void;
}

/** Holds one of the pool's sessions, and lends it to the statements and transactions inside, one at a time. */
export class Reservation implements Source, FrameSource, Lender, Client {
  readonly kind = 'connection';
  readonly id = nextId();
  readonly startedAt = performance.now();
  readonly span = Span.start('connection', 'internal');
  readonly plan: Client['plan'] & { readonly name: string };
  readonly keepsSession = true;
  readonly limitsStatements: boolean = false;
  keepsHistory = true;
  readonly manual = new ManualControl();
  readonly lease: SessionLease;
  readonly openCalls: OpenCall[] = [];
  interrupted = false;

  protected ageLimit: Deadline | undefined;
  /** Whether the session's row count and warnings are a plain statement's, which a SET would clear. */
  protected hasDiagnostics = false;

  readonly #waiting = new List<SessionLease>();
  #ending: { readonly error?: unknown } | undefined;
  #listener!: Listener & { ended?(): void };
  #linger: Deadline | undefined;
  #serving = false;

  constructor(
    protected readonly home: PoolSource,
    readonly frame: Frame,
    name: string,
    readonly maxAgeMs: number,
    callSite: CallSite,
  ) {
    this.plan = { name, callSite, slowMs: maxAgeMs === Infinity ? Infinity : undefined };
    this.lease = home.lend(this);
  }

  get open(): boolean {
    return !this.#ending;
  }

  get holder(): this | undefined {
    return this.open ? this : undefined;
  }

  /** Holds the session while `fn` runs. */
  async run<T>(fn: () => T | PromiseLike<T>): Promise<T> {
    const start = (): Promise<T> => promiseIn({ ...this.frame, source: this }, fn);
    let failed!: (error: Error) => void;
    const failure = new Promise<never>((_, reject) => (failed = reject));
    try {
      await Promise.race([failure, new Promise<void>((granted) => this.hold({ granted, failed }))]);
      const result = await Promise.race([failure, this.span ? this.span.activate(start) : start()]);
      const { session, inner } = this.lease;
      // Whatever `fn` held on a lost session, such as a named lock, went with it.
      if (session?.wire.lost) throw session.wire.lost;
      // A write or a COMMIT that `fn` did not await decides the outcome too.
      const mustWait = [inner, ...this.#waiting].some((lease) => lease?.client.isPlainWrite);
      const ended = new Promise<void>((resolve) => (this.#listener.ended = resolve));
      this.release();
      if (mustWait) await Promise.race([failure, ended]);
      if (this.manual.hasUncommittedWrites) throw this.#error('TX_ROLLBACK_ONLY', LEFT_OPEN);
      if (mustWait && session?.wire.lost) throw session.wire.lost;
      return result;
    } catch (error) {
      this.release({ error });
      throw error;
    }
  }

  /** Asks for a session, until `release`. With `previous`, it gets that lease's once that has ended. */
  hold(listener: Listener, previous?: SessionLease): void {
    this.#listener = listener;
    this.ageLimit = new Deadline(this.startedAt + this.maxAgeMs, () => this.expire());
    if (previous) previous.heir = this.lease;
    else this.lease.request();
  }

  /** Returns the session once the work that it has accepted is done. */
  release(ending: { readonly error?: unknown } = {}): void {
    if (this.#ending) return;
    this.#ending = ending;
    this.#serve();
  }

  interrupt(error: Error): void {
    this.interrupted = true;
    this.#listener.failed(error);
    for (const lease of [...this.#waiting]) lease.turnAway(error);
    this.release({ error });
    this.lease.inner?.client.interrupt(error);
  }

  granted(): void {
    this.#serve();
    this.#listener.granted();
  }

  /** A lost session is left to fail its statements. */
  doom(_why: string, error: Error): void {
    if (this.lease.state === 'ended') this.interrupt(error);
  }

  /** Beneath a transaction that has the session, only the pool can serve. */
  serving(home: Home, frame: Frame): Source | undefined {
    if (home !== this.home) return this.frame.source?.serving(home, frame);
    return leasesAbove(frame, home).some(({ lender }) => lender === this) ? undefined : this;
  }

  outside(): undefined {}

  lend(client: Client): SessionLease {
    return new SessionLease(this.home, this, client);
  }

  enqueue(lease: SessionLease): void {
    if (this.#ending) return lease.turnAway(this.#error('TX_CLOSED', RETURNED, this.#ending.error));
    this.keepsHistory = true;
    lease.link = this.#waiting.push(lease);
    this.#serve();
  }

  takeBack(lease: SessionLease): void {
    if (lease.link) this.#waiting.remove(lease.link);
    else if (this.lease.inner !== lease) return;
    else {
      this.lease.inner = undefined;
      if (lease.client.kind === 'transaction') this.hasDiagnostics = false;
    }
    lease.link = undefined;
    this.#serve();
  }

  called(_lease: SessionLease, dependency: string): void {
    this.lease.called(dependency);
  }

  prepare(session: Session, query: Query): void {
    if (this.hasDiagnostics && query.statement.has(Effect.ReadsDiagnostics)) return;
    session.mode.prepare(this.lease.watch.tag, this.silenceMs, true);
    this.hasDiagnostics = true;
  }

  /** Whether a statement or a transaction has the session, or waits for it. */
  protected get busy(): boolean {
    return this.lease.inner !== undefined || this.#waiting.size > 0;
  }

  /** How long the server should put up with silence. */
  protected get silenceMs(): number {
    return this.maxAgeMs;
  }

  protected expire(): void {
    this.interrupt(this.lease.watch.timedOut(this.maxAgeMs));
  }

  /** Hands the session to whoever is next. Once it is released and nobody is, it goes back to the pool. */
  #serve(): void {
    if (this.#serving) return;
    this.#serving = true;
    const { lease } = this;
    for (let next = lease.inner ?? this.#waiting.first; next?.state === 'waiting' && lease.session;) {
      if (next !== lease.inner) this.takeBack(next);
      (lease.inner = next).granted(lease.session, false);
      next = lease.inner ?? this.#waiting.first;
    }
    this.#serving = false;
    this.#linger?.cancel();
    if (this.#waiting.size > 0 || this.#ending) lease.session?.wire.hurry();
    if (this.busy) return;
    if (this.#ending) return this.#end(this.#ending);
    // Until then it keeps another's tag and time limit, in case a statement replaces them for free.
    const retag = (): void => lease.session?.mode.prepare(lease.watch.tag, this.silenceMs, false);
    if (!this.hasDiagnostics) this.#linger = new Deadline(performance.now() + LINGER_MS, retag);
  }

  #end(ending: { readonly error?: unknown }): void {
    this.ageLimit?.cancel();
    this.lease.end();
    this.span?.end('error' in ending ? { error: ending.error } : undefined);
    this.#listener.ended?.();
  }

  #error(code: 'TX_CLOSED' | 'TX_ROLLBACK_ONLY', what: string, cause?: unknown): TxboundError {
    return new TxboundError(code, `The connection ${quoted(this.plan.name)} ${what}.`, { cause });
  }
}

const LEFT_OPEN =
  'ended with writes that no COMMIT had followed, after BEGIN or autocommit = 0, so those are rolled back. Send ' +
  'COMMIT or ROLLBACK, or use withTransaction()';
const RETURNED =
  'has been returned, so it takes no more work. Await everything inside withConnection(), or move background work ' +
  'to detach()';
