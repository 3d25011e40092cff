import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { ownFrame } from '../context/frame.js';
import { CallSite } from '../observe/call-site.js';
import { isExportingTelemetry } from '../observe/spans.js';
import { quoted } from '../text.js';
import { callersIn, HTTP_CALL_DEPTH, noteOpenCall, waitingTransactions } from './check.js';
import { beforeEachRequest, targetOf, whenEnded } from './requests.js';

interface UndiciMessage {
  readonly request: { readonly origin: string | URL; readonly method: string };
}

let databases = 0;
let stopListening: () => void;

/**
 * Listens for `fetch`, `http` and `https` calls while any database is open. Returns what to call when this one has
 * closed. Jest shares Node's modules between test files, so a listener that stayed would keep a file's whole memory.
 */
export function noticeHttp(): () => void {
  if (databases++ === 0) stopListening = listen();
  return () => {
    if (--databases === 0) stopListening();
  };
}

function listen(): () => void {
  const openFetches = new WeakMap<object, () => void>();
  const started = (message: unknown): void => {
    const { request } = message as UndiciMessage;
    // A tunnel names the proxy and never reports its end. The request that goes through it is noticed.
    if (request.method === 'CONNECT') return;
    const close = notice(() => URL.parse(String(request.origin))?.host);
    if (close) openFetches.set(request, close);
  };
  const ended = (message: unknown): void => openFetches.get((message as UndiciMessage).request)?.();
  const channels = Object.entries({
    'undici:request:create': started,
    'undici:request:trailers': ended,
    'undici:request:error': ended,
  });
  for (const [name, listener] of channels) subscribe(name, listener);

  const stopHearingRequests = beforeEachRequest('notice', (request) => {
    const close = notice(() => targetOf(request).host);
    if (close) whenEnded(request, close);
  });
  return () => {
    for (const [name, listener] of channels) unsubscribe(name, listener);
    stopHearingRequests();
  };
}

/** Returns what to call when the request has ended, if anything that may hold a connection waits for it. */
function notice(readHost: () => string | undefined): (() => void) | undefined {
  const frame = ownFrame();
  const callers = callersIn(frame);
  if (callers.length === 0 || isExportingTelemetry()) return undefined;
  const host = readHost() ?? 'unknown host';
  const callSite = new CallSite(notice, HTTP_CALL_DEPTH);
  const holder = waitingTransactions(frame).find((transaction) => transaction.lease?.threadId !== undefined);
  holder?.report({
    type: 'outbound-http',
    transaction: holder.plan.name,
    host,
    callSite: String(callSite),
    message:
      `${holder}, opened at ${holder.plan.callSite}, held a connection during an HTTP call to ${quoted(host)} at ` +
      `${callSite}. Move the call to after the commit, and register its client with slowDependency().`,
  });
  return noteOpenCall(callers, { target: `HTTP ${host}`, callSite });
}
