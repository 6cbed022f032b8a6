// The pages and dialogs are found by walking, so a new one is tested here without being named. The pages' own check with axe, in both
// themes, is in pages.full.test.ts.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { accessibilityFaults, chromiumPath, DESKTOP, PHONE, settled } from '../support/browser';
import { useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';
import { useFurnished } from './furnished';
import { keyboardFaults, overflowFaults } from './usability';
import { button, useStudio } from './use-studio';
import { shapeOf, walkPages } from './walk';

const SCREENSHOTS = process.env.BERTHAGE_TEST_SCREENSHOTS;

describe.runIf(chromiumPath)('with the keyboard alone', () => {
  const site = useSharedInstallation();
  const furnished = useFurnished(site);
  const open = useStudio(site);

  let pictures = 0;
  async function inspect(page, name, ...checks) {
    if (SCREENSHOTS) {
      const file = `${String(pictures++).padStart(3, '0')} ${name}`.replace(/\W+/g, '-').slice(0, 60);
      await page.screenshot({ path: join(SCREENSHOTS, `${file}.png`), fullPage: !(await page.isVisible('dialog')) });
    }
    for (const faultsOf of [overflowFaults, ...checks]) expect.soft(await faultsOf(page), name).toEqual([]);
  }
  const nameOf = (path) => shapeOf(path).replace(furnished.home, 'project').replace(furnished.org, '');

  test('on a dark desktop, every page can be worked, and every chart read and zoomed', async () => {
    await until(async () => (await furnished.agent.call('getHistory')).total.completed > 0);
    const page = await open(furnished.owner.client, { viewport: DESKTOP, colorScheme: 'dark' });
    const charts = [];
    await walkPages(page, furnished, async (path) => {
      await inspect(page, nameOf(path), keyboardFaults);
      for (const chart of await page.getByRole('slider').all()) {
        charts.push(path);
        await chart.focus();
        await chart.locator('.read-out').waitFor();
        await page.keyboard.press('+');
        await page.locator('[aria-label="Zoom out"][aria-disabled=false]').waitFor();
        await page.keyboard.press('Escape');
        await page.locator('[aria-label="Zoom out"][aria-disabled=false]').waitFor({ state: 'detached' });
      }
    });
    const { home, incidentId } = furnished;
    expect(new Set(charts)).toEqual(new Set([home, `${home}/incidents/${incidentId}`, `${home}/memory`]));
  });

  test('on a dark phone, every page fits, and every dialog can be worked and gives the focus back', async () => {
    const page = await open(furnished.owner.client, { viewport: PHONE, colorScheme: 'dark' });
    const tried = new Set();
    await walkPages(page, furnished, async (path) => {
      await inspect(page, nameOf(path));
      const openers = page.locator('main [aria-haspopup=dialog]:enabled:visible');
      const labels = await openers.evaluateAll((all) =>
        all.map((one) => (one.matches('.step .quiet') ? 'A step' : one.textContent)),
      );
      for (const [at, label] of labels.entries()) {
        const name = `${label} on ${nameOf(path)}`;
        if (tried.has(name)) continue;
        tried.add(name);
        await openers.nth(at).press('Enter');
        await page.locator('dialog[open]:not(:has(.loading))').waitFor();
        await inspect(page, name, accessibilityFaults, keyboardFaults);
        await page.keyboard.press('Escape');
        await page.locator('dialog').waitFor({ state: 'detached' });
        expect.soft(await openers.nth(at).evaluate((one) => one.matches(':focus')), name).toBe(true);
      }
    });
    expect(tried.size).toBeGreaterThan(40);

    await button(page, 'Menu').press('Enter');
    await page.getByRole('main').waitFor({ state: 'hidden' });
    await page.keyboard.press('Tab');
    await page.keyboard.press('Escape');
    await until(() => button(page, 'Menu').evaluate((one) => one.matches(':focus[aria-expanded=false]')));

    for (const path of furnished.entrances.toReversed()) {
      // Only approving a device needs someone who is signed in.
      if (!path.startsWith('/device')) await page.context().clearCookies();
      await page.goto(path);
      await settled(page);
      await inspect(page, nameOf(path), accessibilityFaults, keyboardFaults);
    }
  });
});
