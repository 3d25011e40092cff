import { performance } from '../clock.js';
import type { Request } from '../context/frame.js';
import { Deadline } from '../deadline.js';
import { isFromServer, TxboundError } from '../errors.js';
import type { Link } from '../list.js';
import { UNNAMED } from '../text.js';
import type { CallSite } from './call-site.js';
import { activity, identify } from './messages.js';
import type { Listed, Observer } from './observer.js';
import type { RouteTally, Sql } from './route-usage.js';
import type { Holder } from './snapshot.js';
import { ownerAttributes, type Attributes, type Span } from './spans.js';

/** An outbound call that is under way. */
export interface OpenCall {
  /** Such as `HTTP api.example.com`. */
  readonly target: string;
  readonly callSite: CallSite;
}

/** The work that a lease serves. */
export interface Subject {
  readonly kind: Holder['kind'];
  readonly id: string;
  /** A plain statement has no name, and goes by its operation. `slowMs` replaces the database's. */
  readonly plan: { readonly name?: string; readonly callSite: CallSite; readonly slowMs?: number | undefined };
  readonly operation?: string;
  readonly startedAt: number;
  /** `Infinity` for no limit. A transaction has one from its first statement. */
  readonly maxAgeMs: number | undefined;
  readonly span: Span | undefined;
  readonly openCalls?: readonly OpenCall[];
}

interface Watched {
  readonly threadId: number | undefined;
  /** What it waits for, as far as its session shows. */
  readonly awaiting: string;
}

interface WatchedQuery {
  readonly statement: Sql;
  startedAt: number;
  span: Span | undefined;
}

const ADVICE: Record<Holder['kind'], string> = {
  transaction: 'Move slow work out of it',
  statement: 'Make it faster',
  stream: 'Read it faster',
  connection: 'Release it when its work is done, move slow work out of it',
};

function waitAttributes({ awaiting, awaitingAt, callSite }: Holder): Attributes {
  return { 'txbound.awaiting': awaiting, 'txbound.awaiting_at': awaitingAt, 'txbound.call_site': callSite };
}

/** The observer's ear on one lease. */
export class Watch implements Listed {
  readonly tag;
  /** The route, else the name. */
  readonly route: string;
  /** When it began to wait, or to hold. */
  since = 0;
  heldBack = false;

  readonly #tally: RouteTally;
  #state: 'new' | 'waiting' | 'holding' | 'ended' = 'new';
  #listed: Link<Listed> | undefined;
  /** The wait for a session, and later the COMMIT or ROLLBACK. */
  #stepSpan: Span | undefined;
  #slowLimit: Deadline | undefined;
  #reportedSlow = false;
  #inner: Watch | undefined;
  #statementCount = 0;
  #lastStatement: Sql | undefined;
  #backslashEscapes = true;

  /** `outer` watches the reservation whose session this lease uses, if it does not borrow from the pool. */
  constructor(
    private readonly observer: Observer,
    private readonly subject: Subject,
    request: Request | undefined,
    private readonly lease: Watched,
    private readonly outer?: Watch,
  ) {
    const { id, span, maxAgeMs = Infinity } = subject;
    const { name } = subject.plan;
    const route = request?.route;
    this.tag = { id, name, route, requestId: request?.requestId, traceId: span?.traceId, maxAgeMs };
    this.route = route || name || UNNAMED;
    this.#tally = observer.routes.of(this.route);
  }

  waiting(now: number): void {
    this.#unlist();
    this.#state = 'waiting';
    this.since = now;
    this.#stepSpan = this.subject.span?.child('borrow', 'internal');
    this.observer.metrics.connect();
    if (!this.outer) this.#listed = this.observer.waiters.push(this);
  }

