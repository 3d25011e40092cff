import { Pin, type Frame } from '../../core/dist/internal.js';
import type { Sender } from './sender.js';

/** How many library transactions are open on each connection that `withConnection` has pinned. */
const openOn = new WeakMap<Pin, number>();

export function occupy(pin: Pin, until: Promise<void>): void {
  const add = (count: number): void => void openOn.set(pin, (openOn.get(pin) ?? 0) + count);
  add(1);
  void until.then(() => add(-1));
}

/**
 * `frame`, without its pin if a library's transaction has that. The caller may be that transaction's callback, which
 * would wait for the pin for ever. The library's own pool would give it a second connection too.
 */
export function avoidOccupiedPin(frame: Frame, { lending }: Sender): Frame {
  const pin = Pin.pinFor(frame, lending);
  return pin && openOn.get(pin) ? { ...frame, pins: frame.pins.filter((other) => other !== pin) } : frame;
}
