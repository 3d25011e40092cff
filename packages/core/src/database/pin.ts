import type { CallSite } from '../call-site.js';
import { attempt, runIn, type Frame } from '../context.js';
import { TxboundError } from '../errors.js';
import { nextId } from '../ids.js';
import { ManualControl } from '../mysql/manual-control.js';
import type { Session } from '../mysql/session.js';
import type { Statement } from '../mysql/statement.js';
import { List, type Link } from '../pool/list.js';
import type { Holder } from '../snapshot.js';
import { Span } from '../telemetry/spans.js';
import { quoted } from '../text.js';
import { after } from '../waiting.js';
import { Borrow } from './borrow.js';
import type { Lending } from './lending.js';

/** How long an unused pin keeps another borrower's tag and time limit, in case a statement replaces them for free. */
const LINGER_MS = 100;

/** The borrow of `withConnection`. It lends its session to the statements and transactions inside, one at a time. */
export class Pin extends Borrow {
  /** Stands for the call site of the work inside, where that would cost time and show only a library. */
  readonly sharedCallSite: CallSite | undefined;
  readonly manual = new ManualControl();

  readonly #waiting = new List<Borrow>();
  readonly #places = new Map<Borrow, Link<Borrow>>();
  #user: Borrow | undefined;
  #ending: { readonly error?: unknown } | undefined;
  #granted!: () => void;
  #reject!: (error: Error) => void;
  #onEnd: (() => void) | undefined;
  #ageTimer: NodeJS.Timeout | undefined;
  #lingerTimer: NodeJS.Timeout | undefined;
  #serving = false;

  constructor(lending: Lending, frame: Frame, name: string, maxAgeMs: number, callSite: CallSite) {
    const span = Span.start('connection', 'internal');
    // Without the pins: this one borrows from the pool.
    super(
      lending,
      { ...frame, pins: [] },
      { kind: 'connection', id: nextId(), name, callSite, startedAt: performance.now(), maxAgeMs, span },
    );
  }

  run<T>(frame: Frame, fn: () => T | PromiseLike<T>): Promise<T> {
    const { owner } = this;
    const pins = [...frame.pins.filter((other) => other.lending !== this.lending), this];
    const start = (): Promise<T> => runIn({ ...frame, pins }, () => attempt(() => fn(), undefined));

    return new Promise<T>((resolve, reject) => {
      // Through a promise, so that `fn` starts in its caller's context and not in that of whoever freed the slot.
      void new Promise<void>((granted) => this.hold(granted, reject)).then(async () => {
        if (this.#ending) return;
        try {
          const result = await (owner.span ? owner.span.activate(start) : start());
          const settle = (): void => {
            // Whatever `fn` held on a lost session, such as a named lock, went with it.
            const failure = this.session?.wire.lost ?? (this.manual.hasUncommittedWrites && this.#leftOpen());
            if (failure) reject(failure);
            else resolve(result);
          };
          // A write or a COMMIT that `fn` did not await decides the outcome too.
          if ([this.#user, ...this.#waiting].some((borrow) => borrow?.isPlainWrite)) this.#onEnd = settle;
          else settle();
          this.release();
        } catch (error) {
          reject(error);
          this.#finish({ error });
        }
      });
    });
  }

  /** Asks for the session, until `release`. `failed` hears that none came, or that it was taken away. */
  hold(granted: () => void, failed: (error: Error) => void): void {
    const { maxAgeMs } = this.owner;
    this.#granted = granted;
    this.#reject = failed;
    this.#ageTimer = after(maxAgeMs, () => this.interrupt(this.timedOut(maxAgeMs)));
    this.request();
  }

  /** Returns the session once the work that it has accepted is done. */
  release(): void {
    this.#finish({});
  }

  /** Starts the age limit afresh. */
  protected renew(): void {
    this.#ageTimer?.refresh();
  }

  get open(): boolean {
    return !this.#ending;
  }

  lend(borrow: Borrow): void {
    if (this.#ending) return borrow.turnedAway(this.#closed(this.#ending.error));
    this.#places.set(borrow, this.#waiting.push(borrow));
    this.#serve();
  }

  takeBack(borrow: Borrow): void {
    const place = this.#places.get(borrow);
    if (place) this.#waiting.remove(place);
    this.#places.delete(borrow);
    if (this.#user !== borrow) return;
    this.#user = undefined;
    this.#linger();
    this.#serve();
  }

  /** Sets the session for a plain statement. False leaves that to the statement, as on a session of its own. */
  prepare(session: Session, _statement: Statement): boolean {
    session.settings.forStatement(this.tag, this.owner.maxAgeMs);
    return true;
  }

  suits(): boolean {
    return true;
  }

  interrupt(error: Error): void {
    this.#reject(error);
    for (const borrow of [...this.#waiting]) borrow.turnedAway(error);
    this.#finish({ error });
    this.#user?.interrupt(error);
  }

  turnedAway(error: Error): void {
    this.interrupt(error);
  }

  /** A transaction inside says more than the pin can. */
  override describe(): Holder {
    const inner = this.#user?.describe();
    return inner?.kind === 'transaction' ? inner : super.describe();
  }

  protected use(): void {
    if (this.owner.maxAgeMs !== Infinity) this.watchForSlowness();
    this.#linger();
    this.#granted();
  }

  #finish(ending: { readonly error?: unknown }): void {
    if (this.#ending) return;
    this.#ending = ending;
    this.#serve();
  }

  #linger(): void {
    clearTimeout(this.#lingerTimer);
    if (!this.#ending)
      this.#lingerTimer = after(LINGER_MS, () => this.#user ?? this.session?.settings.forWaiting(this.tag));
  }

  /** Hands the session to whoever is next. Once `fn` has ended and nobody is, it goes back to the pool. */
  #serve(): void {
    if (this.#serving) return;
    this.#serving = true;
    for (let next = this.#waiting.first; next && this.session && !this.#user; next = this.#waiting.first) {
      this.takeBack(next);
      this.#user = next;
      next.granted(this.session);
    }
    this.#serving = false;
    if (this.#waiting.size > 0 || this.#ending) this.session?.wire.hurry();
    if (this.#ending && !this.#user) this.#end(this.#ending);
  }

  #end(ending: { readonly error?: unknown }): void {
    this.#onEnd?.();
    clearTimeout(this.#ageTimer);
    clearTimeout(this.#lingerTimer);
    this.owner.span?.set(this.where()).end('error' in ending ? { error: ending.error } : undefined);
    this.giveBack();
  }

  #leftOpen(): TxboundError {
    const message =
      `The pinned connection ${quoted(String(this.owner.name))} ended with writes that no COMMIT had followed, after ` +
      'BEGIN or autocommit = 0, so those are rolled back. Send COMMIT or ROLLBACK, or use withTransaction().';
    return new TxboundError('TX_ROLLBACK_ONLY', message);
  }

  #closed(cause: unknown): TxboundError {
    const message =
      `The pinned connection ${quoted(String(this.owner.name))} has been returned, so it takes no more work. ` +
      'Await everything inside withConnection(), or move background work to detach().';
    return new TxboundError('TX_CLOSED', message, { cause });
  }
}
