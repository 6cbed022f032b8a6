import { describe, expect, test } from 'vitest';
import { accessibilityFaults, chromiumPath } from '../support/browser';
import { deployedAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';
import { ask, button, link, row, shows, useStudio } from './use-studio';

describe.skipIf(!chromiumPath)('Studio', () => {
  const site = useSharedInstallation();
  const open = useStudio(site);

  test('sends a signal, follows a child, starts a run later, and keeps schedules', async () => {
    const { agent } = await deployedAgent(site);
    const runId = await agent.submit([
      { child: [{ fanOut: 21 }] },
      { waitFor: 'approval', options: { timeout: '3d' } },
    ]);
    const page = await open(site.client);
    const home = `/projects/${agent.project}`;
    await until(async () => (await agent.get(runId)).waitingFor === 'signal');
    await page.goto(home);
    await link(page, '1 waiting').waitFor();
    await link(page, '1 run waits for a signal').click();
    await row(page, 'waiting for a signal').getByRole('link').click();
    await shows(page, 'left to wait');

    const children = page.getByRole('region', { name: 'Children' });
    await button(children, 'Show 21 children').click();
    await button(children, 'Next').click();
    await until(async () => (await children.getByRole('link').count()) === 2);
    expect(await accessibilityFaults(page)).toEqual([]);
    await link(children, /^script/)
      .first()
      .click();
    await shows(children, '21 in all');
    await page.getByTitle(runId).click();

    await ask(page.getByRole('region', { name: 'Needs a signal' }), 'Send signal', { Value: '{"granted": true}' });
    expect((await agent.ended(runId)).output.at(-1)).toEqual({ granted: true });

    await page.goto(`${home}/runs`);
    const day = new Date(Date.now() + 72 * 3_600_000).toISOString().slice(0, 10);
    const later = { Environment: { option: 'production' }, Workflow: 'echo', Tags: 'a, b', 'Concurrency key': 'k' };
    await ask(page, 'Start a run', { ...later, 'Start at': `${day}T09:00` });
    await shows(page, 'a set time');
    expect(await agent.get(page.url().split('/').at(-1))).toMatchObject({
      tags: ['a', 'b'],
      concurrencyKey: 'k',
      wakeAt: new Date(`${day}T09:00`).toISOString(),
    });

    await page.goto(`${home}/schedules`);
    await ask(page, 'Add schedule', { Name: 'yearly', Workflow: 'echo', 'Cron line': '0 9 1 6 *' });
    await ask(row(page, 'yearly'), 'Pause');
    await shows(row(page, 'yearly'), 'paused');
    expect(await accessibilityFaults(page)).toEqual([]);
    await ask(row(page, 'yearly'), 'Delete');
    await shows(page, 'production has no schedules.');

    await page.goto(`${home}/memory`);
    await shows(page, 'Saved by waiting');

    const artifactId = await agent.upload({ 'berthage.yaml': 'command: sleep 600' });
    const { id } = await agent.call('deploy', { body: { artifactId } });
    await until(async () => (await agent.workers('starting')).length);
    for (const path of [home, `${home}/deployments/${id}`]) {
      await page.goto(path);
      await shows(page, 'to become ready');
    }
  });
});
