import { withRequest, withTransaction } from 'txbound';
import { describe, expect, test } from 'vitest';
import { failure, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const repeat = (count, run) => Promise.all(Array.from({ length: count }, (_, index) => run(index)));

describe('the first transaction that hangs names its line', () => {
  /** Two functions open transactions with the same callback. */
  function service() {
    const db = t.open({ slowMs: Infinity });
    const work = (hangs) => () => db.query('DO 0').then(hangs && never);
    const options = (hangs) => (hangs ? { maxAgeMs: 1000 } : undefined);
    const browse = (hangs) => withTransaction(work(hangs), options(hangs));
    const checkout = (hangs) => withTransaction(work(hangs), options(hangs));
    return { db, browse, checkout };
  }
  const onRoute = (route, fn) => withRequest({ route }, fn);

  test('after a thousand quick ones from that line', async () => {
    const { db } = service();
    const place = (then) => withTransaction(() => db.query('DO 0').then(then), { maxAgeMs: then ? 1000 : 30_000 });
    await repeat(1000, () => place());
    expect((await failure(place(never))).message).toMatch(/at place \(.*call-sites\.test\.ts:\d+/);
  });

  test('when another route keeps the same callback busy', async () => {
    const { db, browse, checkout } = service();
    await db.query('DO 0');
    const quick = onRoute('GET /', () => repeat(150, () => browse(false)));
    const [error] = await Promise.all([failure(onRoute('POST /', () => checkout(true))), quick]);
    expect(error.message).toContain('at checkout (');
  });

  test.each(['browse', 'checkout'])('when two busy lines share a callback and a route: %s', async (name) => {
    const lines = service();
    await lines.db.query('DO 0');
    const quick = repeat(300, (index) => lines[index % 2 ? 'browse' : 'checkout'](false));
    const [error] = await Promise.all([failure(lines[name](true)), quick]);
    expect(error.message).toMatch(new RegExp(`at (Object\\.)?${name} \\(`));
  });
});
