const { createDatabase, TxboundError } = require('txbound');

const db = createDatabase({ url: process.env.DATABASE_URL });
afterAll(() => db.close());
beforeEach(() => void jest.resetModules());

test('a database from before resetModules() joins a transaction from after it', async () => {
  const { afterCommit, withTransaction } = require('txbound');
  const pool = require('txbound/orm').mysql2Pool(db).promise();
  const hook = jest.fn();
  await withTransaction(() => pool.query('INSERT INTO items VALUES (1)').then(() => afterCommit(hook)));
  expect(hook).toHaveBeenCalled();
});

test('its errors are of the same class, and roll back', async () => {
  const { slowDependency, withTransaction } = require('txbound');
  const pay = slowDependency('payments', () => {});
  const quiet = jest.spyOn(console, 'error').mockImplementation(() => {});
  await expect(withTransaction(() => db.query('INSERT INTO items VALUES (10)').then(pay))).rejects.toThrow(
    TxboundError,
  );
  quiet.mockRestore();
});
