/** All that is read of Express's private router structure. */
export interface Router {
  readonly stack: readonly Layer[];
}

export interface Layer {
  readonly handle: Partial<Router>;
  readonly route?: object;
  /** Express 4. */
  readonly regexp?: RegExp;
  readonly keys?: readonly { readonly name: string | number }[];
  /** Express 5. */
  readonly slash?: boolean;
  readonly matchers?: readonly ((path: string) => Match | false)[];
  /** Express 5, from version 2.3 of its router. */
  readonly rawPath?: unknown;
}

interface Match {
  readonly path: string;
  readonly params: Record<string, unknown>;
}

/** How Express 4 compiles a parameter: an optional separator and a group, which may have groups of its own. */
const PARAMETER = /\(\?:(?:\\([/.]))?\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)|\(\.\*\)/g;
const ANCHORS = /(?<=^|\|)\^|\\\/\?\(\?=\\\/\|\$\)/g;
const PROBE = '~txbound~';

const patterns = new WeakMap<Layer, string>();

/** The start of `path` that a mounting layer takes, if it matches. */
export function matchedPrefix(layer: Layer, path: string): string | undefined {
  if (layer.slash) return '';
  const prefix = layer.regexp ? layer.regexp.exec(path)?.[0] : match(layer, path)?.path;
  return prefix?.replace(/\/$/, '');
}

/** The path that a layer was mounted with. It is worked out once, so no client can add to the set of names. */
export function mountPattern(layer: Layer, prefix: string): string {
  let pattern = patterns.get(layer);
  if (pattern === undefined) {
    pattern = layer.regexp ? decompile(layer.regexp, layer.keys) : String(layer.rawPath ?? infer(layer, prefix));
    patterns.set(layer, (pattern = pattern.replace(/\/$/, '')));
  }
  return pattern;
}

function match({ matchers = [] }: Layer, path: string): Match | undefined {
  try {
    return matchers.map((matcher) => matcher(path)).find((found) => found !== false);
  } catch {
    // A parameter that does not decode.
    return undefined;
  }
}

function decompile({ source }: RegExp, keys: Layer['keys'] = []): string {
  let index = 0;
  return source
    .replace(ANCHORS, '')
    .replace(PARAMETER, (_, separator = '') => {
      const name = keys[index++]?.name;
      return separator + (typeof name === 'string' ? `:${name}` : '*');
    })
    .replace(/\\([/.-])/g, '$1');
}

/** Where only a matcher is kept, a segment is a parameter if other text in its place arrives as one. */
function infer(layer: Layer, prefix: string): string {
  const unplaced = new Set(Object.keys(match(layer, prefix)?.params ?? {}));
  const segments = prefix.split('/').map((segment, index, all) => {
    const params = match(layer, all.with(index, segment + PROBE).join('/'))?.params ?? {};
    const name = Object.keys(params).find((key) => String(params[key]).includes(PROBE));
    if (name === undefined) return segment.toLowerCase();
    unplaced.delete(name);
    return `:${name}`;
  });
  return unplaced.size === 0 ? segments.join('/') : '/*';
}
