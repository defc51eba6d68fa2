import { join } from 'node:path';
import axe from 'axe-core';
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { ADMIN } from '../../server/support.ts';
import { findProgram } from '../servers/launch.mjs';

export const WIDE = { width: 1360, height: 860 };
export const NARROW = { width: 375, height: 800 };

const PATIENCE_MS = 20_000;

/**
 * A browser for the tests of one file. `open` gives a page with storage of its own, and fails the test if the page
 * throws, breaks the content security policy, or tries to reach anything but the service.
 */
export function sharedBrowser(service: { url: string }) {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = findProgram('chromium', { install: 'apt-get install chromium' });
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  return async function open(
    place: string,
    { token = ADMIN, ...options }: BrowserContextOptions & { token?: string | null } = {},
  ) {
    const context = await browser.newContext({ viewport: WIDE, locale: 'en-US', ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(String(error)));
    page.on('dialog', (dialog) => faults.push(`A script opened a dialog: ${dialog.message()}`));
    page.on('request', (request) => request.url().startsWith(service.url) || faults.push(`Asked for ${request.url()}`));
    page.on('console', (message) => {
      if (message.type() === 'error' && !message.text().startsWith('Failed to load resource'))
        faults.push(message.text());
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    if (token !== null)
      await context.addInitScript((secret) => sessionStorage.setItem('deltamark.token', secret), token);
    await page.goto(`${service.url}${place}`);
    return page;
  };
}

/** The address of a view, after the service's own. */
export function view(page: string, params: Record<string, string | undefined> = {}) {
  return `#/${page}?${new URLSearchParams(Object.entries(params).filter(([, value]) => value !== undefined))}`;
}

export function visit(page: Page, place: string) {
  return page.goto(new URL(place, page.url()).href);
}

/** Asserts on the visible texts of all that the locator finds, and waits for them to be right. */
export function expectTexts(locator: Locator) {
  const texts = async () => (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim());
  return expect.poll(texts, { timeout: PATIENCE_MS, interval: 30 });
}

export function expectText(locator: Locator) {
  const text = async () => (await locator.allInnerTexts()).join(' ').replace(/\s+/g, ' ').trim();
  return expect.poll(text, { timeout: PATIENCE_MS, interval: 30 });
}

/** Presses a button, and then the one of the same name in the question that it asks. */
export async function confirm(page: Page, name: string, within: Locator = page.getByRole('main')) {
  await within.getByRole('button', { name }).click();
  await page.getByRole('dialog').getByRole('button', { name }).click();
}

export function csvFile(name: string, text: string) {
  return { name, mimeType: 'text/csv', buffer: Buffer.from(text) };
}

/** In light and in dark, if `DELTAMARK_SCREENSHOTS` names a folder for them. */
export async function saveScreenshots(page: Page, name: string) {
  const dir = process.env.DELTAMARK_SCREENSHOTS;
  if (!dir) return;
  for (const colorScheme of ['dark', 'light'] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(dir, `${name}-${colorScheme}.png`), animations: 'disabled' });
  }
}

/** What axe finds wrong with the page, however minor. */
export async function accessibilityFaults(page: Page, rules?: string[]) {
  if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(axe.source);
  const options = { resultTypes: ['violations'], preload: false, ...(rules && { runOnly: rules }) };
  const { violations }: axe.AxeResults = await page.evaluate((given) => window.axe.run(given), options);
  return violations.flatMap(({ id, impact, nodes }) =>
    nodes.map((node) => `${impact} ${id}: ${node.html} ${node.failureSummary}`),
  );
}
