import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { TxboundError } from '../errors.js';

export interface Request {
  readonly route?: string | undefined;
  readonly requestId?: string | undefined;
  readonly signal?: AbortSignal | undefined;
  /** The HTTP request that an adapter has named. */
  readonly visit?: object | undefined;
  /** What `perTransaction` has made for this request. */
  locals?: Map<object, unknown> | undefined;
  /** The transactions that it has begun by hand. No context shows which of its code they wait for. */
  byHand?: Set<FrameScope> | undefined;
}

/** `transaction/` declares the members, so that this folder depends on no other. */
export interface FrameScope {}

/** `database/` declares the other members. */
export interface FrameSource {
  /** The source, if any, for work that starts outside every scope. `waiter` is the frame that may await that work. */
  outside(waiter: Frame | undefined): FrameSource | undefined;
  /** Hears of each hook of a transaction that began here. */
  hookStarted?(finished: Promise<void>): void;
}

/** A call of a data layer's own transaction method. Statements join that transaction by its handle, not by context. */
export interface FrameCall {
  readonly outer: FrameCall | undefined;
  /** The transaction that the call has begun, if it has. */
  readonly scope: FrameScope | undefined;
}

/** What the running code is inside of. Frames never change: entering anything makes a new one. */
export interface Frame {
  readonly request: Request | undefined;
  /** The scope that statements join. */
  readonly scope: FrameScope | undefined;
  /** The frame whose transaction waits for this one, beneath `requires-new` or `not-supported`. */
  readonly suspended: Frame | undefined;
  readonly call: FrameCall | undefined;
  /** Lends sessions in place of the pool, inside `withConnection` or `withRollback`. */
  readonly source: FrameSource | undefined;
  /** A hook or a retry may use a database that is closing, since `close()` waits for it. */
  readonly awaited: boolean;
  /** Tells this version of the library from another in the same process. */
  readonly copy: symbol;
}

const COPY = Symbol('txbound');

/** A frame outside every scope. */
export function freshFrame(request?: Request, source?: FrameSource, awaited = false): Frame {
  return { request, scope: undefined, suspended: undefined, call: undefined, source, awaited, copy: COPY };
}

/** A frame for work that outlives its request: it keeps the request's names, and not its signal. */
export function backgroundFrame({ request }: Frame, source: FrameSource | undefined, awaited: boolean): Frame {
  return freshFrame(request && { route: request.route, requestId: request.requestId }, source, awaited);
}

const EMPTY = freshFrame();

// Every version shares the storage, so that none can miss another's transaction and autocommit inside it.
const STORAGE = Symbol.for('txbound.context');
const storage = ((globalThis as { [STORAGE]?: AsyncLocalStorage<Frame> })[STORAGE] ??= new AsyncLocalStorage());

export function currentFrame(): Frame {
  const frame = storage.getStore() ?? EMPTY;
  if (frame.copy === COPY) return frame;
  if (!frame.scope && !frame.suspended && !frame.source) return freshFrame(frame.request);
  throw new TxboundError(
    'INVALID_CONFIG',
    'This process has two versions of txbound, and one was called inside a transaction or pinned connection of the ' +
      'other. Find them with `npm ls txbound` and keep one.',
  );
}

/** Like `currentFrame`, for listeners that must not throw: another version's frame is that version's business. */
export function ownFrame(): Frame {
  const frame = storage.getStore();
  return frame?.copy === COPY ? frame : EMPTY;
}

export function runIn<T>(frame: Frame, fn: () => T): T {
  return storage.run(frame, fn);
}

/** Calls `fn` in `frame` and adopts its result there, so that a lazy thenable (a query builder) starts there too. */
export function promiseIn<T>(frame: Frame, fn: () => T | PromiseLike<T>): Promise<T> {
  try {
    return storage.run(frame, () => Promise.resolve(fn()));
  } catch (error) {
    return Promise.reject(error);
  }
}

/** The caller's whole async context, ours and a tracer's, kept so that later work can run in it. */
export class SavedContext extends AsyncResource {
  /** It keeps no process alive. Without this answer, Jest's `--detectOpenHandles` reports it. */
  hasRef(): boolean {
    return false;
  }
}

const origin = new SavedContext('txbound');

/** Runs `fn` in no caller's context, ours or a tracer's. Sockets and timers start here, lest they keep one alive. */
export function withoutContext<T>(fn: () => T): T {
  return origin.runInAsyncScope(() => (storage.getStore() ? storage.run(EMPTY, fn) : fn()));
}
