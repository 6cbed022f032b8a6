import { describe, expect, test } from 'vitest';
import { accessibilityFaults, chromiumPath } from '../support/browser';
import { runsMatching, submitMany } from '../support/bulk';
import { deployedAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';
import { ask, button, link, shows, useStudio } from './use-studio';

describe.skipIf(!chromiumPath)('Studio', () => {
  const site = useSharedInstallation();
  const open = useStudio(site);

  test('finds runs by a tag, keeps the page in the address, and acts on all that match', async () => {
    const { agent } = await deployedAgent(site);
    const tag = 'a%20b & <c>';
    const moves = [
      { name: 'say', does: 'print', amount: '<b>hello</b>' },
      { name: 'fail', does: 'throw', amount: 'no' },
    ];
    const failed = await agent.run(moves, { tags: [tag] });
    const startAt = new Date(Date.now() + 86_400_000).toISOString();
    await submitMany(agent, 51, { tags: [tag], startAt });
    const [spared] = await submitMany(agent, 1, { startAt });

    const page = await open(site.client);
    const rowsAre = (count) => until(async () => (await page.locator('tbody tr').count()) === count);
    await page.goto(`/projects/${agent.project}/runs/${failed.id}`);
    await shows(page.getByRole('region', { name: 'Logs' }), 'step 0 <b>hello</b>');
    await link(page, tag).click();
    await button(page, 'Next').click();
    await rowsAre(2);
    const secondPage = page.url();
    await page.getByLabel('Status').selectOption('failed');
    await rowsAre(1);
    await page.goBack();
    await rowsAre(2);
    await page.goto(secondPage);
    await rowsAre(2);
    expect(await page.getByLabel('Tag', { exact: true }).inputValue()).toBe(tag);

    const retrying = await ask(page, 'Retry matching', {}, 'Retry runs');
    await shows(retrying, /^1 run retried\./);
    await button(retrying, 'Close').click();
    const { retriedBy } = await agent.get(failed.id);
    await agent.ended(retriedBy);
    await button(page, 'Cancel matching').click();
    await shows(page, '51 runs will be cancelled.');
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(page, 'Cancel runs').click();
    await shows(page, /^51 runs cancelled\./);
    await button(page, 'Close').click();
    expect(await runsMatching(agent, { status: 'waiting' })).toMatchObject([{ id: spared }]);

    await page.getByTitle(failed.id).click();
    await shows(page, 'Retried by');
    await page.getByTitle(retriedBy).click();
    await shows(page, 'Retry of');
    await page.getByTitle(failed.id).waitFor();
  });
});
