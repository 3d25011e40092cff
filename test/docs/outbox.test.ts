import { slowDependency, withTransaction } from 'txbound';
import { beforeAll, expect, test, vi } from 'vitest';
import { Outbox, OUTBOX_TABLE } from '../../examples/dist/outbox/outbox.js';
import { eventually, failure, useDatabase } from '../support/database.js';

const t = useDatabase();
beforeAll(() => t.rows(OUTBOX_TABLE));

test('workers deliver each committed message once, and no rolled-back one', async () => {
  const delivered = [];
  const outbox = new Outbox(
    t.open(),
    slowDependency('payments', async (message) => delivered.push(message)),
  );
  await failure(withTransaction(() => outbox.add('undone').then(() => Promise.reject(new Error('no')))));
  const messages = Array.from({ length: 30 }, (_, order) => ({ order }));
  await withTransaction(() => Promise.all(messages.map((message) => outbox.add(message))));

  const work = async () => void ((await outbox.deliverNext()) && (await work()));
  await Promise.all([work(), work(), work()]);
  expect(delivered.sort((a, b) => a.order - b.order)).toEqual(messages);
  expect(await t.rows('SELECT * FROM outbox')).toEqual([]);
});

test('a failed delivery is repeated with the same id once its lease has run out', async () => {
  const deliver = vi.fn().mockRejectedValueOnce(new Error('down'));
  const outbox = new Outbox(t.open(), deliver, 1);
  await withTransaction(() => outbox.add('charge'));
  expect((await failure(outbox.deliverNext())).message).toBe('down');
  await eventually(() => outbox.deliverNext()).toBe(true);
  expect(deliver.mock.calls[1]).toEqual(deliver.mock.calls[0]);
});
