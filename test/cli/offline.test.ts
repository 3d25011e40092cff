import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { FIXTURE, json, PATIENT, scratchFile, serve, txbound } from './support.js';

const saved = readFileSync(FIXTURE, 'utf8');

function fileWith(content) {
  const file = scratchFile();
  writeFileSync(file, content);
  return file;
}

function edited(edit) {
  const evidence = JSON.parse(saved);
  edit(evidence);
  return JSON.stringify(evidence);
}

describe('a capture file', () => {
  // Every release must pass this with the fixture as it is. A new version gets a new fixture beside it.
  test('of version 1 is read', async () => {
    const report = await json(['doctor', '--from', FIXTURE]);
    expect(report.code).toBe(2);
    expect(report.findings.map(({ kind }) => kind)).toEqual(['idle-transactions', 'pool-full', 'row-locks']);
    expect(report.findings[0].owner).toMatchObject({
      service: 'orders',
      route: 'POST /orders',
      callSite: 'placeOrder (/app/orders.js:41:9)',
    });
    expect(report.expected).toMatchObject([{ owner: { service: 'billing' } }]);
  });

  test('gives trace links with --jaeger', async () => {
    const { stdout } = await txbound([
      'doctor',
      '--from',
      FIXTURE,
      '--jaeger',
      'http://u:hunter2@jaeger.example:16686/ui/',
    ]);
    expect(stdout).toMatch(/trace http:\/\/jaeger\.example:16686\/ui\/trace\/[\da-f]{32}\n/);
  });

  test('reads the same with a BOM, CRLF and fields from a later release', async () => {
    const resaved = `\ufeff${JSON.stringify({ ...JSON.parse(saved), later: 1 }, null, '\t').replaceAll('\n', '\r\n')}`;
    expect(await txbound(['doctor', '--from', fileWith(resaved)])).toEqual(
      await txbound(['doctor', '--from', FIXTURE]),
    );
  });

  test.for([
    ['empty', '', 'it is empty'],
    ['cut short', saved.slice(0, 2000), 'cut short'],
    ['binary', Buffer.from([0x1f, 0x8b, 0xff, 0]), 'not JSON'],
    ['other JSON', '{"version":1}', 'not written by txbound capture'],
    [
      'newer',
      edited((evidence) => Object.assign(evidence, { version: 2, sessions: {} })),
      'version 2, and this release reads up to 1. Upgrade',
    ],
    ['damaged', edited((evidence) => (evidence.sessions[2].timeS = 'x')), 'damaged at sessions.2.timeS'],
  ])('that is %s is refused with the reason', async ([, content, reason]) => {
    const { code, stdout, stderr } = await txbound(['doctor', '--from', fileWith(content)]);
    expect({ code, stdout }).toEqual({ code: 3, stdout: '' });
    expect(stderr).toMatch(/^txbound: Cannot read the capture .*\n$/);
    expect(stderr).toContain(reason);
  });

  test('with a cycle of waits still names a session in it', async () => {
    const cycle = edited((evidence) => {
      const [{ waiter, blocker }] = evidence.waits;
      Object.assign(
        evidence.sessions.find(({ id }) => id === blocker),
        { activity: 'running', state: 'Waiting for table metadata lock' },
      );
      evidence.waits.push({ lock: 'metadata', waiter: blocker, blocker: waiter });
    });
    const { findings } = await json(['doctor', '--from', fileWith(cycle)]);
    expect(findings.filter(({ kind }) => kind.endsWith('-locks'))).toMatchObject([{ threads: [expect.any(Number)] }]);
  });

  test('that saw less than its baseline resolves nothing', async () => {
    const blind = edited((evidence) =>
      Object.assign(evidence, {
        sessions: [],
        apps: [],
        gaps: [{ source: 'sessions', cause: 'timeout', detail: 'Late.' }],
      }),
    );
    const { changes } = await json(['doctor', '--from', fileWith(blind), '--baseline', FIXTURE]);
    expect(changes.resolved).toEqual([]);
    expect(changes.unconfirmed).toHaveLength(3);
  });
});

