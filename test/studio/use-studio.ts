import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchBrowser, openTab } from '../support/browser';

/** Gives a function that opens a tab for one test, signed in as the holder of `client` if there is one. */
export function useStudio(site) {
  let browser;
  beforeAll(async () => (browser = await launchBrowser()));
  afterAll(() => browser?.close());
  return async (client, options) => {
    const { page, faults } = await openTab(browser, site.url, options);
    onTestFinished(async () => {
      await page.context().close();
      expect(faults).toEqual([]);
    });
    if (client) {
      await page.goto((await client.call('createSignInLink', {})).url);
      await page.getByRole('button', { name: 'Sign out', includeHidden: true }).waitFor({ state: 'attached' });
    }
    return page;
  };
}

export const button = (within, name) => within.getByRole('button', { name, exact: true });
export const link = (within, name) => within.getByRole('link', { name, exact: typeof name === 'string' });
export const row = (within, text) => within.getByRole('row').filter({ hasText: text });
export const shows = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();

/** Opens a dialog, fills in its fields by their labels, and sends it. */
export async function ask(within, name, fields = {}, submit = name) {
  await button(within, name).click();
  const dialog = ('page' in within ? within.page() : within).getByRole('dialog');
  for (const [label, value] of Object.entries(fields)) {
    const field = dialog.getByLabel(label, { exact: typeof value === 'string' });
    if (value === true) await field.check();
    else if (value.option !== undefined)
      await dialog.getByRole('combobox', { name: label, exact: true }).selectOption(value.option);
    else await field.fill(value);
  }
  await button(dialog, submit).click();
  return dialog;
}
