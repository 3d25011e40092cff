import type { CallSite } from '../call-site.js';
import type { Frame } from '../context.js';
import { TxboundError } from '../errors.js';
import { isFromServer } from '../mysql/server-errors.js';
import type { Job, Session } from '../mysql/session.js';
import type { Statement } from '../mysql/statement.js';
import type { Tag } from '../mysql/tag.js';
import type { Link } from '../pool/list.js';
import type { Borrower, Refusal } from '../pool/pool.js';
import type { Holder } from '../snapshot.js';
import { ownerAttributes, type Attributes, type Span } from '../telemetry/spans.js';
import { openTransactions } from '../transaction/propagation.js';
import { UNNAMED } from '../transaction/with-transaction.js';
import { after } from '../waiting.js';
import type { Lending } from './lending.js';
import { activity, identify } from './messages.js';
import type { Pin } from './pin.js';
import type { RouteTally } from './route-usage.js';

/** Who borrows. */
export interface Owner {
  readonly kind: Holder['kind'];
  readonly id: string;
  /** Undefined for a plain statement, which goes by its operation. */
  readonly name: string | undefined;
  readonly callSite: CallSite;
  readonly startedAt: number;
  readonly maxAgeMs: number;
  readonly span: Span | undefined;
}

const NOBODY: readonly Borrow[] = [];

/** One use of one session, from asking for it to giving it back, and everything that is told about it. */
export abstract class Borrow implements Borrower<Session> {
  readonly lending: Lending;
  readonly share: string;
  readonly above: readonly Borrow[];
  ticket: Borrower<Session>['ticket'];
  /** Set while it waits for the pool. */
  waitingSince: number | undefined;
  /** Kept after the session is given back. */
  threadId: number | undefined;

  protected readonly owner: Owner;
  protected readonly frame: Frame;
  protected readonly tag: Tag;
  /** Where the session comes from, if not from the pool. */
  protected readonly pin: Pin | undefined;
  protected session: Session | undefined;

  readonly #tally: RouteTally;
  #listed: Link<Borrow> | undefined;
  #holding: Link<Borrow> | undefined;
  #heldSince: number | undefined;
  #waitSpan: Span | undefined;
  #slowTimer: NodeJS.Timeout | undefined;
  #statementCount = 0;
  #lastStatement: Statement | undefined;
  #backslashEscapes = true;

  constructor(lending: Lending, frame: Frame, owner: Owner) {
    const { id, name, span } = owner;
    // A stream's limit is between rows, and says nothing about its age.
    const maxAgeMs = owner.kind === 'stream' ? Infinity : owner.maxAgeMs;
    const { route, requestId } = frame.request ?? {};
    this.lending = lending;
    this.frame = frame;
    this.owner = owner;
    this.tag = { id, name, route, requestId, traceId: span?.traceId, maxAgeMs };
    this.share = route || name || UNNAMED;
    this.#tally = lending.routes.of(this.share);

    this.above = Borrow.#holdersAbove(frame, lending);
    this.pin = Borrow.pinFor(frame, lending);
  }

  /** The pin that serves code in `frame`. Beneath a transaction that has the pinned session, only the pool can. */
  static pinFor(frame: Frame, lending: Lending): Pin | undefined {
    if (frame.pins.length === 0) return undefined;
    const pin = frame.pins.find((candidate) => candidate.lending === lending);
    return pin && !Borrow.#holdersAbove(frame, lending).includes(pin) ? pin : undefined;
  }

  /** Whether it is one statement that writes, or that controls a transaction by hand. */
  get isPlainWrite(): boolean {
    return false;
  }

  /** Whether it would rather have this session than another idle one. */
  abstract suits(session: Session): boolean;
  /** Ends it from outside, soon, whatever it is doing. */
  abstract interrupt(error: Error): void;
  /** Starts using the session. */
  protected abstract use(session: Session): void;
  /** It gets no session. */
  abstract turnedAway(error: Error): void;

  granted(session: Session): void {
    const now = performance.now();
    const { lending } = this;
    this.session = session;
    this.threadId = session.facts.threadId;
    this.#heldSince = now;
    if (this.waitingSince !== undefined) {
      lending.metrics.time('wait', now - this.waitingSince);
      this.#holding = lending.holders.push(this);
      this.waitingSince = undefined;
    }
    // Open spans are not exported, so this one carries the thread id to the tracer even if the rest hangs.
    this.#waitSpan?.set(this.#whoAndWhere()).end();
    this.#waitSpan = undefined;
    this.use(session);
  }

  refused(refusal: Refusal): void {
    this.turnedAway(this.lending.refusalError(refusal, identify(this.describe())));
  }

