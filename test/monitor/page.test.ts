import { once } from 'node:events';
import { createServer } from 'node:http';
import { monitor, withRequest, withTransaction } from 'txbound';
import { expect, onTestFinished, test } from 'vitest';
import { useBrowser } from '../support/browser.js';
import { eventually, never, useDatabase } from '../support/database.js';

const t = useDatabase();
const browser = useBrowser();

async function serve(db) {
  const server = createServer(monitor(db)).listen(0, '127.0.0.1');
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  await once(server, 'listening');
  return { url: `http://127.0.0.1:${server.address().port}/admin/pool`, stop };
}

const hang = (db, route, sql = 'SELECT 1') =>
  withRequest({ route }, () => withTransaction(() => db.query(sql).then(never))).catch(() => {});

test('serves the snapshot as JSON while the pool is exhausted, and only reads', async () => {
  const db = t.open({ poolSize: 1 });
  const { url } = await serve(db);
  for (let count = 0; count < 2; count++) hang(db, 'POST /orders');
  await eventually(async () => (await fetch(url)).json()).toMatchObject({
    pool: { held: 1, waiting: 1 },
    holders: [{ route: 'POST /orders' }],
  });
  expect((await fetch(url, { method: 'POST' })).status).toBe(405);
});

test('the page follows the pool by itself, and says when the service stops answering', async () => {
  const db = t.open({ poolSize: 2, fairShare: false });
  const { url, stop } = await serve(db);
  const page = await browser.open(url);
  const rows = (title) => page.getByRole('table', { name: title }).locator('tr:has(td)').allInnerTexts();
  await page.getByText('0 of 2 held').waitFor();

  await withRequest({ route: 'GET /health' }, () => db.query('DO 0'));
  hang(db, 'POST /old');
  await page.getByText('1 of 2 held').waitFor();
  hang(db, 'POST /young');
  await page.getByText('2 of 2 held').waitFor();

  expect(await rows('Holders')).toEqual([expect.stringContaining('POST /old'), expect.stringContaining('POST /young')]);
  expect((await rows('Routes'))[0]).toContain('POST /old');
  const { bars, chart } = await page.evaluate(() => ({
    bars: [...document.querySelectorAll('[aria-label^=Holders] rect')].map((bar) => bar.getBBox().width),
    chart: document.querySelector('.chart polygon').getAttribute('points'),
  }));
  expect(bars[0]).toBeGreaterThan(bars[1]);
  expect(chart).toMatch(/,100\.0 .*,0\.0 /);
  expect(page.problems).toEqual([]);

  stop();
  await page.getByRole('alert').waitFor();
});

test('markup and terminal escapes in a route or statement stay text', async () => {
  const markup = '"><img src=x onerror=alert(1)></table>';
  const db = t.open({ service: '</title><b>' });
  hang(db, `${markup}\x1b[2J`, `SELECT 1 AS \`${markup}\``);
  await eventually(() => db.snapshot().pool.held).toBe(1);
  const page = await browser.open((await serve(db)).url);
  const text = await page.getByRole('table', { name: 'Holders' }).innerText();
  expect(text).toContain(`on ${markup}\\u001b[2J`);
  expect(text).toContain(`SELECT ? AS \`${markup}\``);
  expect(await page.locator('img, b').count()).toBe(0);
});
