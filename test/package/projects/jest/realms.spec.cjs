// Jest runs each file in a realm of its own, so what Node makes is no instance of this file's Error, Date or Promise.
const { once } = require('node:events');
const { createServer } = require('node:http');
const { createDatabase, slowDependency, withTransaction } = require('txbound');

const events = [];
const db = createDatabase({ url: process.env.DATABASE_URL, onEvent: (event) => events.push(event) });
afterAll(() => db.close());

async function listening(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { address: `127.0.0.1:${server.address().port}`, close: () => once(server.close(), 'close') };
}

test('a refused connection is named', async () => {
  const { address, close } = await listening();
  await close();
  const absent = createDatabase({ url: `mysql://app@${address}/shop`, acquireTimeoutMs: 300, onEvent() {} });
  await expect(absent.query('DO 0')).rejects.toThrow(/ECONNREFUSED/);
  await absent.close();
});

test('an HTTP call is reported once, and shown as what the transaction awaits', async () => {
  const { address, close } = await listening((_, response) =>
    response.setHeader('connection', 'close').end(db.snapshot().holders[0].awaiting),
  );
  const pay = slowDependency('payments', fetch, { mode: 'warn' });
  await withTransaction(async () => {
    await db.query('INSERT INTO items VALUES (3)');
    expect(await (await pay(`http://${address}`)).text()).toMatch(/payments/);
  });
  await close();
  expect(events.filter(({ type }) => type === 'outbound-http')).toHaveLength(1);
});
