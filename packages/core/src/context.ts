import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import type { Pin } from './database/pin.js';
import { TxboundError } from './errors.js';
import type { Scope } from './transaction/scope.js';

export interface Request {
  readonly route?: string | undefined;
  readonly requestId?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** What the running code is inside of. Frames never change: entering anything makes a new one. */
export interface Frame {
  readonly request: Request | undefined;
  /** The scope that statements join. */
  readonly scope: Scope | undefined;
  /** The frame whose transaction waits for this one, beneath `requires-new` or `not-supported`. */
  readonly suspended: Frame | undefined;
  /** The enclosing `withConnection` calls, at most one per database. */
  readonly pins: readonly Pin[];
  /** Inside `withRollback`, the scope that really takes the statements. */
  readonly sandbox: Scope | undefined;
  /** A hook or a retry may use a database that is closing, since `close()` waits for it. */
  readonly awaited: boolean;
  /** Tells this copy of the library from another in the same process. */
  readonly copy: symbol;
}

const EMPTY: Frame = {
  request: undefined,
  scope: undefined,
  suspended: undefined,
  pins: [],
  sandbox: undefined,
  awaited: false,
  copy: Symbol('txbound'),
};

// Every copy shares the storage, so that none can miss another's transaction and autocommit inside it.
const STORAGE = Symbol.for('txbound.context');
const storage = ((globalThis as { [STORAGE]?: AsyncLocalStorage<Frame> })[STORAGE] ??= new AsyncLocalStorage());

export function currentFrame(): Frame {
  const frame = storage.getStore() ?? EMPTY;
  if (frame.copy === EMPTY.copy) return frame;
  if (frame.scope || frame.suspended || frame.sandbox || frame.pins.length > 0) {
    throw new TxboundError(
      'INVALID_CONFIG',
      'This process has two copies of txbound, and one was called inside a transaction or pinned connection of the ' +
        'other. Find them with `npm ls txbound` and keep one.',
    );
  }
  return { ...EMPTY, request: frame.request };
}

/** Like `currentFrame`, for listeners that must not throw: another copy's frame is that copy's business. */
export function ownFrame(): Frame {
  const frame = storage.getStore();
  return frame?.copy === EMPTY.copy ? frame : EMPTY;
}

export function runIn<T>(frame: Frame, fn: () => T): T {
  return storage.run(frame, fn);
}

/** Calls `fn` and adopts its result on the spot, so that a lazy thenable (a query builder) starts in this context. */
export function attempt<A, T>(fn: (argument: A) => T | PromiseLike<T>, argument: A): Promise<T> {
  try {
    return Promise.resolve(fn(argument));
  } catch (error) {
    return Promise.reject(error);
  }
}

/** A frame outside every scope and pin. */
export function freshFrame(request: Request | undefined, sandbox: Scope | undefined, awaited = false): Frame {
  return { ...EMPTY, request, sandbox, awaited };
}

/** A frame for work that outlives its request: it keeps the request's names, and not its signal. */
export function backgroundFrame({ request, awaited }: Frame, sandbox: Scope | undefined): Frame {
  return freshFrame(request && { route: request.route, requestId: request.requestId }, sandbox, awaited);
}

const origin = new AsyncResource('txbound');

/** Runs `fn` in no caller's context, ours or a tracer's. Sockets and timers start here, lest they keep one alive. */
export function withoutContext<T>(fn: () => T): T {
  return origin.runInAsyncScope(() => (storage.getStore() ? storage.run(EMPTY, fn) : fn()));
}
