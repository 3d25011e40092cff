import { createHash } from 'node:crypto';
import type { PoolCounts, Snapshot } from '../snapshot.js';
import { html, Markup } from './html.js';
import { holdersTable, poolChart, routesTable, waitersTable } from './sections.js';

const STYLE = `
:root { color-scheme: light dark; --held: #2f6fde; --waiting: #d9480f; --faint: #8884; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1200px; margin: 24px auto; padding: 0 16px; }
h1 { font-size: 20px; margin: 0; }
h2 { font-size: 15px; margin: 24px 0 6px; }
small { display: block; opacity: 0.7; }
table { width: 100%; border-collapse: collapse; }
th, td { text-align: left; vertical-align: top; padding: 4px 12px 4px 0; border-bottom: 1px solid var(--faint); }
code, small { overflow-wrap: anywhere; }
.number { white-space: nowrap; }
svg { display: block; background: #8882; }
.chart { width: 100%; height: 120px; }
.chart .held { opacity: 0.4; }
.bar { width: 150px; height: 8px; }
.held { color: var(--held); fill: currentColor; }
.waiting { color: var(--waiting); fill: none; stroke: currentColor; stroke-width: 2; vector-effect: non-scaling-stroke; }
#stale { color: var(--waiting); font-weight: bold; }`;

// It leaves the page alone while text is selected, so that an id can be copied.
const SCRIPT = `
(async function refresh() {
  try {
    const url = location.origin + location.pathname + location.search;
    const response = await fetch(url, { headers: { accept: 'text/html' }, signal: AbortSignal.timeout(5000) });
    const page = new DOMParser().parseFromString(await response.text(), 'text/html');
    const fresh = page.getElementById('txbound');
    if (fresh && getSelection().isCollapsed) document.getElementById('txbound').replaceWith(fresh);
    document.getElementById('stale').hidden = fresh !== null;
  } catch {
    document.getElementById('stale').hidden = false;
  }
  setTimeout(refresh, 1000);
})();`;

const hash = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

/** Nothing but the page's own style and script can run. */
export const PAGE_POLICY = `default-src 'none'; connect-src 'self'; style-src ${hash(STYLE)}; script-src ${hash(SCRIPT)}`;

const ASSETS = new Markup(`<style>${STYLE}</style><script type="module">${SCRIPT}</script>`);

export function renderPage(snapshot: Snapshot, history: readonly PoolCounts[]): string {
  const { service, name, process, takenAt, pool, holders, waiters, heldBack, routes } = snapshot;
  return html`<!doctype html>
    <html lang="en">
      <meta name="viewport" content="width=device-width" />
      <title>${service}: pool ${name}</title>
      ${ASSETS}
      <p id="stale" role="alert" hidden>The service is not answering. These are its last figures.</p>
      <main id="txbound">
        <h1>${service}: pool ${name}</h1>
        <small>${process} at ${takenAt}</small>
        <h2>
          <span class="held">${pool.held} of ${pool.size} held</span>,
          <span class="waiting">${pool.waiting} waiting</span>, ${pool.idle} idle
        </h2>
        ${poolChart(history)} ${holdersTable(holders)} ${waitersTable(waiters, heldBack)}
        ${routesTable(routes, holders)}
      </main>
    </html>`.text;
}
