import { AsyncResource } from 'node:async_hooks';
import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { afterCommit, TxboundError, withRequest } from 'txbound';
import { currentContext, type Boundary, type Context, type Scope, type Transaction } from 'txbound/adapter';
import { HeldResponse } from './held-response.js';
import { muteLateOutput } from './late-output.js';
import { namesOf } from './request-context.js';
import { ResponseWaiters } from './response-waiters.js';

/** What every request to one wrapped handler shares. */
export interface Endpoint extends Boundary {
  readonly handler: RequestHandler;
  readonly commitOn: (status: number) => boolean;
}

/** `ending`: the commit or rollback is under way. `released`: the response is the handler's. `failed`: it is not. */
type Phase = 'open' | 'ending' | 'released' | 'failed';

/** Rolls back a transaction whose handler answered with an error. That answer is still sent. */
class ErrorStatus extends Error {
  override name = 'ErrorStatus';
}

// Not a WeakMap, whose entries would carry every request into the old generation.
const EXCHANGE = Symbol('txbound.exchange');
type Marked = Response & { [EXCHANGE]?: Exchange };

/** One request in one transaction: decides when that ends, and what the client then gets. */
export class Exchange {
  readonly #endpoint: Endpoint;
  readonly #req: Request;
  readonly #res: Marked;
  readonly #next: NextFunction;
  /** `sendFile`, `render` and `format` report their errors to this one. */
  readonly #routerNext: Request['next'];
  readonly #request = currentContext().request;
  /** Output and `next` run here, so that later middleware and `finish` listeners do not inherit the transaction. */
  readonly #outside = new AsyncResource('txbound.express');
  readonly #response: HeldResponse;
  readonly #waiters: ResponseWaiters;

  #phase: Phase = 'open';
  #inside!: Context;
  #transaction!: Transaction;
  #commit!: () => void;
  #rollBack!: (error: unknown) => void;
  #handlerSettled = false;
  #handlerError: unknown;
  /** Where the handler began a held response that reports success. */
  #answeredIn: Scope | undefined;
  /** The handler's call of `next`, kept for after the commit. */
  #proceed: (() => void) | undefined;

  /** The exchange whose handler is calling, if it is at work on `res`. */
  static runningOn(res: Marked): Exchange | undefined {
    const exchange = res[EXCHANGE];
    return exchange && exchange.#transaction === currentContext(true).scope?.transaction ? exchange : undefined;
  }

