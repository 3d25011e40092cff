import type { HeldBack, Holder, PoolCounts, RouteUsage, WaiterGroup } from '../snapshot.js';
import { html, type Markup } from './html.js';

const SHORTEST_CHART_S = 30;

export function poolChart(history: readonly PoolCounts[]): Markup {
  const width = Math.max(SHORTEST_CHART_S, history.length - 1);
  const start = width + 1 - history.length;
  const size = history[0]?.size ?? 1;
  const mostWaiting = Math.max(size, ...history.map(({ waiting }) => waiting));
  const points = (share: (counts: PoolCounts) => number): string =>
    history.map((counts, index) => `${start + index},${(100 - 100 * share(counts)).toFixed(1)}`).join(' ');
  return html`<svg class="chart" viewBox="0 0 ${width} 100" preserveAspectRatio="none" role="img" aria-label="Pool use">
      <polygon class="held" points="${start},100 ${points(({ held }) => held / size)} ${width},100" />
      <polyline class="waiting" points="${points(({ waiting }) => waiting / mostWaiting)}" />
    </svg>
    <small>The last ${width} s. The top edge is ${size} held, and ${mostWaiting} waiting.</small>`;
}

export function holdersTable(holders: readonly Holder[]): Markup {
  const oldestMs = holders[0]?.ageMs ?? 0;
  return table(
    'Holders, oldest first',
    ['Age', 'Thread', 'Owner', 'Waiting on', 'Last statement'],
    holders.map((holder) => [
      measure(holder.ageMs, oldestMs, holder.maxAgeMs === null ? 'no limit' : `limit ${duration(holder.maxAgeMs)}`),
      html`${holder.threadId}`,
      html`${holder.name} ${holder.route && `on ${holder.route}`}
        <small>${holder.requestId && `request ${holder.requestId}`}</small>
        <small>${holder.traceId && `trace ${holder.traceId}`}</small>
        <small>${holder.callSite}</small>`,
      html`${holder.awaiting}<small>${holder.awaitingAt}</small>`,
      html`<code>${holder.lastStatement}</code><small>${holder.statementCount} so far</small>`,
    ]),
  );
}

export function waitersTable(waiters: readonly WaiterGroup[], heldBack: readonly HeldBack[]): Markup {
  const causes = new Map(heldBack.map(({ route, dependency }) => [route, dependency]));
  return table(
    'Waiters',
    ['Route', 'Waiting', 'Longest wait', 'Held back by'],
    waiters.map(({ route, count, longestWaitMs }) => [
      html`${route}`,
      html`${count}`,
      html`${duration(longestWaitMs)}`,
      html`${causes.get(route)}`,
    ]),
  );
}

/** Borrows that are still open count too: in an outage they are the ones that matter. */
export function routesTable(routes: readonly RouteUsage[], holders: readonly Holder[]): Markup {
  const ranked = routes
    .map((usage) => {
      const open = holders.filter(({ route, name }) => (route || name) === usage.route).map(({ heldMs }) => heldMs);
      const totalMs = open.reduce((sum, heldMs) => sum + heldMs, usage.totalHoldMs);
      return { ...usage, totalMs, longestMs: Math.max(usage.maxHoldMs, ...open), borrows: usage.borrows + open.length };
    })
    .sort((a, b) => b.totalMs - a.totalMs);
  return table(
    'Routes by connection time',
    ['Connection time', 'Route', 'Borrows', 'Longest hold', 'Slowest statement'],
    ranked.map(({ route, borrows, totalMs, longestMs, slowestStatements: [slowest] }) => [
      measure(totalMs, ranked[0]?.totalMs ?? 0),
      html`${route}`,
      html`${borrows}`,
      html`${duration(longestMs)}`,
      html`<code>${slowest?.statement}</code><small>${slowest && duration(slowest.durationMs)}</small>`,
    ]),
  );
}

function table(title: string, headings: readonly string[], rows: readonly Markup[][]): Markup {
  if (rows.length === 0) return html`<h2>${title}: none</h2>`;
  return html`<h2>${title}</h2>
    <table aria-label="${title}">
      <tr>
        ${headings.map((heading) => html`<th>${heading}</th>`)}
      </tr>
      ${rows.map(
        (cells) =>
          html`<tr>
            ${cells.map((cell) => html`<td>${cell}</td>`)}
          </tr>`,
      )}
    </table>`;
}

function measure(milliseconds: number, mostMs: number, note?: string): Markup {
  const percent = ((100 * milliseconds) / (mostMs || 1)).toFixed(1);
  return html`<span class="number">${duration(milliseconds)}${note && `, ${note}`}</span>
    <svg class="bar" aria-hidden="true"><rect class="held" width="${percent}%" height="100%" /></svg>`;
}

function duration(milliseconds: number): string {
  return milliseconds < 1000 ? `${Math.round(milliseconds)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}
