import type { IncomingMessage, ServerResponse } from 'node:http';
import { invalid } from '../../options.js';
import type { Snapshot } from '../snapshot.js';
import { historyOf } from './history.js';
import { PAGE_POLICY, renderPage } from './page.js';

/**
 * A Node request handler that serves `db.snapshot()`: a live page to browsers, and JSON to everything else. It shows
 * routes, paths and the shapes of statements, and checks no credentials, so mount it behind your own authentication.
 */
export function monitor(db: { snapshot(): Snapshot }): (request: IncomingMessage, response: ServerResponse) => void {
  if (typeof db?.snapshot !== 'function') throw invalid('monitor', 'expected the result of createDatabase()');
  const history = historyOf(db);
  return ({ method, headers }, response) => {
    if (method !== 'GET' && method !== 'HEAD') return void response.writeHead(405, { Allow: 'GET, HEAD' }).end();
    const snapshot = db.snapshot();
    const wantsPage = /text\/html/i.test(headers.accept ?? '');
    response
      .writeHead(200, {
        'Content-Type': `${wantsPage ? 'text/html' : 'application/json'}; charset=utf-8`,
        'Content-Security-Policy': PAGE_POLICY,
        'X-Content-Type-Options': 'nosniff',
        'Cache-Control': 'no-store',
        Vary: 'Accept',
      })
      .end(wantsPage ? renderPage(snapshot, [...history, snapshot.pool]) : JSON.stringify(snapshot));
  };
}