  describe(): Holder {
    const now = performance.now();
    const { kind, id, name, callSite, startedAt } = this.owner;
    const { route, requestId, traceId, maxAgeMs } = this.tag;
    return {
      id,
      kind,
      name: name ?? this.#lastStatement?.operation ?? UNNAMED,
      route,
      requestId,
      traceId,
      threadId: this.threadId,
      ageMs: Math.round(now - startedAt),
      heldMs: Math.round(now - (this.#heldSince ?? now)),
      maxAgeMs: maxAgeMs === Infinity ? null : maxAgeMs,
      callSite: String(callSite),
      stack: callSite.frames,
      statementCount: this.#statementCount,
      lastStatement: this.#lastStatement?.redacted(this.#backslashEscapes).text,
      awaiting: this.threadId === undefined ? 'a connection' : this.awaiting(),
    };
  }

  timedOut(limitMs: number): TxboundError {
    const holder = this.describe();
    const message =
      `${identify(holder)} reached its age limit of ${limitMs} ms. ${activity(holder)} ` +
      `${holder.kind === 'connection' ? 'Release it when its work is done, move' : 'Move'} slow work out of it, or give it a larger maxAgeMs.`;
    this.lending.metrics.count('ageTimeouts');
    this.lending.report({ type: 'timeout', holder, message });
    return new TxboundError('TX_TIMEOUT', message);
  }

  protected awaiting(): string {
    if (this.session?.wire.waitsForReader) return "its stream's reader";
    return this.session?.wire.busy ? 'MySQL' : 'application code';
  }

  /** Asks for a session. `use` or `turnedAway` follows, perhaps at once. */
  protected request(): void {
    const { lending, frame, pin } = this;
    // Work that close() is waiting for may still borrow.
    const awaited = pin !== undefined || frame.awaited || this.above.length > 0;
    if (lending.state === 'closed' || (lending.state === 'draining' && !awaited))
      return this.turnedAway(lending.closedError());

    this.#listed = lending.borrows.push(this);
    this.#waitSpan = this.owner.span?.child('borrow', 'internal');
    if (pin) return pin.lend(this);
    lending.metrics.connect();
    this.waitingSince = performance.now();
    lending.pool.borrow(this);
  }

  /** Gives back the session, or the place in the queue. A second call does nothing. */
  protected giveBack(failure?: Error): void {
    if (!this.#listed) return;
    const { lending } = this;
    clearTimeout(this.#slowTimer);
    this.#waitSpan?.set(this.#whoAndWhere()).end(failure && { error: failure });
    lending.borrows.remove(this.#listed);
    if (this.#holding) {
      const heldMs = performance.now() - (this.#heldSince as number);
      lending.holders.remove(this.#holding);
      lending.metrics.time('use', heldMs);
      this.#tally.addBorrow(heldMs);
    }
    this.session = this.#listed = this.#holding = this.#waitSpan = this.waitingSince = undefined;
    if (this.pin) this.pin.takeBack(this);
    else lending.pool.release(this);
    lending.progressed();
  }

  /** Reports the borrow once, if it still holds its session after `slowMs`. */
  protected watchForSlowness(): void {
    this.#slowTimer = after(this.lending.config.slowMs, () => {
      const holder = this.describe();
      // A transaction on a pinned session reports for itself.
      if (holder.id !== this.owner.id) return this.watchForSlowness();
      const { heldMs, awaiting, callSite, lastStatement } = holder;
      const details = { 'txbound.awaiting': awaiting, 'txbound.call_site': callSite, 'db.query.text': lastStatement };
      this.owner.span?.child('slow', 'internal')?.set(this.#whoAndWhere()).set(details).end();
      const message = `${identify(holder)} has held its connection for ${heldMs} ms. ${activity(holder)}`;
      this.lending.report({ type: 'slow', holder, message });
    });
  }

  /** Counts and times a job that is about to go to the session, and describes it in `span`. */
  protected observed(job: Job, session: Session, span: Span | undefined): Job {
    const { statement, via, options } = job;
    const { backslashEscapes } = session.wire;
    const startedAt = performance.now();
    this.#note(statement, backslashEscapes);
    if (this.pin) (this.pin as Borrow).#note(statement, backslashEscapes);
    if (span) {
      const { text, summary } = statement.redacted(backslashEscapes);
      span.rename(summary).set(this.where()).set({ 'db.query.text': text, 'db.query.summary': summary });
    }
    const reply: Job['reply'] = (error, result, fields) => {
      const durationMs = performance.now() - startedAt;
      this.#tally.addStatement(statement, backslashEscapes, durationMs);
      this.lending.metrics.statement(durationMs, this.lending.server, statement, error);
      if (span && isFromServer(error)) span.set({ 'db.response.status_code': String(error.errno) });
      span?.end(error && { error });
      job.reply(error, result, fields);
    };
    return { statement, via, options, reply };
  }

  protected where(): Attributes {
    // Not a spread: V8 gives each object a new shape when keys are added after one.
    return Object.assign({ 'db.mysql.thread_id': this.threadId }, this.lending.server);
  }

  #whoAndWhere(): Attributes {
    const { name = UNNAMED, id } = this.owner;
    return Object.assign(ownerAttributes(name, id, this.tag), this.where());
  }

  #note(statement: Statement, backslashEscapes: boolean): void {
    this.#statementCount++;
    this.#lastStatement = statement;
    this.#backslashEscapes = backslashEscapes;
  }

  /** The borrows from `lending` that cannot end before code in `frame` has, with the pins that they sit on. */
  static #holdersAbove(frame: Frame, lending: Lending): readonly Borrow[] {
    if (!frame.suspended) return NOBODY;
    return openTransactions(frame).flatMap(({ resource }) =>
      resource instanceof Borrow && resource.lending === lending
        ? [resource, ...(resource.pin ? [resource.pin] : [])]
        : [],
    );
  }
}
