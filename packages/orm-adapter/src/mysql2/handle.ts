import { TxboundError } from 'txbound';
import { currentContext, type Context, type Sent } from 'txbound/adapter';
import { avoidOccupied } from './occupied-sessions.js';
import type { Call, Result, Sender } from './sender.js';

/** What a library holds in place of a connection. */
export interface Handle {
  readonly threadId: number | undefined;
  /** Whether it is live and has been given nothing to run. */
  readonly untouched: boolean;
  /** Where its latest transaction began, if that was inside another and so commits nothing. */
  readonly joinedIn: Context | undefined;
  /** Never throws. */
  run(call: Call): Promise<Result>;
  /** Stops what is running, which ends the transaction that it runs in. */
  cancel(): void;
  /** Statements that it has accepted still run. A transaction that is still open then is rolled back. Never throws. */
  release(): void;
}

/** For a library that takes a connection to run one statement. That goes as `db` would send it, with no second borrow. */
export class PlainHandle implements Handle {
  readonly threadId = undefined;
  readonly untouched = false;
  readonly joinedIn = undefined;

  readonly #sender: Sender;
  #latest: Sent | undefined;

  constructor(sender: Sender) {
    this.#sender = sender;
  }

  run(call: Call): Promise<Result> {
    try {
      return (this.#latest = this.#sender.send(avoidOccupied(currentContext(), this.#sender), call)).result;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  cancel(): void {
    this.#latest?.stop(cancelled());
  }

  release(): void {
    // Kysely keeps each connection in a WeakSet, which carries whatever it holds into the old generation.
    this.#latest = undefined;
  }
}

export function cancelled(): TxboundError {
  return new TxboundError(
    'TX_ABORTED',
    'A statement was stopped, because it was cancelled or its connection destroyed.',
  );
}