  constructor(endpoint: Endpoint, req: Request, res: Response, next: NextFunction) {
    this.#endpoint = endpoint;
    this.#req = req;
    this.#res = res;
    this.#next = next;
    this.#routerNext = req.next;
    this.#response = new HeldResponse(res, this.#outside, !endpoint.options.readOnly, {
      output: () => this.#heardOutput(),
      error: (error) => this.#handlerFailed(error),
    });
    this.#waiters = new ResponseWaiters(res);
  }

  run(): void {
    this.#enter(this.#endpoint, () => this.#work()).then(
      () => this.#release(true),
      (error: unknown) => (error instanceof ErrorStatus ? this.#release(false) : this.#fail(error)),
    );
  }

  /** Runs a wrapped handler that this one has called. In a transaction of its own it could wait for this one's locks. */
  async join(endpoint: Endpoint, next: NextFunction): Promise<void> {
    try {
      await this.#enter(endpoint, () => endpoint.handler(this.#req, this.#res, next));
    } catch (error) {
      next(error);
    }
  }

  /** An anonymous handler's transactions take the route's name. */
  #enter({ run, handler }: Endpoint, work: () => unknown): Promise<unknown> {
    return run(handler.name || this.#request!.route!, work);
  }

  async #work(): Promise<void> {
    this.#inside = currentContext();
    this.#transaction = this.#inside.scope!.transaction;
    this.#res[EXCHANGE] = this;
    await new Promise<void>((resolve, reject) => {
      this.#commit = resolve;
      this.#rollBack = reject;
      if (this.#req.socket.destroyed) return this.#closed();
      this.#res.on('close', this.#closed);
      void this.#callHandler();
    });
    // An error in the same tick as the response is still in time.
    const objection = this.#handlerError ?? this.#falseAnswer();
    if (objection) throw objection;
  }

  async #callHandler(): Promise<void> {
    const req = this.#req;
    req.next = this.#deferred(this.#routerNext ?? this.#next);
    try {
      await this.#endpoint.handler(req, this.#res, this.#deferred(this.#next));
    } catch (error) {
      // Express takes a falsy error for success.
      return this.#handlerFailed(error || new Error('The handler rejected without an error.'));
    }
    this.#handlerSettled = true;
    this.#advance(this.#commit);
  }

  #deferred(next: NextFunction): NextFunction {
    return (signal?: unknown) => {
      if (signal && signal !== 'route' && signal !== 'router') return this.#handlerFailed(signal);
      if (this.#phase === 'released') return this.#outside.runInAsyncScope(next, undefined, signal);
      this.#proceed = () => next(signal);
      this.#advance();
    };
  }

  #heardOutput(): void {
    const context = currentContext(true);
    const reportsSuccess = this.#response.status! < 400 && !this.#endpoint.options.readOnly;
    if (!this.#answeredIn && reportsSuccess && context.transactions.includes(this.#transaction)) {
      this.#answeredIn = context.scope;
      // Like a hook, the response reports work. With one registered, a query builder's rollback cannot undo that unseen.
      this.#inside.run(() => afterCommit(() => undefined));
    }
    this.#advance();
  }

  #falseAnswer(): TxboundError | undefined {
    const scope = this.#answeredIn;
    if (!scope?.undone && scope?.transaction.state.is !== 'failed') return undefined;
    const message = `${this.#transaction} was rolled back: its response came from an inner scope that then failed. Answer after that scope.`;
    return new TxboundError('TX_ROLLBACK_ONLY', message);
  }

  /**
   * Ends the transaction, if the handler has got far enough. A callback-style handler has no end to wait for, so it
   * gets the rest of this turn of the event loop in which to fail.
   */
  #advance(commit = (): unknown => setImmediate(this.#commit)): void {
    if (this.#phase !== 'open') return;
    const { status, streaming, ended } = this.#response;
    if (!streaming && !ended && !this.#proceed) return;
    const { options, commitOn } = this.#endpoint;
    try {
      if (status !== undefined && (ended || !options.readOnly) && !commitOn(status)) {
        return this.#abort(new ErrorStatus(`The response has status ${status}.`));
      }
    } catch (error) {
      return this.#abort(error);
    }

    if (streaming && !options.readOnly) this.#commitNow();
    else if (!ended && !this.#proceed) return;
    else if (this.#handlerSettled) {
      this.#phase = 'ending';
      commit();
    } else if (ended && !options.readOnly) {
      this.#waiters.check(this.#response.hasCallback, this.#commitOnceIdle);
    }
  }

  /** A handler that has a statement running is not waiting for its response yet, and may settle without it. */
  readonly #commitOnceIdle = (): void => {
    if (this.#phase !== 'open') return;
    const { root, lease } = this.#transaction;
    if (root.busy && !lease?.lastStream?.readable) setTimeout(this.#commitOnceIdle, 1);
    else this.#commitNow();
  };

  /** For a handler that cannot go on until its output does. */
  #commitNow(): void {
    const transaction = this.#transaction;
    if (transaction.lease?.lastStream?.readable) {
      const message =
        `${transaction} must commit before the first byte of its response, and db.stream() was still being read. ` +
        'Only a handler with { readOnly: true } may pipe rows to the response.';
      return this.#abort(new TxboundError('TX_ROLLBACK_ONLY', message));
    }
    const objection = this.#falseAnswer();
    if (objection) return this.#abort(objection);
    this.#phase = 'ending';
    this.#outside.runInAsyncScope(() => transaction.commitNow());
  }

  #abort(error: unknown): void {
    this.#phase = 'ending';
    this.#rollBack(error);
  }

  readonly #closed = (): void => {
    if (this.#phase !== 'open' || this.#response.finished) return;
    const message = `${this.#transaction} was rolled back, because its client had left. Nothing was committed.`;
    // A pipeline destroys the response with its source's error.
    this.#abort(this.#res.errored ?? new TxboundError('TX_ABORTED', message));
  };

  #handlerFailed(error: unknown): void {
    if (this.#phase === 'failed') return;
    if (this.#phase === 'released') return this.#outside.runInAsyncScope(() => this.#cut(error));
    this.#handlerError ??= error;
    if (this.#phase === 'open') this.#abort(error);
  }

  #release(committed: boolean): void {
    this.#leave('released');
    let error = this.#handlerError;
    try {
      if (!error || !committed) this.#response.release();
      else if (!this.#endpoint.options.readOnly) this.#res.destroy();
    } catch (thrown) {
      error ??= thrown;
    }
    if (error) this.#cut(error);
    else this.#proceed?.();
  }

  /** Too late for an error status: a broken connection is all that tells the client that the body is incomplete. */
  #cut(error: unknown): void {
    if (this.#res.headersSent && !this.#response.ended) this.#res.destroy();
    this.#next(error);
  }

  #fail(error: unknown): void {
    this.#leave('failed');
    const res = this.#res;
    const { ended } = this.#response;
    this.#response.discard(error);
    if (res.headersSent && !ended) res.destroy();
    // The same names in a new context, which is what tells the error's output from the handler's.
    withRequest(namesOf(this.#req), () => {
      muteLateOutput(res, this.#request, !ended && error !== this.#handlerError);
      this.#next(error);
    });
  }

  #leave(phase: Phase): void {
    this.#phase = phase;
    this.#res.off('close', this.#closed);
    this.#req.next = this.#routerNext;
  }
}
