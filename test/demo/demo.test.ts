import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('the demo shows the outage, explains it, prevents it and contains it', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['examples/dist/incident/demo.js']);
  const [, outage, explained, prevented, contained] = stdout.split(/^\d\. (?=[A-Z])/m);

  expect(outage).toContain('20 sleeping transactions, 0 running statements');
  expect(outage).toMatch(/GET \/orders: +0 of 50 served/);

  expect(explained).toMatch(/'orders' +│ 'POST \/checkout' +│ '[\w-]+' +│ '[0-9a-f]{32}'/);
  expect(explained).toMatch(/txbound doctor[^]*placeOrder/);
  expect(explained).toMatch(/now sees: +0 sleeping transactions/);

  expect(prevented).toMatch(/500 .*SLOW_DEPENDENCY/);
  expect(prevented.match(/50 of 50 served/g)).toHaveLength(2);

  expect(contained).toMatch(/they hold: +[3-7] of 10 connections\s+held back: +10 routes/);
  expect(contained).toMatch(/is held back, because .* stalled while waiting on HTTP 127\.0\.0\.1.*placeOrder/);
  expect(contained).toMatch(/GET \/orders: +(99|100) of 100 served/);
  expect(contained).toMatch(/http:\S+\/trace\/[0-9a-f]{32}/);
}, 180_000);
