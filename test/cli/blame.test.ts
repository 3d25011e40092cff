import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { changesBetween } from '../../packages/cli/dist/findings/changes.js';
import { diagnose } from '../../packages/cli/dist/findings/diagnose.js';
import { THRESHOLDS } from '../../packages/cli/dist/findings/thresholds.js';
import { FIXTURE } from './support.js';

const saved = JSON.parse(readFileSync(FIXTURE, 'utf8'));
const [app] = saved.apps;
const NO_PROCESS = { source: 'transactions', cause: 'privilege', detail: 'No PROCESS.' };
const unread = (...sources) => sources.map((source) => ({ source, cause: 'timeout', detail: 'Late.' }));

/** A quiet server with `parts` in place. `first` and `second` are the two readings of its counters. */
function evidence({ first = {}, second = first, ...parts }) {
  const sample = { durationS: 1, counters: { ...saved.counters, ...second }, openedBy: [] };
  const counters = { ...saved.counters, ...first };
  return { ...saved, sessions: [], waits: [], digests: [], apps: [], counters, sample, ...parts };
}

const finding = (kind, parts) => diagnose(evidence(parts), THRESHOLDS).findings.find((found) => found.kind === kind);
const session = (id, rest) => ({ id, user: 'app', host: 'h', activity: 'asleep', timeS: 7, ...rest });
const running = (id, rest) => session(id, { activity: 'running', timeS: 0, statement: 'SELECT a FROM b', ...rest });
const inTransaction = (id, ageS) =>
  session(id, { transaction: { id: `${id}`, startedAt: 1, ageS, rowsModified: 1, rowsLocked: 1, queued: false } });

describe('with --app', () => {
  const sessions = [inTransaction(4036, 7)];

  test("another client's session is not put down to a pool that has the same thread id elsewhere", () => {
    expect(finding('idle-transactions', { sessions, apps: [app] })).toMatchObject({
      threads: [4036],
      owner: { service: undefined, callSite: undefined },
    });
  });

  test('the kill command has --force where kill, which sees the server alone, will want it', () => {
    const holders = [{ ...app.snapshot.holders[0], maxAgeMs: 1000 }];
    const apps = [{ ...app, snapshot: { ...app.snapshot, holders } }];
    const { owner, action } = finding('idle-transactions', { sessions, apps, gaps: unread('clients', 'tags') });
    expect(owner.service).toBe('orders');
    expect(action).toMatch(/txbound kill 4036 --force$/);
  });
});

describe.for([
  ['cannot be read', unread('sessions'), []],
  ['are those of one account', [NO_PROCESS], [running(1)]],
])('when the sessions %s', ([, gaps, sessions]) => {
  test('the server is not called idle', () => {
    expect(JSON.stringify(finding('pool-full', { sessions, gaps, apps: [app] }))).not.toMatch(/server is/);
  });

  test.for(['connection-limit', 'running-threads'])('%s blames nobody', (kind) => {
    const found = finding(kind, { sessions, gaps, first: { connected: 1190, running: 80 } });
    expect(found).toMatchObject({ owner: undefined, threads: [], evidence: [] });
  });

  test('the undo history is not put down to purge', () => {
    expect(finding('undo-history', { sessions, gaps, first: { undoHistory: 2e5 } }).action).toContain('not be seen');
  });

  test('in the baseline, no client has grown since', () => {
    expect(changesBetween(evidence({ sessions, gaps }), saved, THRESHOLDS).clients).toEqual([]);
  });
});

test('a blocker that the account cannot see is named, and not taken for an XA transaction', () => {
  const { title, action } = finding('metadata-locks', {
    sessions: [running(1, { timeS: 5, state: 'Waiting for table metadata lock' })],
    waits: [{ lock: 'metadata', waiter: 1, blocker: 77 }],
    gaps: [NO_PROCESS],
  });
  expect(title).toMatch(/behind thread 77$/);
  expect(action).not.toContain('XA');
});

test("InnoDB's own brief transactions are no suspects", () => {
  const { transaction } = inTransaction(1, 9);
  const { evidence, action } = finding('row-locks', {
    sessions: [inTransaction(2, 20), running(1, { transaction: { ...transaction, lockWaitS: 9 } })],
    detached: [{ ...transaction, ageS: 0 }],
    waits: [{ lock: 'row', waiter: 0, blocker: 2 }],
  });
  expect([...evidence, action].join()).not.toMatch(/no session|XA/);
});

test('a flush waits for a statement, and not for an older idle transaction', () => {
  const flush = running(3, { timeS: 5, state: 'Waiting for table flush' });
  const sessions = [inTransaction(1, 100), running(2, { timeS: 20 }), flush];
  expect(finding('metadata-locks', { sessions }).threads).toEqual([2]);
});

describe('the owner of a crowd', () => {
  const sessions = [running(1, { service: 'rare' }), ...[2, 3, 4].map((id) => running(id, { service: 'many' }))];
  const digestOf = (recent) => ({ id: 'd', statement: 'SELECT `a` FROM `b`', total: recent, recent });
  const cost = { calls: 10, timeMs: 4000, rowsExamined: 0, callsWithoutIndex: 0 };

  test.for(['running-threads', 'costly-statement'])('in %s is the code with most sessions', (kind) => {
    const found = finding(kind, { sessions, digests: [digestOf(cost)], first: { running: 80 } });
    expect(found).toMatchObject({ owner: { service: 'many' }, threads: [2, 3, 4, 1] });
  });

  test('is not charged with the whole time of long calls that end together', () => {
    const digests = [digestOf({ ...cost, calls: 2, timeMs: 120_000 })];
    expect(finding('costly-statement', { digests })).toMatchObject({ severity: 'warning', connections: 2 });
  });
});

test.for([
  [3, 100, []],
  [3, 50_000, [1]],
  [60, 0, [1]],
])('a long undo history, a transaction of %i s and a growth of %i a second blame %j', ([ageS, growth, threads]) => {
  const parts = { first: { undoHistory: 2e5 }, second: { undoHistory: 2e5 + growth } };
  expect(finding('undo-history', { sessions: [inTransaction(1, ageS)], ...parts }).threads).toEqual(threads);
});

test('churn starts at ten connections a second, not counting those that stay', () => {
  const churn = (opened, connected) =>
    finding('connection-churn', { first: { opened: 0, connected: 1 }, second: { opened, connected } })?.title;
  expect([churn(9, 1), churn(10, 2), churn(10, 1)]).toEqual([undefined, undefined, expect.stringMatching(/^10 /)]);
});

test('a waiting ALTER is offered for killing only if someone waits behind it', () => {
  const state = 'Waiting for table metadata lock';
  const sessions = [
    inTransaction(1, 20),
    running(2, { transaction: { ...inTransaction(2, 9).transaction, lockWaitS: 9 } }),
    running(3, { timeS: 5, state, statement: 'ALTER TABLE b ADD c INT' }),
    running(4, { timeS: 4, state }),
  ];
  const waits = [2, 3, 4].map((waiter) => ({ lock: waiter === 2 ? 'row' : 'metadata', waiter, blocker: 1 }));
  const alone = finding('row-locks', { sessions: sessions.slice(0, 3), waits });
  expect(alone.title).toContain('for row locks or a metadata lock');
  expect(alone.action).not.toContain('kill 3');
  expect(finding('row-locks', { sessions, waits }).action).toContain('kill 3');
});
