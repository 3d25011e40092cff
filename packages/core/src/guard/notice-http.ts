import { subscribe } from 'node:diagnostics_channel';
import type { ClientRequest } from 'node:http';
import { ownFrame } from '../context/frame.js';
import { isExportingTelemetry } from '../observe/spans.js';
import { quoted } from '../text.js';
import { openTransactions } from '../transaction/propagation.js';
import { noteOpenCall } from './check.js';

interface UndiciMessage {
  readonly request: { readonly origin: string | URL };
}

let subscribed = false;

/** Starts listening to Node's own diagnostics channels, once per process. Nothing is patched. */
export function noticeHttp(): void {
  if (subscribed) return;
  subscribed = true;

  const openFetches = new WeakMap<object, () => void>();
  subscribe('undici:request:create', (message) => {
    const { request } = message as UndiciMessage;
    const close = notice(() => URL.parse(String(request.origin))?.host);
    if (close) openFetches.set(request, close);
  });
  for (const ending of ['undici:request:trailers', 'undici:request:error']) {
    subscribe(ending, (message) => openFetches.get((message as UndiciMessage).request)?.());
  }

  subscribe('http.client.request.start', (message) => {
    const { request } = message as { request: ClientRequest };
    const close = notice(() => String(request.getHeader('host') ?? request.host));
    if (close) request.once('close', close);
  });
}

/** Returns what to call when the request has ended, if any transaction waits for it. */
function notice(hostOf: () => string | undefined): (() => void) | undefined {
  const transactions = openTransactions(ownFrame());
  if (transactions.length === 0 || isExportingTelemetry()) return undefined;
  const host = hostOf() ?? 'unknown host';
  const holder = transactions.find((transaction) => transaction.lease?.threadId !== undefined);
  holder?.report({
    type: 'outbound-http',
    transaction: holder.plan.name,
    host,
    message:
      `${holder}, opened at ${holder.plan.callSite}, called ${quoted(host)} over HTTP while holding a connection. ` +
      'Move the call to afterCommit(), and register its client with slowDependency().',
  });
  return noteOpenCall(transactions, `HTTP ${host}`);
}
