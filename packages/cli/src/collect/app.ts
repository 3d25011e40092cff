import { unescape } from 'node:querystring';
import { readJson } from '../evidence/document.js';
import { firstProblem, snapshotSchema, type Snapshot } from '../evidence/schema.js';
import { Failure, reasonOf } from '../failure.js';

/** Where an application serves `monitor(db)`. Only `label` may be printed or stored. */
export interface AppSource {
  readonly label: string;
  readonly url: URL;
  readonly headers: Headers;
}

export interface AppOptions {
  readonly app?: readonly string[];
  readonly header?: readonly string[];
}

/** No complaint repeats a URL or a header: either may hold a secret. */
export function appSources({ app = [], header = [] }: AppOptions): AppSource[] {
  return [...new Set(app)].map((given) => {
    const url = URL.parse(given);
    // An unencoded / ? or # in a password moves the rest of it, and the @, out of the authority.
    if (!url || !/^https?:$/.test(url.protocol) || (url.pathname + url.hash).includes('@')) {
      throw new Failure('--app takes a URL such as http://host:3000/txbound, with any password percent-encoded.');
    }
    const headers = parseHeaders(header);
    headers.set('accept', 'application/json');
    if (url.username || url.password) {
      const credentials = Buffer.from(`${unescape(url.username)}:${unescape(url.password)}`);
      headers.set('authorization', `Basic ${credentials.toString('base64')}`);
      url.username = url.password = '';
    }
    return { label: url.origin + url.pathname, url, headers };
  });
}

function parseHeaders(lines: readonly string[]): Headers {
  try {
    return new Headers(lines.map((line) => line.trim().split(/\s*:(.*)/s, 2) as [string, string]));
  } catch {
    throw new Failure('--header takes a name and a value, such as "Authorization: Bearer TOKEN".');
  }
}

export async function fetchSnapshot({ label, url, headers }: AppSource, limitMs: number): Promise<Snapshot> {
  const signal = AbortSignal.timeout(Math.max(1, Math.ceil(limitMs)));
  try {
    // A redirect would carry the headers to wherever it points.
    const response = await fetch(url, { headers, signal, redirect: 'manual' });
    if (!response.ok || !response.body) {
      await response.body?.cancel();
      const advice = [401, 403].includes(response.status) ? '. Put credentials in the URL, or pass --header' : '';
      throw new Failure(`it answered with status ${response.status}${advice}`);
    }
    const { data, error } = snapshotSchema.safeParse(await readJson(response.body));
    if (error) throw new Failure(`it is not what monitor(db) serves (${firstProblem(error)})`);
    return data;
  } catch (error) {
    const reason = signal.aborted ? 'no answer in time. Its event loop may be blocked' : reasonOf(error);
    throw new Failure(`Cannot read the snapshot at ${label}: ${reason}.`);
  }
}
