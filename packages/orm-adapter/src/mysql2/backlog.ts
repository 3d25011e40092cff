import { AsyncResource } from 'node:async_hooks';
import { onSettled } from './on-settled.js';

/** Keeps one connection's calls in order when their caller does not await them. */
export class Backlog {
  #steps: (() => void)[] | undefined;

  /** Whether a call would have to wait. */
  get held(): boolean {
    return this.#steps !== undefined;
  }

  /** Makes later calls wait until `work` has settled. */
  holdFor<T>(work: Promise<T>): Promise<T> {
    this.#steps = [];
    return onSettled(work, () => this.#resume());
  }

  /** Runs `step` when its turn comes, in the caller's context. Call only while `held`. */
  defer<T>(step: () => T | Promise<T>): Promise<T> {
    const run = async (): Promise<T> => step();
    return new Promise((resolve) => this.#steps?.push(AsyncResource.bind(() => resolve(run()))));
  }

  #resume(): void {
    const steps = this.#steps ?? [];
    this.#steps = undefined;
    for (const step of steps) {
      // A step may hold the rest back again.
      if (this.#steps) (this.#steps as (() => void)[]).push(step);
      else step();
    }
  }
}
