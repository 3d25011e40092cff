import { execSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll } from 'vitest';
import which from 'which';

/** Gives a test file a headless browser: the machine's `chromium`, else the one that Playwright downloads. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    const executablePath = which.sync('chromium', { nothrow: true }) ?? undefined;
    if (!executablePath) execSync('npx playwright-core install chromium-headless-shell', { stdio: 'inherit' });
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());
  return {
    /** The page at `url`. Its `problems` are its console errors and uncaught exceptions. */
    async open(url) {
      const page = Object.assign(await browser.newPage(), { problems: [] });
      page.on('console', (message) => message.type() === 'error' && page.problems.push(message.text()));
      page.on('pageerror', (error) => page.problems.push(error.message));
      await page.goto(url);
      return page;
    },
  };
}
