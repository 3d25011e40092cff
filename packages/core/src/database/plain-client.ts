import { performance } from '../clock.js';
import { setMethod } from '../decorate.js';
import type { Frame } from '../context/frame.js';
import { Deadline } from '../deadline.js';
import { TxboundError } from '../errors.js';
import { nextId } from '../ids.js';
import type { Query } from '../mysql/command.js';
import { Effect, READS_HISTORY } from '../mysql/effects.js';
import type { Statement } from '../mysql/statement.js';
import type { Entry } from '../observe/call-site.js';
import { Span } from '../observe/spans.js';
import { onAbort } from '../waiting.js';
import type { Client, Lease, Source } from './source.js';

/** The way by which a statement came. */
export interface Origin {
  /** The method that the application or a library called. */
  readonly entry: Entry;
  /** How many stack frames it takes to reach the application from there. */
  readonly depth: number;
  readonly timeZone?: string | undefined;
}

/** One statement or stream outside any transaction. It is the client of a lease of its own. */
export class PlainClient implements Client {
  readonly kind: 'statement' | 'stream';
  readonly id = nextId();
  readonly startedAt = performance.now();
  readonly operation: string;
  readonly maxAgeMs: number;
  readonly isPlainWrite: boolean;
  readonly plan: Client['plan'];
  readonly span: Span | undefined;
  readonly lease: Lease;
  interrupted = false;

  /** Throws if the statement is refused. The caller sends it on `lease`. */
  constructor(
    source: Source,
    readonly frame: Frame,
    query: Query,
    limitMs: number,
    { entry, depth }: Origin,
  ) {
    const { statement, stream } = query;
    const signal = frame.request?.signal;
    refuseIfPointless(statement, source);
    if (signal?.aborted) throw aborted(signal);
    this.kind = stream ? 'stream' : 'statement';
    this.operation = statement.operation;
    // A stream's limit is between rows, and says nothing about its age.
    this.maxAgeMs = stream ? Infinity : limitMs;
    this.isPlainWrite = statement.has(Effect.Writes | Effect.EndsTransaction);
    const callSite = source.sharedCallSite ?? statement.callSites.take(entry, depth, undefined, this.startedAt);
    this.plan = { callSite, slowMs: Infinity };
    this.span = Span.start(statement.operation, 'client');
    const lease = (this.lease = source.lend(this));

    const ageLimit = new Deadline(this.startedAt + limitMs, () => this.expire(limitMs));
    const stopWatching = signal && onAbort(signal, () => lease.withdraw(aborted(signal)));
    query.owner = this;
    setMethod(query, 'onEnd', (error) => {
      ageLimit.cancel();
      stopWatching?.();
      this.span?.end(error && { error });
    });
    if (!stream) return;
    stream.onProgress = () => ageLimit.postpone(performance.now() + limitMs);
    // A kept session may have more to do, so its rows are drained. On a pooled one the statement is stopped.
    stream.onAbandoned = () => (source.keepsSession ? lease.withdraw(abandoned()) : this.interrupt(abandoned()));
  }

  expire(limitMs: number, option?: string): void {
    this.interrupt(this.lease.watch.timedOut(limitMs, option));
  }

  interrupt(error: Error): void {
    this.interrupted = true;
    this.lease.rollBack(
      () => error,
      () => undefined,
    );
  }

  /** A write would commit if it were left to finish. */
  stop(reason: Error): void {
    this.interrupt(reason);
    this.lease.kill(reason);
  }
}

function refuseIfPointless(statement: Statement, { keepsSession, keepsHistory }: Source): void {
  let problem: string;
  if (!keepsSession && statement.onlyChangesSession) {
    problem =
      'only changes its session, which is reset before its next use, so it was not sent. Use the option ' +
      'sessionVariables for settings, withTransaction() for transactions, and db.withConnection() for named locks and ' +
      'other session state';
  } else if (!keepsHistory && statement.has(READS_HISTORY)) {
    const remedy = statement.has(Effect.ReadsInsertId) ? "Use the insertId of the INSERT's result, or run" : 'Run';
    problem =
      'reads what an earlier statement left in its session, and each statement may get another session, so it was not ' +
      `sent. ${remedy} both inside db.withConnection() or withTransaction()`;
  } else return;
  throw new TxboundError('STATEMENT_REFUSED', `This ${statement.operation} statement ${problem}.`);
}

function aborted(signal: AbortSignal): TxboundError {
  const message = "A statement was not sent, because its request's signal has aborted.";
  return new TxboundError('TX_ABORTED', message, { cause: signal.reason });
}

function abandoned(): TxboundError {
  return new TxboundError('TX_ABORTED', 'A stream was closed by its reader before its last row.');
}
