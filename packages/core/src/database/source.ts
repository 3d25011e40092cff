import type { Frame, FrameScope } from '../context/frame.js';
import type { Query } from '../mysql/command.js';
import type { Characteristics } from '../mysql/modes.js';
import type { CallSite } from '../observe/call-site.js';
import type { Observer } from '../observe/observer.js';
import type { Subject } from '../observe/watch.js';
import type { TransactionLease } from '../transaction/lease.js';
import type { Config } from '../config.js';

declare module '../context/frame.js' {
  interface FrameSource {
    /** What lends the sessions of `home` to code in `frame`. Undefined leaves that to its pool. */
    serving(home: Home, frame: Frame): Source | undefined;
    /** The transaction that takes the statements of code that is in none. */
    readonly enclosing?: FrameScope;
  }
}

/** Lends leases. The pool, a reserved session and the test sandbox each are one. */
export interface Source {
  /** Whether one statement's session is the next one's too. */
  readonly keepsSession: boolean;
  /** Whether the database's age limit applies to each plain statement. */
  readonly limitsStatements: boolean;
  /** Whether a statement may read what earlier ones left, since those can only be its caller's. */
  readonly keepsHistory: boolean;
  /** Stands for the call site of its statements, where their own would show only a library. */
  readonly sharedCallSite?: CallSite | undefined;
  /** The lease asks for a session at its first statement. */
  lend(client: Client): Lease;
}

/** One database. As a source, it is the pool. */
export interface Home extends Source {
  readonly config: Config;
  readonly observer: Observer;
  waitFor(work: Promise<void>): void;
}

/** Sends commands on one session, and ends. A plain statement's lease ends by itself, at the reply. */
export interface Lease extends TransactionLease {
  readonly home: Home;
  send(query: Query): void;
  /** Ends it with `reason` if it still waits for a session. */
  withdraw(reason: Error): void;
  /** After `rollBack`: kills the session at once, and does not wait for its statement to end. */
  kill(reason: Error): void;
}

/** Who a lease serves: a transaction, a plain statement or a reservation. */
export interface Client extends Subject {
  readonly frame: Frame;
  readonly plan: Subject['plan'] & { readonly options?: Characteristics };
  /** Whether it is one statement that writes, or that controls a transaction by hand. */
  readonly isPlainWrite?: boolean;
  /** Whether `interrupt` has ended it. */
  readonly interrupted: boolean;
  /** Must end the lease soon, whatever it is doing. */
  interrupt(error: Error): void;
  granted?(): void;
  /** The session never came or is gone, or the server ended the transaction. One must roll back before this returns. */
  doom?(why: string, error: Error): void;
}

export function sourceFor(home: Home, frame: Frame): Source {
  return frame.source?.serving(home, frame) ?? home;
}
