import { performance } from '../clock.js';
import { memoize } from '../memoize.js';
import { ownerOf, packagesFolderOf, withOriginalPlace } from './stack-frames.js';

/** The function that the application called. It and the frames beneath it are left out of a call site. */
export type Entry = (...args: never[]) => unknown;

interface Trace {
  stack?: unknown;
}

export function withStackDepth<T>(depth: number, capture: () => T): T {
  const { stackTraceLimit } = Error;
  // Through Reflect, which does not throw under --frozen-intrinsics.
  Reflect.set(Error, 'stackTraceLimit', depth);
  const result = capture();
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  return result;
}

/** Where the application called the library. Capturing is cheap; the text is made only if someone asks. */
export class CallSite {
  #trace: Trace = {};
  #frames: string[] | undefined;

  /** Each frame of `depth` costs about half a microsecond. */
  constructor(entry: Entry, depth = 10) {
    withStackDepth(depth, () => Error.captureStackTrace(this.#trace, entry));
  }

  /** The application's own frames, innermost first; failing that, those of its dependencies. */
  get frames(): readonly string[] {
    return (this.#frames ??= this.#format());
  }

  toString(): string {
    return this.frames[0] ?? 'an unknown place';
  }

  #format(): string[] {
    const { prepareStackTrace } = Error;
    const packages = (ownPackages ??= findOwnPackages());
    const stack = formatWith(this.#trace, (error, sites) => {
      const owners = sites.map((site) => ownerOf(site, packages));
      const wanted = owners.includes('application') ? 'application' : 'dependency';
      const chosen = sites.filter((_, index) => owners[index] === wanted);
      const lines =
        wanted === 'application' && prepareStackTrace
          ? String(prepareStackTrace(error, chosen)).split('\n').slice(1)
          : chosen.map(String);
      return ['', ...lines.map((line, index) => withOriginalPlace(line, chosen[index]))].join('\n');
    });
    // A raw trace keeps its functions and their receivers alive.
    this.#trace = {};
    return stack.split('\n').slice(1).map(withoutNoise);
  }
}

function formatWith(trace: Trace, format: (error: Error, sites: NodeJS.CallSite[]) => unknown): string {
  const { prepareStackTrace } = Error;
  Reflect.set(Error, 'prepareStackTrace', format);
  const stack = String(trace.stack);
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  return stack;
}

/** Found at first need, since it may take parsing a large source map. */
let ownPackages: string | undefined;

/** By a stack frame, because a bundle has no `__dirname`, or has its own. */
function findOwnPackages(): string {
  const trace: Trace = {};
  withStackDepth(1, () => Error.captureStackTrace(trace));
  return formatWith(trace, (_, [site]) => packagesFolderOf(site as NodeJS.CallSite));
}

const EXACT_PER_SECOND = 100;
const COMPARED = 10;

/**
 * The call sites of one piece of text: a plain statement, or a transaction's callback. A capture is the largest cost of
 * either. So past a hundred runs in a second, those on one route share a call site, unless two were seen to differ.
 */
export class CallSiteSampler {
  #secondEndsAt = 0;
  #runs = 0;
  #shared: { readonly site: CallSite; readonly route: string | undefined } | undefined;
  #varies = false;

  constructor(private readonly framesCompared: number) {}

  take(entry: Entry, depth: number, route: string | undefined, now: number): CallSite {
    if (now > this.#secondEndsAt) [this.#secondEndsAt, this.#runs] = [now + 1000, 0];
    const runs = this.#varies ? 0 : ++this.#runs;
    if (runs > EXACT_PER_SECOND && this.#shared && this.#shared.route === route) return this.#shared.site;
    const site = new CallSite(entry, depth);
    if (runs > EXACT_PER_SECOND - COMPARED && runs <= EXACT_PER_SECOND) {
      this.#varies = this.#innermost(site) !== this.#innermost(this.#shared?.site ?? site);
      this.#shared = { site, route };
    }
    return site;
  }

  #innermost({ frames }: CallSite): string {
    return frames.slice(0, this.framesCompared).join();
  }
}

/** One frame is enough here, because the SQL text identifies the caller. */
export const statementSampler = memoize(() => new CallSiteSampler(1));
/** A helper may give every transaction the same callback, so only the frames above it tell them apart. */
const callbackSampler = memoize(() => new CallSiteSampler(3));

/** The call site of a function that was given `callback`. */
export function callSiteOf(callback: unknown, entry: Entry, depth: number, route: string | undefined): CallSite {
  const text = typeof callback === 'function' ? Function.prototype.toString.call(callback) : undefined;
  // All bound functions have the same text.
  if (!text || text.endsWith('[native code] }')) return new CallSite(entry, depth);
  return callbackSampler(text).take(entry, depth, route, performance.now());
}

function withoutNoise(line: string): string {
  return line.replace(/^(?:\s*at )?(?:async )?/, '').replace(/^(?:\w+\.)?<anonymous> \((.*)\)$/, '$1');
}
