// mysql2 itself needs the real nextTick.
jest.useFakeTimers({ doNotFake: ['nextTick'] });
const { createDatabase, withTransaction } = require('txbound');

const db = createDatabase({ url: process.env.DATABASE_URL, onEvent() {} });
afterAll(() => db.close());

test('moving the clock does not age a transaction', () =>
  withTransaction(async () => {
    await db.query('INSERT INTO items VALUES (2)');
    jest.advanceTimersByTime(3_600_000);
    expect(await db.stream('SELECT 1 AS n').toArray()).toEqual([{ n: 1 }]);
  }));

test('the age limit keeps real time, and names the line', async () => {
  const hangs = () => db.query('INSERT INTO items VALUES (20)').then(() => new Promise(() => {}));
  await expect(withTransaction(hangs, { maxAgeMs: 300 })).rejects.toThrow(/fake-timers\.spec\.cjs:\d+.* age limit/);
});
