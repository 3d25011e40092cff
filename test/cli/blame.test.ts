import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { changesBetween } from '../../packages/cli/src/findings/changes.js';
import { diagnose } from '../../packages/cli/src/findings/diagnose.js';
import { THRESHOLDS } from '../../packages/cli/src/findings/thresholds.js';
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

const range = (length, first = 1) => Array.from({ length }, (_, at) => first + at);
const tagged = (id, tag, process = 'p1') => ({
  ...inTransaction(id, 7),
  service: 'orders',
  process,
  tag: { id: `t${id}`, maxAgeMs: 30_000, ...tag },
});
const blocked = (waiter) => ({ ...waiter, activity: 'running', transaction: { ...waiter.transaction, lockWaitS: 5 } });
const behind = (blocker, waiters) => waiters.map((waiter) => ({ lock: 'row', waiter, blocker }));
const report = (parts) => diagnose(evidence(parts), THRESHOLDS);
const changes = (before, after) => changesBetween(evidence(before), evidence(after), THRESHOLDS);

/** A full pool of ten. `holderOf` gives what is special about each holder. */
function fullPool(waiting, holderOf) {
  const holders = range(10).map((id) => ({ ...app.snapshot.holders[0], id: `t${id}`, threadId: id, ...holderOf(id) }));
  const waiters = waiting > 0 ? [{ route: 'POST /orders', count: waiting, longestWaitMs: 780 }] : [];
  return [{ ...app, snapshot: { ...app.snapshot, pool: { size: 10, held: 10, waiting }, holders, waiters } }];
}

describe('idle transactions within their limits', () => {
  const routeOf = (id) => ({ route: id <= 4 ? 'checkout' : 'refund' });
  const twoRoutes = range(8).map((id) => tagged(id, routeOf(id)));

  test('pile up across the routes of one pool, and leave a long job beside them expected', () => {
    const { findings, expected } = report({ sessions: [...twoRoutes, tagged(9, { name: 'job', maxAgeMs: 3.6e6 })] });
    expect(findings).toMatchObject([
      { severity: 'critical', threads: [1, 2, 3, 4] },
      { severity: 'critical', threads: [5, 6, 7, 8] },
    ]);
    expect(expected).toMatchObject([{ threads: [9] }]);
  });

  test('pile up when every route has only one', () => {
    expect(report({ sessions: range(8).map((id) => tagged(id, { route: `r${id}` })) }).status).toBe('critical');
  });

  test('do not pile up across processes, or in a corner of a large pool', () => {
    const resting = range(10, 9).map((id) => session(id, { service: 'orders', process: 'p1' }));
    expect(report({ sessions: range(8).map((id) => tagged(id, routeOf(id), `p${id % 2}`)) }).status).toBe('ok');
    expect(report({ sessions: [...twoRoutes, ...resting] }).status).toBe('ok');
  });

  test('are not resolved by a second route that hangs', () => {
    const sessions = range(8, 20).map((id) => tagged(id, { route: 'checkout' }));
    expect(changes({ sessions }, { sessions: twoRoutes })).toMatchObject({
      resolved: [],
      persisting: [{ before: 8, after: 4 }],
    });
  });
});

describe('since a baseline', () => {
  const idle = (first) => ({ sessions: range(3, first).map((id) => inTransaction(id, 7)) });
  const queue = (root) => ({
    sessions: idle(root).sessions.map((one) => (one.id === root ? one : blocked(one))),
    waits: behind(root, range(2, root + 1)),
  });

  test.for([
    ['sessions', { ...queue(1), sessions: [tagged(9), ...idle(1).sessions.map(blocked)], waits: behind(9, range(3)) }],
    ['code', queue(11)],
  ])('idle transactions are not resolved when a lock queue has taken over their %s', ([, now]) => {
    expect(changes(idle(1), now)).toMatchObject({
      resolved: [],
      persisting: [{ name: expect.stringMatching(/open but idle.*now as row-locks$/) }],
    });
  });

  test("they are resolved beside another client's queue", () => {
    const now = { sessions: [tagged(8), blocked(tagged(9))], waits: behind(8, [9]) };
    expect(changes(idle(1), now).resolved).toHaveLength(1);
  });

  test('a queue is resolved though its root is still idle', () => {
    expect(changes(queue(1), idle(1)).resolved).toEqual([expect.stringContaining('row locks')]);
  });
});

