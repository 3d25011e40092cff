import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import { withRequest, withTransaction } from 'txbound';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';

const t = useDatabase();

const strictFormat = function (sql, values) {
  return sql.replace(/:(\w+)/g, (_, key) =>
    key in values ? this.escape(values[key]) : expect.fail(`no value for :${key}`),
  );
};
const tunnel = () => {
  const socket = connect(Number(new URL(t.schema.url).port), new URL(t.schema.url).hostname);
  return Duplex.from({ readable: socket, writable: socket });
};

test.each([
  ['namedPlaceholders', { namedPlaceholders: true }],
  ['typeCast off', { typeCast: false }],
  ['disableEval', { disableEval: true, nestTables: true }],
  ['compress', { compress: true }],
  ['latin1', { charset: 'latin1' }],
  ['a strict queryFormat', { queryFormat: strictFormat }],
  ['a stream that is no net.Socket, as from ssh2', { stream: tunnel }],
])('transactions and resets work with %s', async (_, connection) => {
  const db = t.open({ connection, poolSize: 1, slowMs: Infinity, sessionVariables: { lock_wait_timeout: 50 } });
  for (const id of [1, 2]) {
    await withRequest({ route: 'POST /orders/:id' }, () =>
      withTransaction(() => db.query(`INSERT INTO items (id) VALUES (${id})`)),
    );
    await db.withConnection(() => db.query('SET @a = 1'));
  }
  expect(await t.ids()).toEqual([1, 2]);
  expect(t.events).toEqual([]);
});

test('after a failed probe, a reset keeps the character set', async () => {
  const proxy = await t.proxy();
  proxy.inject(/CONNECTION_ID/, { errno: 1193 });
  const db = t.open({ url: proxy.url, poolSize: 1, connection: { charset: 'utf8mb4_bin' } });
  const read = async () => (await db.query("SELECT @@collation_connection AS c, 'a' = 'A' AS same"))[0][0];
  const before = await read();
  await db.withConnection(() => db.query('SET @a = 1'));
  expect(await read()).toEqual(before);
});

test('text after SET NAMES is encoded for the new character set', async () => {
  const db = t.open();
  const lengths = await db.withConnection(async () => {
    await db.query("SET session_track_system_variables = ''");
    await db.query('SET NAMES latin1');
    const read = async () => (await db.query('SELECT CHAR_LENGTH(?) AS n', ['é']))[0][0].n;
    return [await read(), await read()];
  });
  expect(lengths).toEqual([1, 1]);
});

test("options and session variables may be text, and 'false' is false", async () => {
  const db = t.open({
    url: `${t.schema.url}${t.schema.url.includes('?') ? '&' : '?'}dateStrings=False`,
    connection: {
      rowsAsArray: ' false',
      nestTables: 'false',
      multipleStatements: '0',
      maxPreparedStatements: '50',
      debug: '',
    },
    sessionVariables: { foreign_key_checks: 'false' },
  });
  const [rows] = await db.execute('SELECT NOW() AS now, @@foreign_key_checks AS checks');
  expect(rows).toEqual([{ now: expect.any(Date), checks: 0 }]);
});

test.each([
  ['connectTimeout', '5s'],
  ['rowsAsArray', 'maybe'],
  ['multipleStatements', 'TRUE'],
])('%s: %s is refused by name', (key, text) => {
  const refusal = { code: 'INVALID_CONFIG', message: expect.stringContaining(key) };
  expect(() => t.open({ connection: { [key]: text } })).toThrow(expect.objectContaining(refusal));
});
