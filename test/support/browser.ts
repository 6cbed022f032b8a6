import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { GIVE_UP_MS } from './wait';

// The headless shell renders pages as Chromium does, without the cost of a browser's own interface.
const NAMES = ['chromium-headless-shell', 'chromium', 'chromium-browser', 'google-chrome'];
const AXE = readFileSync(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8');

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };

export const chromiumPath =
  process.env.BERTHAGE_TEST_CHROMIUM ??
  NAMES.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name))).find(existsSync);
if (process.env.BERTHAGE_TEST_NEEDS_TOOLS && !chromiumPath)
  throw new Error('The tests of Studio need Chromium on PATH.');

export function launchBrowser() {
  // No name resolves, so the browser can reach nothing but addresses that a test gives it.
  const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
  return chromium.launch({ executablePath: chromiumPath, args });
}

/**
 * A tab with cookies of its own. `faults` gathers uncaught errors, breaches of the page's policy, and requests to any origin but its own
 * and `otherOrigin`.
 */
export async function openTab(browser, baseURL, { otherOrigin, ...options } = {}) {
  // With no GPU, a badge that pulses would keep a core busy.
  const context = await browser.newContext({ baseURL, viewport: DESKTOP, reducedMotion: 'reduce', ...options });
  context.setDefaultTimeout(GIVE_UP_MS / 3);
  const page = await context.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on(
    'console',
    (message) =>
      message.type() === 'error' && !/^Failed to load resource/.test(message.text()) && faults.push(message.text()),
  );
  page.on('request', (request) => {
    const isExpected = [baseURL, otherOrigin].some((origin) => request.url().startsWith(`${origin}/`));
    if (!isExpected) faults.push(`requested ${request.url()}`);
  });
  return { page, faults };
}

export async function settled(page) {
  await page.locator('main:has(h1):not(:has(.loading))').waitFor();
}

export async function accessibilityFaults(page) {
  if (await page.evaluate('typeof axe === "undefined"')) await page.evaluate(AXE);
  const { violations } = await page.evaluate('axe.run({ resultTypes: ["violations"], preload: false })');
  return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 200)}`));
}
