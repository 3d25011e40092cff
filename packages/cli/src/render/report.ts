import type { Change, Changes } from '../findings/changes.js';
import type { Report } from '../findings/diagnose.js';
import type { Finding } from '../findings/finding.js';
import { present } from '../lists.js';
import { count, number } from '../words.js';
import { costLines, gapLines, labelled, ownerLines, section } from './parts.js';

const MOST_SHOWN = 10;

export function reportLines(report: Report, changes: Changes | undefined): string[] {
  const { findings, expected, costliest, gaps } = report;
  const hidden = Math.max(0, findings.length - MOST_SHOWN) + Math.max(0, expected.length - MOST_SHOWN);
  return [
    ...headLines(report),
    ...findings.slice(0, MOST_SHOWN).flatMap(findingLines),
    ...(findings.length > 0
      ? []
      : ['', report.status === 'ok' ? 'No findings.' : 'No findings, but too little was seen to tell.']),
    ...expected
      .slice(0, MOST_SHOWN)
      .flatMap(({ evidence, owner, threads }) =>
        section(`Expected: ${count(threads.length, 'idle transaction')} within a declared limit`, [
          ...labelled('Evidence', evidence),
          ...ownerLines(owner),
        ]),
      ),
    ...(hidden > 0 ? ['', `${number(hidden)} more are listed by --json.`] : []),
    ...(changes ? changeLines(changes) : []),
    ...section('Costliest statements in use, by total time', costLines(costliest)),
    ...gapLines(gaps),
  ];
}

function headLines({ takenAt, server, counters, pools }: Report): string[] {
  return present([
    server
      ? `Server ${server.address} (${server.version}${server.readOnly ? ', read-only' : ''}) at ${takenAt}`
      : `No server, at ${takenAt}`,
    server &&
      counters &&
      `${number(counters.connected)} of ${number(server.maxConnections)} connections, ${number(counters.running)} running`,
    ...pools.map(
      ({ service, process, pool, size, held, waiting }) =>
        `Pool "${pool}" of ${service} (${process}): ${held} of ${size} held, ${number(waiting)} waiting`,
    ),
  ]);
}

function findingLines({ severity, title, evidence, owner, action }: Finding, at: number): string[] {
  return section(`${at + 1}. ${severity.toUpperCase()}: ${title}`, [
    ...labelled('Evidence', evidence),
    ...ownerLines(owner),
    ...labelled('Next', [action]),
  ]);
}

function changeLines(changes: Changes): string[] {
  const moved = ({ name, before, after }: Change): string => `${name}: ${number(before)} -> ${number(after)}`;
  const lines = [
    ...labelled('Note', changes.sameServer ? [] : ['The baseline is of another server, or from before a restart.']),
    ...labelled('New', changes.appeared),
    ...labelled(
      'Still',
      changes.persisting.map((change) => `${moved(change)} connections`),
    ),
    ...labelled('Resolved', changes.resolved),
    ...labelled('Unknown', changes.unconfirmed),
    ...labelled('Server', changes.figures.map(moved)),
    ...labelled('Clients', changes.clients.map(moved)),
    ...labelled('Cost', costLines(changes.costliest)),
  ];
  return section(`Changes since ${changes.since}`, lines.length > 0 ? lines : ['None.']);
}
