import { inspect } from 'node:util';
import { createDatabase, withRequest, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { failure, useDatabase } from '../support/database.js';

const t = useDatabase();
const url = 'mysql://app:s3cret@127.0.0.1/shop';
const withPart = (part) => Object.assign(new URL(t.schema.url), part).href;

describe('bad options', () => {
  test.each([
    [{ url, poolsize: 5 }, 'unknown option "poolsize" (known: url, connection, '],
    [{ url, poolSize: 0 }, '"poolSize"'],
    [{ url, poolSize: '' }, '"poolSize"'],
    [{ url, maxAgeMs: 'soon' }, '"maxAgeMs"'],
    [{ url, maxAgeMs: 2 ** 31 }, '"maxAgeMs"'],
    [{ url, minIdle: 11 }, 'exceeds poolSize'],
    [{ url, mode: 'fast' }, '"mode"'],
    [{ url: undefined }, 'environment variable'],
    [{ url: 'postgres://app:s3cret@127.0.0.1/shop' }, 'not a MySQL URL'],
    [{ url: 'app:s3cret@127.0.0.1' }, 'not a MySQL URL'],
    [{ url: 'mysql://app:s3cret#1@127.0.0.1/shop' }, 'percent-encoded'],
    [{ url: 'mysql://app:p@ss?s3cret@127.0.0.1/shop' }, 'percent-encoded'],
    [{ url: 'mysql://app:s3cret%@127.0.0.1/shop' }, 'percent'],
    [{ url: `${url}?connectionLimit=5` }, 'replaced by the option "poolSize"'],
    [{ url, connection: { pasword: 's3cret' } }, '"pasword"'],
    [{ url, connection: { password: 1234 } }, '"password"'],
    [{ url, connection: { timezone: 'Europe/Paris' } }, 'an offset'],
    [{ url, connection: { multipleStatements: true } }, 'could hide a COMMIT'],
    [{ url, sessionVariables: { autocommit: 0 } }, 'managed by txbound'],
    [{ url, sessionVariables: { 'a = 1, b': 0 } }, 'not the name of a system variable'],
  ])('%j names its cause and no password', (options, cause) => {
    const error = (() => {
      try {
        createDatabase(options);
      } catch (error) {
        return error;
      }
    })();
    expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringContaining(cause) });
    expect(inspect(error)).not.toContain('s3cret');
  });

  test('the options of withTransaction and withRequest are checked too', async () => {
    expect((await failure(withTransaction(() => {}, { timeout: 5 }))).message).toContain('"timeout"');
    expect((await failure(withTransaction(() => {}, { isolation: 'high' }))).message).toContain('"isolation"');
    expect((await failure(withTransaction('SELECT 1'))).code).toBe('INVALID_CONFIG');
    expect(() => withRequest({ path: '/' }, () => {})).toThrow('"path"');
  });

  test('values work as the environment spells them', async () => {
    const db = t.open({
      url: ` ${t.schema.url}\n`,
      poolSize: ' 3 ',
      maxAgeMs: 'Infinity',
      fairShare: 'FALSE',
      sessionVariables: { innodb_lock_wait_timeout: '7' },
    });
    const read = () => db.query('SELECT @@innodb_lock_wait_timeout AS seconds');
    expect((await withTransaction(read, { isolation: 'READ_COMMITTED' }))[0]).toEqual([{ seconds: 7 }]);
    expect([db.snapshot().pool.size, db.maxAgeMs]).toEqual([3, Infinity]);
  });
});

describe('a connection that cannot be opened fails without waiting for the deadline', () => {
  test.each([
    ['a wrong password', () => ({ url: withPart({ password: 's3cret' }) }), /Access denied/],
    ['an unknown schema', () => ({ url: withPart({ pathname: 'missing' }) }), /missing/],
    ['a bad session variable', () => ({ sessionVariables: { no_such_thing: 1 } }), /no_such_thing/],
    ['a failing credentials function', () => ({ connection: () => Promise.reject(new Error('vault')) }), /vault/],
  ])('%s', async (_, options, cause) => {
    const db = t.open({ acquireTimeoutMs: 600_000, ...options() });
    const error = await failure(withTransaction(() => db.query('SELECT 1')));
    expect(error.message).toMatch(cause);
    expect(inspect([error, t.events], { depth: 9 })).not.toContain('s3cret');
  });

  test('an unreachable server', async () => {
    const proxy = await t.proxy();
    await proxy.stop();
    const db = t.open({ url: proxy.url, connection: { password: 's3cret' }, acquireTimeoutMs: 600_000 });
    const error = await failure(db.query('SELECT 1'));
    expect(error.message).toMatch(/No connection to MySQL at 127\.0\.0\.1:\d+ could be opened: .*ECONNREFUSED/);
    expect(inspect([error, t.events], { depth: 9 })).not.toContain('s3cret');
  });
});
