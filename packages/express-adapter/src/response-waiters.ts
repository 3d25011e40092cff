import type { Response } from 'express';

/**
 * Notices a handler that waits for its own response to finish: through `pipeline`, `finished`, `once`, `sendFile` or
 * a callback to `end`. Such a handler never settles while the response is held.
 */
export class ResponseWaiters {
  readonly #res: Response;
  readonly #finishListeners: number;
  readonly #errorListeners: number;
  #sendsFile = false;

  constructor(res: Response) {
    this.#res = res;
    this.#finishListeners = res.listenerCount('finish');
    this.#errorListeners = res.listenerCount('error');
    // It may share a listener with earlier middleware, so counting would miss it.
    const { sendFile } = res;
    res.sendFile = (...args: unknown[]) => {
      this.#sendsFile = true;
      Reflect.apply(sendFile, res, args);
    };
  }

  /** Calls `onWaiting` if something waits, once a handler that is about to settle has had the time to. */
  check(hasCallback: boolean, onWaiting: () => unknown): void {
    setImmediate(() => (hasCallback || this.#sendsFile || this.#hasPromise()) && onWaiting());
  }

  /** Whatever makes a promise of a stream listens for both its outcomes. A logger listens for `finish` alone. */
  #hasPromise(): boolean {
    const res = this.#res;
    return res.listenerCount('finish') > this.#finishListeners && res.listenerCount('error') > this.#errorListeners;
  }
}
