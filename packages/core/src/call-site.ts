import { resolve, sep } from 'node:path';

const PACKAGES = resolve(__dirname, '../..') + sep;
const BUILD_OUTPUT = `${sep}dist${sep}`;
const A_DEPENDENCY = /[\\/]node_modules[\\/]/;
const NODE_ITSELF = /(?:^|[( ])node:|<anonymous>\)?$|\(index \d+\)$/;

/** Where the application called the library. Capturing is cheap; the text is made only if someone asks. */
export class CallSite {
  /** Stands in if this one shows nothing of the application. */
  fallback: CallSite | undefined;

  readonly #trace: { stack?: unknown } = {};
  #frames: string[] | undefined;

  /** `entry` is the function that the application called. Each frame of `depth` costs about half a microsecond. */
  constructor(entry: (...args: never[]) => unknown, depth = 10) {
    const { stackTraceLimit } = Error;
    // Through Reflect, which does not throw under --frozen-intrinsics.
    Reflect.set(Error, 'stackTraceLimit', depth);
    Error.captureStackTrace(this.#trace, entry);
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  }

  /** The application's own frames, innermost first; failing that, those of its dependencies. */
  get frames(): readonly string[] {
    if (this.#frames) return this.#frames;
    const all = String(this.#trace.stack)
      .split('\n')
      .slice(1)
      .map((line) => line.replace(/^\s*at (?:async )?/, ''))
      .filter((frame) => !isLibrary(frame) && !NODE_ITSELF.test(frame));
    const own = all.filter((frame) => !A_DEPENDENCY.test(frame));
    return own.length > 0 ? (this.#frames = own) : (this.fallback?.frames ?? all);
  }

  toString(): string {
    return this.frames[0] ?? 'an unknown place';
  }
}

function isLibrary(frame: string): boolean {
  return frame.includes(PACKAGES) && frame.includes(BUILD_OUTPUT);
}
