import { inspect } from 'node:util';
import { performance } from '../clock.js';
import { backgroundFrame, ownFrame, runIn } from '../context/frame.js';
import type { Holder } from './snapshot.js';
import { printable } from '../text.js';

/** What `onEvent` receives. `message` is one line, ready for a log. */
export type TxboundEvent = { readonly message: string } & (
  | { readonly type: 'slow'; readonly holder: Holder }
  | { readonly type: 'timeout'; readonly holder: Holder }
  | { readonly type: 'pool-timeout' }
  | {
      readonly type: 'held-back';
      readonly route: string;
      /** What the stalled `holders` wait on. */
      readonly dependency: string;
      readonly holders: readonly Holder[];
    }
  | { readonly type: 'pipelining-off' }
  | {
      readonly type: 'slow-dependency';
      readonly transaction: string;
      readonly dependency: string;
      readonly refused: boolean;
      /** The line of the call. */
      readonly callSite: string;
    }
  | { readonly type: 'outbound-http'; readonly transaction: string; readonly host: string; readonly callSite: string }
  | { readonly type: 'left-open'; readonly transaction: string }
  | { readonly type: 'hook-failed'; readonly transaction: string; readonly error: unknown }
  | { readonly type: 'connect-failed'; readonly error: unknown }
  | { readonly type: 'kill-failed'; readonly threadId: number }
  | { readonly type: 'failover' }
);

export type Report = (event: TxboundEvent) => void;

const WINDOW_MS = 10_000;
const LINES_PER_WINDOW = 5;
const windows = new Map<TxboundEvent['type'], { openedAt: number; count: number }>();

/** The default `onEvent`: a few lines of each type per window on stderr, and every failed hook. */
export function printEvent(event: TxboundEvent): void {
  if (event.type === 'hook-failed') return printFailure(event.message, event.error);
  const now = performance.now();
  let window = windows.get(event.type);
  if (!window || now - window.openedAt > WINDOW_MS) windows.set(event.type, (window = { openedAt: now, count: 0 }));
  if (++window.count > LINES_PER_WINDOW) return;
  const last = window.count === LINES_PER_WINDOW ? ` (Further "${event.type}" warnings pause for up to 10 s.)` : '';
  console.error('txbound: %s', printable(event.message) + last);
}

/** Wraps the user's listener. It runs outside every transaction, and its failure does not swallow the event. */
export function reportTo(listener: (event: TxboundEvent) => unknown): Report {
  const deliver = async (event: TxboundEvent): Promise<void> => {
    try {
      await listener(event);
    } catch (error) {
      printFailure('onEvent threw.', error);
      printEvent(event);
    }
  };
  return (event) => void runIn(backgroundFrame(ownFrame(), undefined, ownFrame().awaited), () => deliver(event));
}

export function printFailure(message: string, error: unknown): void {
  console.error('txbound: %s\n%s', printable(message), inspect(error).split('\n').map(printable).join('\n'));
}
