/**
 * Next.js evaluates a package once for each bundle and again at each reload, and so does Jest after `resetModules()`.
 * A database of one evaluation must join the transactions of another, so all of them export what the first one made.
 */
import * as adapter from '../adapter/index.js';
import * as txbound from '../index.js';

interface Entries {
  readonly txbound: typeof txbound;
  readonly adapter: typeof adapter;
}

// Another version's insides differ, so it keeps its own. A test holds this number to the one in package.json.
const KEY = Symbol.for('txbound@0.1.0');

export const first: Entries = ((globalThis as { [KEY]?: Entries })[KEY] ??= { txbound, adapter });
