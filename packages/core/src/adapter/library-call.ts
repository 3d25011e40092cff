import { currentFrame, promiseIn, type Frame, type FrameCall, type FrameScope } from '../context/frame.js';
import type { CallSite } from '../observe/call-site.js';
import type { Scope } from './context.js';

/** The nested scope that stands for a data layer's transaction or savepoint. */
export interface StandInScope {
  readonly scope: Scope;
  /** The scope takes no more work, and is undone however the call ends. */
  rollBack(reason: Error): void;
}

/**
 * One call of a data layer's transaction method. It runs the whole call in a context of its own, and the first BEGIN or
 * SAVEPOINT that comes from there claims it. That ties the callback to its transaction with no guess.
 */
export class LibraryCall implements FrameCall {
  scope: FrameScope | undefined;
  outer: FrameCall | undefined;
  /** True until it is claimed, or has ended. */
  opening = true;

  #nested: FrameScope | undefined;
  #rolledBack = false;
  #reject: ((error: unknown) => void) | undefined;

  constructor(
    readonly owner: object,
    readonly callSite: CallSite,
  ) {}

  /** Inside a transaction, the call is a nested scope. */
  run<T>(work: () => T | PromiseLike<T>): Promise<T> {
    const frame = currentFrame();
    this.outer = frame.call;
    return frame.scope ? this.#nest(frame, frame.scope.owner, work) : this.#start({ ...frame, call: this }, work);
  }

  claim(): StandInScope | undefined {
    this.opening = false;
    const scope = this.#nested;
    const rollBack = (reason: Error): void => {
      this.#rolledBack = true;
      scope?.doom('its library rolled it back', reason);
    };
    return scope && { scope, rollBack };
  }

  /** Claims the call for a transaction of its own. */
  open(scope: FrameScope): void {
    this.opening = false;
    this.scope = scope;
    // The callback may hang for ever, and its caller must not.
    scope.transaction.onInterrupt = this.#reject;
  }

  #start<T>(frame: Frame, work: () => T | PromiseLike<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#reject = reject;
      promiseIn(frame, work).then(
        (value) => {
          this.opening = false;
          resolve(value);
        },
        (error: unknown) => {
          this.opening = false;
          reject(error);
        },
      );
    });
  }

  async #nest<T>(frame: Frame, parent: FrameScope, work: () => T | PromiseLike<T>): Promise<T> {
    let returned: { readonly value: T } | undefined;
    try {
      return await parent.nest(async (scope) => {
        this.#nested = scope;
        returned = { value: await this.#start({ ...frame, scope, call: this }, work) };
        return returned.value;
      });
    } catch (error) {
      // Knex resolves when the callback has asked for the rollback.
      if (returned && this.#rolledBack) return returned.value;
      throw error;
    }
  }
}
