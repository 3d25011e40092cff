import { subscribe } from 'node:diagnostics_channel';
import type { ClientRequest } from 'node:http';
import { ownFrame } from '../context/frame.js';
import { CallSite } from '../observe/call-site.js';
import { isExportingTelemetry } from '../observe/spans.js';
import { quoted } from '../text.js';
import { beforeEachRequest, hostOf } from './agents.js';
import { callersIn, HTTP_CALL_DEPTH, noteOpenCall, waitingTransactions } from './check.js';

interface UndiciMessage {
  readonly request: { readonly origin: string | URL };
}

let subscribed = false;

/** Starts listening to Node's own diagnostics channels, once per process. */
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

  // The channel speaks once the request has a socket, when its caller's stack is gone. Node 20 has no earlier one.
  const callSites = new WeakMap<ClientRequest, CallSite>();
  beforeEachRequest(function rememberCaller(request) {
    if (callersIn(ownFrame()).length > 0) callSites.set(request, new CallSite(rememberCaller, HTTP_CALL_DEPTH));
  });
  subscribe('http.client.request.start', (message) => {
    const { request } = message as { request: ClientRequest };
    const close = notice(() => hostOf(request), callSites.get(request));
    if (close) request.once('close', close);
  });
}

/** Returns what to call when the request has ended, if anything that may hold a connection waits for it. */
function notice(readHost: () => string | undefined, callSite?: CallSite): (() => void) | undefined {
  const frame = ownFrame();
  const callers = callersIn(frame);
  if (callers.length === 0 || isExportingTelemetry()) return undefined;
  const host = readHost() ?? 'unknown host';
  callSite ??= new CallSite(notice, HTTP_CALL_DEPTH);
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
