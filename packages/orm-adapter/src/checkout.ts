import {
  CallSite,
  Effect,
  Pin,
  type Frame,
  type RowStream,
  type Session,
  type Statement,
} from '../../core/dist/internal.js';
import type { Sender } from './sender.js';

/** The default of 10 would end inside the library. */
const STACK_DEPTH = 16;

/** The pin behind a connection that was taken outside any transaction. It has the database's age limit. */
export class Checkout extends Pin {
  override readonly sharedCallSite = this.owner.callSite;
  #used = false;

  /** `entry` is the method that the library called. */
  constructor({ lending, name }: Sender, frame: Frame, entry: (...args: never[]) => unknown) {
    super(lending, frame, name, lending.config.maxAgeMs, deepCallSite(entry));
  }

  /** Most checkouts serve one statement. Its comment is tag enough, which saves the server a SET. */
  override prepare(session: Session, statement: Statement): boolean {
    const brief = !this.#used && !statement.has(Effect.Dirties);
    this.#used = true;
    return !brief && super.prepare(session, statement);
  }

  /** As for any stream, the age limit then applies between rows. */
  renewAtEachRow(rows: RowStream): void {
    const { onProgress } = rows;
    rows.onProgress = () => {
      onProgress?.();
      this.renew();
    };
  }
}

export function deepCallSite(entry: (...args: never[]) => unknown): CallSite {
  return new CallSite(entry, STACK_DEPTH);
}
