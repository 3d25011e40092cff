import { slowDependency, withTransaction } from 'txbound';
import { expect, test } from 'vitest';
import { insert } from '../faults/support.js';
import { failure, useDatabase } from '../support/database.js';

const t = useDatabase();

test("onEvent's own statement does not join the transaction that it reports", async () => {
  const db = t.open({ onEvent: (event) => event.type === 'slow-dependency' && insert(db, 500) });
  const notify = slowDependency('notify', () => {}, { mode: 'warn' });
  await withTransaction(async () => {
    await insert(db, 1);
    notify();
  });
  expect(await t.ids()).toContain(1);
});

test('an onEvent that calls a guarded client is called once', async () => {
  let calls = 0;
  const alerts = slowDependency('alerts', () => {});
  const payments = slowDependency('payments', () => {});
  const db = t.open({
    slowMs: Infinity,
    onEvent: () => {
      if (++calls < 200) alerts();
    },
  });
  await failure(
    withTransaction(async () => {
      await insert(db, 1);
      payments();
    }),
  );
  expect(calls).toBe(1);
});