describe('a full pool under a short age limit', () => {
  const hung = (id) => ({ maxAgeMs: 1000, ageMs: 780 + id * 20, heldMs: id * 20 });

  test('is found, with what its holders wait on', () => {
    const { findings } = report({ apps: fullPool(39, hung) });
    expect(findings).toMatchObject([
      { kind: 'borrowed-idle', severity: 'critical' },
      { kind: 'pool-full', evidence: expect.arrayContaining([expect.stringMatching(/age limit.*payments/)]) },
    ]);
  });

  test('is found when the queue leaves each holder only a moment', () => {
    expect(report({ apps: fullPool(490, (id) => ({ ...hung(id), heldMs: 10 })) }).status).toBe('critical');
  });

  test.for([
    ['nobody waits', 0, () => ({})],
    ['its holders are young', 39, () => ({ ageMs: 300 })],
    ['half of them run SQL', 39, (id) => (id % 2 ? { awaiting: 'MySQL' } : {})],
    ['they have no limit', 39, () => ({ maxAgeMs: null })],
  ])('is only busy if %s', ([, waiting, unlike]) => {
    expect(report({ apps: fullPool(waiting, (id) => ({ ...hung(id), ...unlike(id) })) }).findings).toEqual([]);
  });
});

test('churn names read_only as a possible cause only where it is on', () => {
  const churn = (server) => finding('connection-churn', { server, first: { opened: 0 }, second: { opened: 50 } });
  expect(churn({ ...saved.server, readOnly: true }).action).toContain('read_only');
  expect(JSON.stringify(churn(saved.server))).not.toContain('read_only');
});

test('a read-only server is no finding by itself', () => {
  expect(report({ server: { ...saved.server, readOnly: true } }).status).toBe('ok');
});

describe('a stalled reader', () => {
  const apps = fullPool(4, () => ({ kind: 'stream', maxAgeMs: null, awaiting: "its stream's reader" }));
  const slowToRead = expect.stringContaining('slow to read');

  test('is blamed when the server has sent every row', () => {
    expect(report({ apps }).findings).toMatchObject([
      { kind: 'borrowed-idle', action: slowToRead },
      { kind: 'pool-full', action: slowToRead },
    ]);
  });

  test.for(['Sending to client', 'Writing to net'])('is blamed for "%s", and the plan is not', (state) => {
    const sessions = range(10).map((id) => running(id, { timeS: 7, state, tag: { id: `t${id}`, maxAgeMs: null } }));
    const recent = { calls: 3, timeMs: 90_000, rowsExamined: 0, callsWithoutIndex: 3 };
    const digests = [{ id: 'd', statement: 'SELECT `a` FROM `b`', total: recent, recent }];
    expect(report({ sessions, digests }).findings).toMatchObject([
      { kind: 'long-statements', action: expect.stringMatching(/slow to read.*kill 1 --force$/) },
      { kind: 'costly-statement', action: slowToRead },
    ]);
    expect(finding('pool-full', { sessions, apps }).title).toContain('while the server is idle');
  });

  test('is not blamed for a statement that is executing', () => {
    const sessions = [running(1, { timeS: 7, state: 'executing' })];
    expect(finding('long-statements', { sessions }).action).toContain('EXPLAIN');
  });
});

test.for([
  ['its own request', 'r1', tagged(2, { requestId: 'r1' }), 'cannot finish'],
  ['another request', 'r1', tagged(2, { requestId: 'r2' }), 'Let the root blocker finish'],
  ['another process', 'r1', tagged(2, { requestId: 'r1' }, 'p2'), 'Let the root blocker finish'],
  ['no known request', undefined, tagged(2), 'Let the root blocker finish'],
])('the advice for a root that blocks %s', ([, requestId, waiter, advice]) => {
  const sessions = [tagged(1, { requestId }), blocked(waiter)];
  expect(finding('row-locks', { sessions, waits: behind(1, [2]) }).action).toContain(advice);
});
