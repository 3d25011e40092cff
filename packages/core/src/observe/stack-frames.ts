import { findSourceMap, type SourceMapping } from 'node:module';
import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';
import { memoize } from '../memoize.js';

const A_DEPENDENCY = '/node_modules/';
const CALL_SITE_FILE = /^(.*\/packages\/)core\/dist\/observe\/call-site\.js$/;

const asUrl = memoize((name) => (isAbsolute(name) ? pathToFileURL(name).href : name));

/** Whose code a stack frame is. `packages` is the library's own folder, or empty if that is not known. */
export function ownerOf(site: NodeJS.CallSite, packages: string): 'node' | 'library' | 'dependency' | 'application' {
  const source = sourceOf(site);
  if (!source || source.startsWith('node:')) return 'node';
  if (packages && source.startsWith(packages) && source.includes('/dist/', packages.length)) return 'library';
  return source.includes(A_DEPENDENCY) ? 'dependency' : 'application';
}

/** The library's folder, from a frame in call-site.js. Empty in a bundle with no source map, where one file has all. */
export function packagesFolderOf(site: NodeJS.CallSite): string {
  return CALL_SITE_FILE.exec(sourceOf(site))?.[1] ?? '';
}

/** Puts the original place in a frame's line, if its formatter has left the source map unused, as that of Next.js does. */
export function withOriginalPlace(line: string, site: NodeJS.CallSite | undefined): string {
  const mapping = site && mappingOf(site);
  if (!mapping) return line;
  const generated = `${site.getScriptNameOrSourceURL()}:${site.getLineNumber()}:${site.getColumnNumber()}`;
  return line.replace(
    generated,
    () => `${mapping.originalSource}:${mapping.originalLine + 1}:${mapping.originalColumn + 1}`,
  );
}

/** The URL of the file that a frame's code came from. In a bundle, only the source map knows it. */
function sourceOf(site: NodeJS.CallSite): string {
  return mappingOf(site)?.originalSource ?? urlOf(site);
}

function mappingOf(site: NodeJS.CallSite): SourceMapping | undefined {
  const url = urlOf(site);
  // A dependency's own source map could make it look like the application.
  if (!url || url.includes(A_DEPENDENCY)) return undefined;
  const entry = findSourceMap(url)?.findEntry(Number(site.getLineNumber()) - 1, Number(site.getColumnNumber()) - 1);
  return entry && 'originalSource' in entry && entry.originalSource ? entry : undefined;
}

function urlOf(site: NodeJS.CallSite): string {
  return asUrl(site.getScriptNameOrSourceURL() ?? '');
}