  granted(): void {
    const { observer, subject } = this;
    const now = performance.now();
    this.#unlist();
    if (this.outer) this.outer.#inner = this;
    else {
      observer.metrics.time('wait', now - this.since);
      this.#listed = observer.holders.push(this);
    }
    this.#state = 'holding';
    this.since = now;
    // Open spans are not exported, so this one carries the thread id to the tracer even if the rest hangs.
    this.#stepSpan?.set(this.#whoAndWhere()).end();
    this.#stepSpan = undefined;
    subject.span?.set(this.#where());
    this.#watchForSlowness(now);
  }

  sent(query: WatchedQuery, backslashEscapes: boolean): void {
    const { statement } = query;
    const { kind, span } = this.subject;
    query.startedAt = performance.now();
    this.#note(statement, backslashEscapes);
    if (!span) return;
    const { text, summary } = statement.redacted(backslashEscapes);
    query.span ??= kind === 'transaction' ? span.child(summary, 'client') : span.rename(summary);
    query.span?.set(this.#where()).set({ 'db.query.text': text, 'db.query.summary': summary });
  }

  answered({ statement, startedAt, span }: WatchedQuery, error: Error | undefined): void {
    const durationMs = performance.now() - startedAt;
    this.#tally.addStatement(statement, this.#backslashEscapes, durationMs);
    this.observer.metrics.statement(durationMs, this.observer.server, statement, error);
    if (span && isFromServer(error)) span.set({ 'db.response.status_code': String(error.errno) });
    // A plain statement's span is its subject's, and ends with that.
    if (span !== this.subject.span) span?.end(error && { error });
  }

  called(dependency: string): void {
    this.#tally.addCall(dependency);
  }

  ending(step: 'COMMIT' | 'ROLLBACK'): void {
    this.#stepSpan = this.subject.span?.child(step, 'client');
  }

  /** Only the first call counts. `outcome` is a transaction's. */
  ended(error?: Error, outcome?: string): void {
    if (this.#state === 'ended') return;
    const { metrics } = this.observer;
    const now = performance.now();
    if (this.#state === 'holding' && !this.outer) {
      metrics.time('use', now - this.since);
      this.#tally.addBorrow(now - this.since);
    }
    if (outcome) metrics.transaction(now - this.subject.startedAt, outcome);
    this.#stepSpan?.set(this.#state === 'waiting' ? this.#whoAndWhere() : this.#where()).end(error && { error });
    if (this.lease.threadId === undefined) this.subject.span?.set(this.#where());
    this.#unlist();
    this.#state = 'ended';
  }

  /** Returns the error. `option` is what set the limit. */
  timedOut(limitMs: number, option = 'maxAgeMs'): TxboundError {
    const holder = this.describe();
    const message = `${identify(holder)} reached its age limit of ${limitMs} ms. ${activity(holder)} ${ADVICE[holder.kind]}, or give it a larger ${option}.`;
    this.subject.span?.set(waitAttributes(holder));
    this.observer.metrics.count('ageTimeouts');
    this.observer.report({ type: 'timeout', holder, message });
    return new TxboundError('TX_TIMEOUT', message);
  }

  /** Only the first call counts. */
  reportSlow(): void {
    if (this.#reportedSlow) return;
    this.#reportedSlow = true;
    const holder = this.describe();
    const details = { ...waitAttributes(holder), 'db.query.text': holder.lastStatement };
    this.subject.span?.child('slow', 'internal')?.set(this.#whoAndWhere()).set(details).end();
    const message = `${identify(holder)} has held its connection for ${holder.heldMs} ms. ${activity(holder)}`;
    this.observer.report({ type: 'slow', holder, message });
  }

  describe(): Holder {
    // A transaction on a reserved session says more than the reservation can.
    if (this.#inner?.subject.kind === 'transaction') return this.#inner.describe();
    const now = performance.now();
    const { kind, plan, startedAt, openCalls = [] } = this.subject;
    const { name, maxAgeMs } = this.tag;
    const { threadId, awaiting } = this.lease;
    const hasSession = threadId !== undefined && this.#state !== 'waiting';
    return {
      ...this.tag,
      kind,
      name: name ?? this.subject.operation ?? UNNAMED,
      threadId,
      ageMs: Math.round(now - startedAt),
      heldMs: this.#state === 'holding' ? Math.round(now - this.since) : 0,
      maxAgeMs: maxAgeMs === Infinity ? null : maxAgeMs,
      callSite: String(plan.callSite),
      stack: plan.callSite.frames,
      statementCount: this.#statementCount,
      lastStatement: this.#lastStatement?.redacted(this.#backslashEscapes).text,
      awaiting: hasSession
        ? [...new Set(openCalls.map(({ target }) => target))].join(', ') || awaiting
        : 'a connection',
      awaitingAt: hasSession ? openCalls[0]?.callSite.frames[0] : undefined,
    };
  }

  /** Reports the lease if it still holds its session after `slowMs`. */
  #watchForSlowness(now: number): void {
    const slowMs = this.subject.plan.slowMs ?? this.observer.config.slowMs;
    if (slowMs === Infinity) return;
    this.#slowLimit = new Deadline(now + slowMs, () => {
      // A transaction on a reserved session reports for itself.
      if (this.#inner?.subject.kind === 'transaction') this.#watchForSlowness(performance.now());
      else this.reportSlow();
    });
  }

  #note(statement: Sql, backslashEscapes: boolean): void {
    this.#statementCount++;
    this.#lastStatement = statement;
    this.#backslashEscapes = backslashEscapes;
    if (this.outer) this.outer.#note(statement, backslashEscapes);
  }

  #unlist(): void {
    if (this.#listed) this.observer[this.#state === 'waiting' ? 'waiters' : 'holders'].remove(this.#listed);
    if (this.outer && this.outer.#inner === this) this.outer.#inner = undefined;
    this.#slowLimit?.cancel();
    this.#listed = undefined;
  }

  #where(): Attributes {
    // Not a spread: V8 gives each object a new shape when keys are added after one.
    return Object.assign({ 'db.mysql.thread_id': this.lease.threadId }, this.observer.server);
  }

  #whoAndWhere(): Attributes {
    return Object.assign(ownerAttributes(this.tag.name ?? UNNAMED, this.tag.id, this.tag), this.#where());
  }
}
