import type { CallSite } from '../call-site.js';
import type { Frame } from '../context.js';
import { TxboundError } from '../errors.js';
import { nextId } from '../ids.js';
import { Effect } from '../mysql/effects.js';
import { runPlain } from '../mysql/plain-statement.js';
import type { Job, Session } from '../mysql/session.js';
import { Span } from '../telemetry/spans.js';
import { after, onAbort } from '../waiting.js';
import { Borrow } from './borrow.js';
import type { Lending } from './lending.js';

/** The borrow of one statement or stream outside any transaction. */
export class StatementBorrow extends Borrow {
  readonly #job: Job;
  #state: 'waiting' | 'running' | 'recalled' | 'ended' = 'waiting';
  #ageTimer: NodeJS.Timeout | undefined;
  #stopWatching: (() => void) | undefined;

  constructor(lending: Lending, frame: Frame, job: Job, maxAgeMs: number, callSite: CallSite) {
    const kind = typeof job.via === 'object' ? 'stream' : 'statement';
    const span = Span.start(job.statement.operation, 'client');
    super(lending, frame, {
      kind,
      id: nextId(),
      name: undefined,
      callSite,
      startedAt: performance.now(),
      maxAgeMs,
      span,
    });
    this.#job = job;
  }

  start(): void {
    const { maxAgeMs } = this.owner;
    const { via } = this.#job;
    const signal = this.frame.request?.signal;
    if (signal?.aborted) return this.turnedAway(aborted(signal));

    const timer = (this.#ageTimer = after(maxAgeMs, () => this.interrupt(this.timedOut(maxAgeMs))));
    if (typeof via === 'object') {
      via.onProgress = () => timer?.refresh();
      // A pinned session is worth draining. A pooled one is cheaper to replace.
      via.onAbandoned = () => (this.pin && this.session ? undefined : this.interrupt(abandoned()));
    }
    this.request();
    if (signal && this.#state === 'waiting')
      this.#stopWatching = onAbort(signal, () => this.turnedAway(aborted(signal)));
  }

  override get isPlainWrite(): boolean {
    return this.#job.statement.has(Effect.Writes | Effect.EndsTransaction);
  }

  suits(session: Session): boolean {
    return session.settings.autocommits;
  }

  interrupt(error: Error): void {
    if (this.#state === 'waiting') return this.turnedAway(error);
    if (this.#state !== 'running') return;
    this.#state = 'recalled';
    this.session?.recall(error, 'DO 0', () => this.#end());
  }

  turnedAway(error: Error): void {
    if (this.#state !== 'waiting') return;
    this.#end(error);
    this.owner.span?.set(this.where()).end({ error });
    this.#job.reply(error);
  }

  protected use(session: Session): void {
    const { pin, tag, owner } = this;
    const job = this.observed(this.#job, session, owner.span);
    const reply: Job['reply'] = (error, result, fields) => {
      if (error) pin?.manual.noteFailure(job.statement, error);
      else pin?.manual.noteSuccess(job.statement, result, session.statusOf(result));
      if (this.#state === 'running') this.#end();
      job.reply(error, result, fields);
    };
    this.#state = 'running';
    session.wire.together(() => {
      // A stream's limit is between rows, which the server cannot count.
      if (!pin?.prepare(session, job.statement))
        session.settings.forStatement(undefined, owner.kind === 'stream' ? Infinity : undefined);
      runPlain(session, { ...job, reply }, tag, pin !== undefined);
    });
  }

  #end(failure?: Error): void {
    this.#state = 'ended';
    clearTimeout(this.#ageTimer);
    this.#stopWatching?.();
    this.giveBack(failure);
  }
}

function aborted(signal: AbortSignal): TxboundError {
  const message = "A statement was not sent, because its request's signal has aborted.";
  return new TxboundError('TX_ABORTED', message, { cause: signal.reason });
}

function abandoned(): TxboundError {
  return new TxboundError('TX_ABORTED', 'A stream was closed by its reader before its last row.');
}
