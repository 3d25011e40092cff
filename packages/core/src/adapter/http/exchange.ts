import { Readable } from 'node:stream';
import { setImmediate } from '../../clock.js';
import { DEFAULT_MAX_AGE_MS } from '../../config.js';
import { SavedContext } from '../../context/frame.js';
import { hasCode, TxboundError } from '../../errors.js';
import { afterCommit } from '../../transaction/current.js';
import { lazyObjection } from '../../transaction/lazy-result.js';
import { currentContext, type Context, type Scope, type Transaction } from '../context.js';
import { discard, firstChunkOf, isStream, readIn } from './bodies.js';
import { HeldResponse } from './held-response.js';
import { muteLateOutput } from './late-output.js';
import type { Visit } from './visit.js';

export interface Rules {
  readonly commitOn: (status: number) => boolean;
  readonly readOnly: boolean;
  enter(work: () => Promise<void>): Promise<void>;
}

/** A framework's side of one exchange. */
export interface Handling {
  /** Calls the handler, inside the transaction. The handler has settled when this has. */
  call(exchange: Exchange): unknown;
  /** Hands an error to the framework. If it is `late`, the answer has left, and the error can only be logged. */
  fail(error: unknown, late: boolean): void;
}

/** An answer that the framework will send, unlike one that the handler writes to Node's response. */
export interface Answer {
  /** Undefined if the handler leaves the answer to the next one. */
  readonly status?: number | undefined;
  readonly body?: unknown;
  /** Whether it answers an error, and so rolls back whatever its status. */
  readonly failed?: boolean;
  /** Called outside the transaction, once that has ended. */
  send(): void;
}

/** `ending`: the commit or rollback is under way. `released`: the response is the handler's. `failed`: it is not. */
type Phase = 'open' | 'ending' | 'released' | 'failed';

/** Rolls back a transaction whose handler answered with an error. That answer is still sent. */
class ErrorStatus extends Error {
  override name = 'ErrorStatus';
}

/**
 * One request in one transaction: decides when that ends, and what the client then gets. A whole response commits
 * once the handler has settled, and a stream at its first write. Nothing else does.
 */
export class Exchange {
  readonly #request = currentContext().request;
  /** Answers are sent from here, so that later middleware and `finish` listeners do not inherit the transaction. */
  readonly #outside = new SavedContext('txbound.http');
  readonly #response: HeldResponse | undefined;

  #phase: Phase = 'open';
  #inside!: Context;
  #transaction!: Transaction;
  #commit!: () => void;
  #rollBack!: (error: unknown) => void;
  /** How many parts of the handler are still at work: itself, its listeners, and a body that has yet to start. */
  #unsettled = 0;
  #handlerError: unknown;
  #answer: Answer | undefined;
  #answerSent = false;
  /** Where the handler began an answer that reports success. */
  #answeredIn: Scope | undefined;

  constructor(
    private readonly rules: Rules,
    private readonly visit: Visit,
    private readonly handling: Handling,
  ) {
    const { res } = visit.http;
    this.#response = res && new HeldResponse(res, this.#outside, !rules.readOnly, this);
  }

  /** Whether the caller is a handler that has failed or run out of time, and whose output must be ignored. */
  get isTooLate(): boolean {
    return this.#phase === 'failed' && currentContext(true).request === this.#request;
  }

