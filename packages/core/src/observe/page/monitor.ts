import type { IncomingMessage, ServerResponse } from 'node:http';
import { invalid } from '../../options.js';
import type { Snapshot } from '../snapshot.js';
import { historyOf } from './history.js';
import { PAGE_POLICY, renderPage } from './page.js';

interface PageAnswer {
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly body?: string;
}

/** `monitor` for any framework: answers a request's method and its header `Accept`. */
export function livePage(db: { snapshot(): Snapshot }): (method?: string, accept?: string) => PageAnswer {
  if (typeof db?.snapshot !== 'function') throw invalid('monitor', 'expected the result of createDatabase()');
  const history = historyOf(db);
  return (method, accept = ''): PageAnswer => {
    if (method !== 'GET' && method !== 'HEAD') return { status: 405, headers: { Allow: 'GET, HEAD' } };
    const snapshot = db.snapshot();
    const wantsPage = /text\/html/i.test(accept);
    return {
      status: 200,
      headers: {
        'Content-Type': `${wantsPage ? 'text/html' : 'application/json'}; charset=utf-8`,
        'Content-Security-Policy': PAGE_POLICY,
        'X-Content-Type-Options': 'nosniff',
        'Cache-Control': 'no-store',
        Vary: 'Accept',
      },
      body: wantsPage ? renderPage(snapshot, [...history, snapshot.pool]) : JSON.stringify(snapshot),
    };
  };
}

/**
 * A Node request handler that serves `db.snapshot()`: a live page to browsers, and JSON to everything else. It shows
 * routes, paths and the shapes of statements, and checks no credentials, so mount it behind your own authentication.
 */
export function monitor(db: { snapshot(): Snapshot }): (request: IncomingMessage, response: ServerResponse) => void {
  const answer = livePage(db);
  return (request, response) => {
    const { status, headers, body } = answer(request.method, request.headers.accept);
    response.writeHead(status, headers).end(body);
  };
}
