import { z } from 'zod';
import { currentFrame } from '../context/frame.js';
import { standIn } from '../decorate.js';
import { CallSite } from '../observe/call-site.js';
import { parseOptions } from '../options.js';
import { isExportingTelemetry } from '../observe/spans.js';
import { quoted } from '../text.js';
import { enclosingTransactions } from '../transaction/propagation.js';
import { HTTP_CALL_DEPTH, refusal } from './check.js';
import { beforeEachRequest, targetOf } from './requests.js';

export interface ForbidHttpOptions {
  /** Hosts that stay allowed: `example.com`, `example.com:8080`, or a pattern that is tried on both forms. */
  readonly allow?: readonly (string | RegExp)[] | undefined;
}

const host = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[^/]+$/, 'expected a host, with no scheme or path');
const schema = z.strictObject({ allow: z.array(z.union([host, z.instanceof(RegExp)])).default([]) });

/** Refuses `fetch`, `http` and `https` calls inside a transaction with `SLOW_DEPENDENCY`. Returns its undo. */
export function forbidHttp(options: ForbidHttpOptions = {}): () => void {
  const { allow } = parseOptions(schema, options, 'forbidHttp');
  let active = true;

  const check = (target: () => URL | null): void => {
    const [transaction] = active ? enclosingTransactions(currentFrame()) : [];
    if (!transaction || isExportingTelemetry()) return;
    const url = target();
    // What has no host goes nowhere: a data: URL, or one that is about to be rejected.
    if (!url?.host) return;
    const names = [url.hostname, `${url.hostname}:${url.port || (url.protocol === 'https:' ? 443 : 80)}`];
    const matches = (rule: string | RegExp, name: string): boolean =>
      typeof rule === 'string' ? rule === name : name.search(rule) !== -1;
    if (allow.some((rule) => names.some((name) => matches(rule, name)))) return;
    throw refusal(transaction, 'http', `An HTTP call to ${quoted(url.host)}`, new CallSite(check, HTTP_CALL_DEPTH));
  };

  const stopListening = beforeEachRequest('refuse', (request) => check(() => targetOf(request)));
  const { fetch } = globalThis;
  const guardedFetch: typeof fetch = async (input, init) => {
    check(() => URL.parse(input instanceof Request ? input.url : String(input)));
    return fetch(input, init);
  };
  globalThis.fetch = standIn(guardedFetch, fetch);

  return () => {
    active = false;
    stopListening();
    // If someone has wrapped ours since, it stays in their chain and does nothing.
    if (globalThis.fetch === guardedFetch) globalThis.fetch = fetch;
  };
}
