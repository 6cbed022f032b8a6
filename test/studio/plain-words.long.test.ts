// What single pages say: that it is so, that it has a name, and that it can be found and read.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { chromiumPath, PHONE } from '../support/browser';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';
import { receiver } from '../support/webhook-receiver';
import { useFurnished } from './furnished';
import { button, link, row, shows, useStudio } from './use-studio';
import { go } from './walk';

describe.runIf(chromiumPath)('Studio', () => {
  const site = useSharedInstallation();
  const furnished = useFurnished(site);
  const open = useStudio(site);

  async function openAt(path, options) {
    const page = await open(furnished.owner.client, options);
    await go(page, furnished.home + path);
    return page;
  }

  const rowsAre = (page, count) => until(async () => (await page.locator('tbody tr').count()) === count);

  test('offers the workflows to filter by, and drops the filter with the list', async () => {
    const page = await openAt('/runs');
    await page.getByLabel('Workflow').selectOption('echo');
    // The children of the completed run.
    await rowsAre(page, 2);
    await link(page, 'Runs').click();
    await row(page, 'waiting for a signal').waitFor();
    expect(await page.getByLabel('Workflow').inputValue()).toBe('');
  });

  test("on a phone, a run's row has its time, environment and error", async () => {
    const failed = row(await openAt('/runs?errorCode=WORKFLOW_ERROR', { viewport: PHONE }), 'failed');
    await Promise.all([failed.locator('time').waitFor(), shows(failed, 'production'), shows(failed, '<img src=x')]);
  });

  test('names people and projects in the audit log, and finds them by a part', async () => {
    const { agent, viewer } = furnished;
    await agent.call('setProjectRole', { userId: viewer.id, body: { role: 'developer' } });
    const page = await openAt('');
    await go(page, `/orgs/${furnished.org}/audit`);
    await page.getByLabel('Search the log').fill(`Chargebacks ${viewer.email.slice(1, 9)}`);
    await page.keyboard.press('Enter');
    await rowsAre(page, 1);
    const text = await row(page, 'set project role').innerText();
    for (const name of [furnished.owner.email, viewer.email, 'refunds-and-chargebacks']) expect(text).toContain(name);
    expect(text).not.toMatch(/(usr|prj)_/);
  });

  test('leads with what to do about memory, has one unit for it, and shows no figures of another environment', async () => {
    const page = await openAt('/memory');
    await shows(page.locator('.headline'), /production.* It would (reserve|cost) about/);
    const peaks = page.getByRole('region', { name: 'Peaks per run' }).locator('.facts');
    await shows(peaks, /^\d+ MiB$/);
    expect(await peaks.innerText()).not.toContain('GB');

    await go(page, `${furnished.home}/memory?environment=staging`);
    await shows(page, 'Nothing is deployed to staging, so it has no figures.');
    expect(await page.getByLabel('Environment').inputValue()).toBe('staging');
    expect(await page.getByRole('region').count()).toBe(0);
  });

  test('leads from an incident to the retry of its run', async () => {
    const { agent, runs, incidentId } = furnished;
    const { id } = await agent.call('retryRun', { runId: runs.killed.id, body: {} });
    const page = await openAt(`/incidents/${incidentId}`);
    await page.getByRole('group', { name: 'Runs hit' }).getByTitle(id).click();
    await shows(page, 'Retry of');
    expect((await agent.cli(`incidents show ${incidentId}`)).stdout).toContain(`retried by ${id}`);
  });

  test("names a deployment's code, and does not call a later one's workers its forerunners", async () => {
    const page = await openAt('/deployments');
    await row(page, '1f0c9d2a The first version').getByRole('link').click();
    const workers = page.getByRole('group', { name: 'Workers' });
    await shows(workers, 'this one');
    expect(await workers.getByRole('row').count()).toBe(2);
    expect((await furnished.agent.cli('deployment list')).stdout).toContain('1f0c9d2a The first version');
  });

  test('tells a failing delivery from a new one, and from one that is given up, on a phone too', async () => {
    const { agent } = await newAgent(site);
    for (const status of [503, 410]) {
      const { id } = await receiver(agent, { answer: (response) => response.writeHead(status).end() });
      await agent.call('testWebhook', { webhookId: id });
    }
    const page = await open(site.client, { viewport: PHONE });
    await go(page, `/projects/${agent.project}/settings/webhooks`);
    await shows(row(page, 'retrying'), /Failed \d+ times\. The next try is due/);
    await shows(row(page, 'retrying'), '503');
    await shows(page, 'Given up after the answer 410 Gone.');
  });

  test('follows a rollout through an outage, and keeps long, coloured logs readable', async () => {
    const { agent, world } = await newAgent(site);
    const atStartUp = `async () => {
      const print = (from, to) => { for (let at = from; at < to; at++) console.log('\\x1b[31mline\\x1b[0m ' + at); };
      print(0, 520);
      await fetch('${world.url}/effect', { method: 'POST', body: '{"gate": "start"}' });
      print(520, 530);
    }`;
    const { id } = await agent.call('deploy', { body: { artifactId: await agent.upload(version({ atStartUp })) } });
    const page = await open(site.client);
    await go(page, `/projects/${agent.project}/deployments/${id}`);
    const lines = page.getByRole('group', { name: 'Log lines' });
    await shows(lines, 'line 519');
    await shows(page, 'Only the newest 500 lines are shown.');
    await lines.evaluate((box) => box.scrollTo(0, 0));
    await shows(page, 'New lines are held back while you read.');
    const read = await lines.innerText();

    await page.context().setOffline(true);
    await shows(page, /Out of date: last read .* Cannot reach/);
    world.open('start');
    await agent.rollout(id);
    await page.context().setOffline(false);
    await shows(page.locator('.page-head'), 'active');
    await page.locator('main:not(:has(.stale, [role=alert]))').waitFor();

    await until(async () => {
      const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download all').click()]);
      return /line.* 0\n[^]* 529\n/.test(readFileSync(await download.path(), 'utf8'));
    });
    expect(await lines.innerText()).toBe(read);
    await button(page, 'Go to the newest').click();
    await shows(lines, 'line 529');

    const failed = await agent.deploy({
      'berthage.yaml': "command: printf '\\033[1;31mno such module\\033[0m\\n'; exit 1",
    });
    await go(page, `/projects/${agent.project}/deployments/${failed.id}`);
    const lastLines = page.getByRole('group', { name: 'Last lines' });
    await shows(lastLines.locator('.ansi-red'), 'no such module');
    expect(await lastLines.innerText()).not.toContain('[');
  });

  test("says when a run's live output cannot be read", async () => {
    const page = await openAt('/runs');
    await page.route(/\/events\?/, (route) => route.fulfill({ status: 503 }));
    await go(page, `${furnished.home}/runs/${furnished.runs.waiting.id}`);
    await shows(page, 'live output cannot be read');
    await page.unrouteAll();
    await page.getByText('live output cannot be read').waitFor({ state: 'detached' });
  });
});
