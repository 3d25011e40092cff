import { clearTimeout, performance } from './clock.js';
import { after } from './waiting.js';

/** A binary heap, soonest first. Nearly every deadline is cancelled, and one timer for all costs less than one each. */
const heap: Deadline[] = [];
let timer: NodeJS.Timeout | undefined;
let timerAt = Infinity;

/** Calls `ring` once `performance.now()` has passed `at`, in no caller's context. It keeps the process alive. */
export class Deadline {
  #index = -1;

  constructor(
    private at: number,
    private readonly ring: () => void,
  ) {
    if (at === Infinity) return;
    this.#settle(heap.push(this) - 1);
    if (at < timerAt) Deadline.#arm();
  }

  /** Does nothing once it has rung or been cancelled. */
  postpone(at: number): void {
    this.at = at;
    if (this.#index !== -1) this.#settle(this.#index);
  }

  cancel(): void {
    if (this.#index === -1) return;
    const last = heap.pop() as Deadline;
    if (last !== this) last.#settle(this.#index);
    this.#index = -1;
    if (heap.length === 0) Deadline.#arm();
  }

  /** Takes the place `index`, and moves up or down from there until the heap is in order. */
  #settle(index: number): void {
    for (;;) {
      const parent = index > 0 ? heap[(index - 1) >> 1] : undefined;
      const left = heap[2 * index + 1];
      const right = heap[2 * index + 2];
      const child = left && right && right.at < left.at ? right : left;
      const other = parent && parent.at > this.at ? parent : child && child.at < this.at ? child : undefined;
      if (!other) break;
      const vacated = other.#index;
      heap[(other.#index = index)] = other;
      index = vacated;
    }
    heap[(this.#index = index)] = this;
  }

  static #arm(): void {
    clearTimeout(timer);
    timerAt = heap[0]?.at ?? Infinity;
    timer = after(timerAt - performance.now(), Deadline.#ringDue);
  }

  static #ringDue(): void {
    try {
      for (let due = heap[0], now = performance.now(); due && due.at <= now; due = heap[0]) {
        due.cancel();
        due.ring();
      }
    } finally {
      Deadline.#arm();
    }
  }
}