describe('plan', () => {
  const given = ['plan', '--rate', 400, '--hold-ms', 25, '--max-connections', 151];

  test('is rate times hold time with headroom, checked against max_connections', async () => {
    expect(await json([...given, '--instances', 7])).toMatchObject({
      busy: 10,
      poolSize: 20,
      needed: 150,
      fits: true,
      code: 0,
    });
    const { code, stdout } = await txbound([...given, '--instances', 8]);
    expect(code).toBe(2);
    expect(stdout).toMatch(
      /8 instances x 20 \+ 10 in reserve = 170[^]*at most 7 instances, or accept a poolSize of 17/,
    );
  });

  test('gives a small load more than the factor would', async () => {
    expect(await json([...given, '--rate', 40])).toMatchObject({ busy: 1, poolSize: 4 });
  });

  test.each([[['--calls']], [['--rate', 10, '--hold-ms', 1000]]])(
    'adds the reserve for work that is not trusted: %j',
    async (more) => {
      expect(await json([...given, ...more])).toMatchObject({ busy: 10, usable: 20, poolSize: 28 });
      const { stdout } = await txbound([...given, ...more, '--instances', 10]);
      expect(stdout).toContain('it may use 20 of them');
      expect(stdout).not.toContain('accept a poolSize');
    },
  );

  test('measures the present load, not the average since the start', async () => {
    const { snapshot } = JSON.parse(saved).apps[0];
    const readings = [
      { uptimeMs: 1e6, routes: [{ route: 'a', borrows: 100, totalHoldMs: 100 }] },
      { uptimeMs: 1e6 + 2000, routes: [{ route: 'a', borrows: 1100, totalHoldMs: 40_100 }] },
    ];
    const app = await serve((_request, response) =>
      response.end(JSON.stringify({ ...snapshot, holders: [], ...readings.shift() })),
    );
    const result = await json(['plan', '--app', app, '--seconds', 0.1, '--max-connections', 151, ...PATIENT]);
    expect(result).toMatchObject({ rate: 500, holdMs: 40, poolSize: 40 });
    expect(result.notes.join()).toContain('real demand is higher');
  });
});

describe('--app', () => {
  const plan = (app, env) => txbound(['plan', '--max-connections', 151, '--app', app, ...PATIENT], env);

  test.for([
    [401, 'status 401. Put credentials in the URL'],
    [200, 'not what monitor(db) serves'],
  ])('explains an answer of %i that is no snapshot', async ([status, reason]) => {
    const app = await serve((_request, response) => response.writeHead(status).end('{}'));
    const { code, stderr } = await plan(`${app.replace('//', '//ops:hunter2@')}?key=hunter2`);
    expect(code).toBe(3);
    expect(stderr).toContain(reason);
    expect(stderr).not.toContain('hunter2');
  });

  test('takes a header from the environment, and follows no redirect with it', async () => {
    const heard = [];
    const app = await serve(({ headers }, response) => {
      heard.push(headers['x-key']);
      response.writeHead(302, { location: '/login' }).end();
    });
    expect((await plan(app, { TXBOUND_APP_HEADER: 'X-Key: a:b' })).stderr).toContain('status 302');
    expect(heard).toEqual(['a:b']);
  });
});

const SERVER = 'mysql://root:hunter2@127.0.0.1:1';

test.for([
  [['doctor'], 'set DATABASE_URL'],
  [['doctor', 'postgres://u:hunter2@db.invalid/x'], 'not a MySQL URL'],
  [['doctor', SERVER, '--app', 'ops:hunter2@app.invalid'], '--app takes a URL'],
  [['doctor', SERVER, '--app', 'http://127.0.0.1:1', '--header', 'hunter2'], '--header takes a name and a value'],
  [['doctor', '--haeder=X-Key: hunter2'], "unknown option '--haeder'"],
  [['doctor', '--threshold', 'idel=5'], 'one of: idle'],
  [['doctor', '--from', 'missing.json'], 'no such file'],
  [[SERVER], 'unknown command'],
  [['kill', SERVER, 12], 'a whole number'],
  [['capture', SERVER], 'The file comes first'],
  [['plan', '--rate', 10], '--rate and --hold-ms'],
])('bad usage is explained, and repeats no secret: %j', async ([args, reason]) => {
  const { code, stderr } = await txbound(args);
  expect(code).toBe(3);
  expect(stderr).toContain(reason);
  expect(stderr).not.toContain('hunter2');
});
