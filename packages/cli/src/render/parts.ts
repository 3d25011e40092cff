import type { Gap } from '../evidence/schema.js';
import { describeCost } from '../findings/costly-statements.js';
import type { CostlyStatement } from '../findings/diagnose.js';
import type { Owner } from '../findings/owner.js';
import { groupsOf, present } from '../lists.js';

const LABEL_WIDTH = 10;
const LONGEST_STATEMENT = 160;

function indented(lines: readonly string[]): string[] {
  return lines.map((line) => `   ${line}`);
}

/** Nothing at all when there are no lines. */
export function section(heading: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? ['', heading, ...indented(lines)] : [];
}

export function labelled(label: string, lines: readonly string[]): string[] {
  return lines.map((line, at) => (at === 0 ? label : '').padEnd(LABEL_WIDTH) + line);
}

export function ownerLines(owner: Owner = {}): string[] {
  const { service, user, host, process, pool, name, route, requestId, traceId, traceUrl, callSite } = owner;
  const line = (parts: Record<string, string | undefined>): string =>
    present(Object.entries(parts).map(([label, value]) => value && `${label} ${value}`)).join(', ');
  return labelled(
    'Owner',
    present([
      line({ service, user, host, process, pool }),
      line({ name, route, request: requestId }),
      line({ trace: traceUrl ?? traceId }),
      line({ at: callSite }),
    ]),
  );
}

export function costLines(statements: readonly CostlyStatement[]): string[] {
  return statements.flatMap(({ statement, schema, ...cost }) => [
    statement.length > LONGEST_STATEMENT ? `${statement.slice(0, LONGEST_STATEMENT)} ...` : statement,
    ...indented([`${schema ? `${schema}: ` : ''}${describeCost(cost)}`]),
  ]);
}

export function gapLines(gaps: readonly Gap[]): string[] {
  return section(
    'Not seen',
    groupsOf(gaps, ({ detail }) => detail).flatMap((group) => [
      `${group.map(({ source }) => source).join(', ')}: ${group[0].detail}`,
      ...indented(present([group[0].fix])),
    ]),
  );
}