  /** @internal */
  run(): void {
    this.rules
      .enter(() => this.#work())
      .then(
        () => this.#release(true),
        (error: unknown) => (error instanceof ErrorStatus ? this.#release(false) : this.#fail(error)),
      );
  }

  answer(answer: Answer): void {
    if (this.#phase === 'released') return this.#outside.runInAsyncScope(answer.send, answer);
    this.#answer = answer;
    // A lazy body would otherwise run its statements after the commit, outside any transaction.
    const objection = lazyObjection(answer.body, this.#transaction.info.name, this.#inside.frame, 0);
    if (objection) return this.fail(objection);
    const { body } = answer;
    if (body instanceof Readable) {
      body.on('error', (error) => this.#answerSent || this.fail(error));
      if (!this.rules.readOnly) this.waitFor(() => firstChunkOf(body));
    }
    this.heardOutput();
  }

  /** Returns a stand-in for a web stream that will be the body. The commit waits for its first chunk. */
  tie(body: ReadableStream): ReadableStream {
    const { stream, first } = readIn(this.#inside, body);
    if (!this.rules.readOnly) this.waitFor(() => first);
    return stream;
  }

  /** Runs a part of the handler. A whole response is held until every part has settled. */
  waitFor(part: () => unknown): void {
    const settled = (): void => {
      this.#unsettled--;
      this.#advance();
    };
    // Frameworks take a falsy error for success.
    const failed = (error: unknown): void => this.fail(error || new Error('The handler rejected without an error.'));
    this.#unsettled++;
    try {
      Promise.resolve(part()).then(settled, failed);
    } catch (error) {
      failed(error);
    }
  }

  /** The response is a stream, so its first write commits even if that is also its end. */
  expectStream(): void {
    this.#response?.expectStream();
  }

  /** The handler has failed. */
  fail(error: unknown): void {
    if (this.#phase === 'failed') return;
    if (this.#phase === 'released') return this.#outside.runInAsyncScope(() => this.#cut(error));
    this.#handlerError ??= error;
    if (this.#phase === 'open') this.#abort(error);
  }

  /** @internal */
  heardOutput(): void {
    const context = currentContext(true);
    const status = this.#status;
    const reportsSuccess = status !== undefined && status < 400 && !this.rules.readOnly;
    if (!this.#answeredIn && reportsSuccess && context.transactions.includes(this.#transaction)) {
      this.#answeredIn = context.scope;
      // Like a hook, the response reports work. With one registered, a query builder's rollback cannot undo that unseen.
      this.#inside.run(() => afterCommit(() => undefined));
    }
    // A callback that has answered has no end to wait for, so it gets the rest of this turn in which to fail.
    if (this.#unsettled === 0 && this.#phase === 'open') this.waitFor(() => new Promise(setImmediate));
    this.#advance();
  }

  /** @internal */
  get wasAnswered(): boolean {
    return this.#response?.finished === true;
  }

  get #status(): number | undefined {
    return this.#response?.status ?? this.#answer?.status;
  }

  get #answerHasLeft(): boolean {
    return this.#answerSent || this.visit.http.res?.headersSent === true;
  }

  get #readsRows(): boolean {
    return this.#transaction.lease?.lastStream?.readable === true;
  }

  async #work(): Promise<void> {
    const { visit } = this;
    this.#inside = currentContext();
    const transaction = (this.#transaction = (this.#inside.scope as Scope).transaction);
    await new Promise<void>((resolve, reject) => {
      this.#commit = resolve;
      this.#rollBack = reject;
      visit.adopt(transaction, this);
      if (transaction.running) this.waitFor(() => this.handling.call(this));
    });
    // An error in the same tick as the response is still in time.
    const objection = this.#handlerError ?? this.#falseAnswer();
    if (objection) throw objection;
  }

  #falseAnswer(): TxboundError | undefined {
    const scope = this.#answeredIn;
    if (!scope?.undone && scope?.transaction.state.is !== 'failed') return undefined;
    const message = `${this.#transaction} was rolled back: its response came from an inner scope that then failed. Answer after that scope.`;
    return new TxboundError('TX_ROLLBACK_ONLY', message);
  }

  /** Ends the transaction, if the handler has got far enough. */
  #advance(): void {
    const { readOnly, commitOn } = this.rules;
    const [response, status] = [this.#response, this.#status];
    const streams = response?.streaming && !readOnly;
    if (this.#phase !== 'open' || !(streams || response?.ended || this.#answer)) return;
    try {
      if (this.#answer?.failed || (status !== undefined && !commitOn(status))) {
        return this.#abort(new ErrorStatus(`The response has status ${status}.`));
      }
    } catch (error) {
      return this.#abort(error);
    }

    if (streams) return this.#commitNow();
    // A handler with no statement has no age limit yet, and may be waiting for its own response.
    if (this.#unsettled > 0) return this.#transaction.boundAge(DEFAULT_MAX_AGE_MS);
    if (isStream(this.#answer?.body) && !response?.ended) {
      // The framework reads the body as it sends it, and the end of the response brings this here again.
      if (readOnly && response) return this.#outside.runInAsyncScope(() => this.#sendAnswer());
      if (this.#readsRows) return this.#refuseRows();
    }
    this.#phase = 'ending';
    this.#commit();
  }

  /** For a stream, whose handler cannot go on until its output does. */
  #commitNow(): void {
    if (this.#readsRows) return this.#refuseRows();
    const objection = this.#falseAnswer();
    if (objection) return this.#abort(objection);
    this.#phase = 'ending';
    this.#outside.runInAsyncScope(() => this.#transaction.commitNow());
  }

  #refuseRows(): void {
    const message =
      `${this.#transaction} must commit before the first byte of its response, and db.stream() was still being read. ` +
      'Only a handler with { readOnly: true } may pipe rows to the response.';
    this.#abort(new TxboundError('TX_ROLLBACK_ONLY', message));
  }

  #abort(error: unknown): void {
    this.#phase = 'ending';
    this.#rollBack(error);
  }

  #sendAnswer(): void {
    if (!this.#answer || this.#answerSent) return;
    this.#answerSent = true;
    this.#answer.send();
  }

  #release(committed: boolean): void {
    this.#phase = 'released';
    let error = this.#handlerError;
    // The handler failed while the COMMIT was on its way, so its success is no longer the whole truth.
    const failedTooLate = error && committed;
    try {
      if (!failedTooLate) this.#response?.release();
      else if (!this.rules.readOnly) this.visit.http.res?.destroy();
    } catch (thrown) {
      error ??= thrown;
    }
    if (error) this.#cut(error);
    else this.#sendAnswer();
  }

  /** Too late for an error status: a broken connection is all that tells the client that the body is incomplete. */
  #cut(error: unknown): void {
    const { res } = this.visit.http;
    if (res?.headersSent && !this.#response?.ended) res.destroy();
    this.handling.fail(error, this.#answerHasLeft);
  }

  #fail(thrown: unknown): void {
    const { res } = this.visit.http;
    const ended = this.#response?.ended === true;
    const waitedForItself = ended && this.#unsettled > 0 && !this.rules.readOnly && hasCode(thrown, 'TX_TIMEOUT');
    const error = waitedForItself ? new TxboundError('TX_TIMEOUT', `${thrown.message} ${STILL_HELD}`) : thrown;
    this.#phase = 'failed';
    this.#response?.discard(error);
    if (!this.#answerSent) discard(this.#answer?.body);
    if (res?.headersSent && !ended) res.destroy();
    // The same names in a new context, which is what tells the error's output from the handler's.
    this.visit.run(() => {
      const mayStillAnswer = !ended && !this.#answer && error !== this.#handlerError;
      if (res) muteLateOutput(res, this.#request, this.visit, mayStillAnswer);
      this.handling.fail(error, this.#answerHasLeft);
    });
  }
}

const STILL_HELD =
  'Its handler had ended the response and never settled. A whole response is held until then, so a handler must not ' +
  'wait for it to finish. Return after sending it, or commit first with res.flushHeaders().';
