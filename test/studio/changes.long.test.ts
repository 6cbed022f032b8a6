import { describe, expect, test } from 'vitest';
import { codeOf } from '../access/requests';
import { version } from '../support/agent';
import { chromiumPath } from '../support/browser';
import { agentWithStartControl } from '../support/fix';
import { deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { tokenOf, unique } from '../support/installation';
import { newOrg, quickMember } from '../support/members';
import { until } from '../support/wait';
import { FAILURE, interceptChanges } from './network';
import { ask, button, link, row, shows, useStudio } from './use-studio';

const hog = [{ name: 'hog', does: 'allocate', amount: 300, policy: 'default' }];

// `dialogs.long.test.ts` tries what all dialogs have in common. These are about what one of them says and leaves behind.
describe.runIf(chromiumPath)('In Studio', () => {
  const site = useInstallation({ env: { BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1' } });
  const open = useStudio(site);

  async function visit(path, client = site.client) {
    const page = await open(client);
    await page.goto(path);
    return { page, dialog: page.getByRole('dialog'), alert: page.getByRole('dialog').getByRole('alert') };
  }
  const pageOf = (agent, path) => visit(`/projects/${agent.project}${path}`);
  const newSize = () =>
    site.call('createSize', { body: { name: `s${unique()}`, label: unique(), cpuMillis: 250, memoryMib: 1024 } });

  test('removing a member lists what still works, and withdraws invitations to them', async () => {
    const org = await newOrg(site);
    const { agent, world } = await newAgent(site, { org });
    const { projectId } = agent;
    const { email, client } = await quickMember(site, org, 'admin');
    const url = world.url.replace('http:', 'https:');
    await client.call('createWebhook', { projectId, body: { url, events: ['run.held'] } });
    for (const name of ['live', 'expired'])
      await client.call('createServiceToken', { projectId, body: { name, scopes: ['read'] } });
    await site.sql(`UPDATE credentials SET expires_at = now() WHERE name = 'expired'`);
    const developer = await quickMember(site, org, 'developer');
    const invitation = await site.call('createInvitation', {
      org,
      body: { email: developer.email, role: 'admin', projectId },
    });

    const { page, dialog } = await pageOf(agent, '/settings/members');
    await button(row(page, developer.email), 'Change role').click();
    await shows(dialog, 'A project can only raise a role.');
    expect(await dialog.locator('option').allTextContents()).toEqual([expect.stringMatching(/^Admin/)]);

    await page.goto(`/orgs/${org}/members`);
    await ask(row(page, email), 'Remove');
    await shows(dialog, `Webhook to ${url}`);
    expect((await dialog.innerText()).match(/Service token \w+/g)).toEqual(['Service token live']);
    await button(dialog, 'Close').click();

    await ask(row(page, developer.email), 'Remove');
    await shows(dialog, 'They leave behind no');
    const back = developer.client.call('acceptInvitation', { body: { token: tokenOf(invitation.url) } });
    expect(await codeOf(back)).not.toBe('accepted');
    expect(await codeOf(developer.client.call('getProject', { projectId }))).toBe('NOT_FOUND');
  });

  test('a viewer can leave an organization, and its only owner cannot', async () => {
    const org = await newOrg(site);
    const { client } = await quickMember(site, org, 'viewer');
    const viewer = await visit('/account', client);
    await ask(row(viewer.page, org), 'Leave');
    await viewer.page.waitForURL('/');
    expect((await client.call('me')).roles).toEqual([]);

    const owner = await visit(`/orgs/${org}/members`);
    await ask(owner.page, 'Leave');
    await shows(owner.alert, /owner/);
  });

  test('a form leaves alone what someone else changed, and is refused if that is the same field', async () => {
    const { agent } = await newAgent(site);
    const { page, dialog, alert } = await pageOf(agent, '/settings/environments');
    await button(row(page, 'production'), 'Configure').click();
    await agent.call('updateEnvironment', { body: { maxReplicas: 3, concurrency: 4 } });
    await dialog.getByLabel('Escalation').selectOption('small-2x');
    await button(dialog, 'Save').click();
    await shows(row(page, 'production'), 'up to small-2x');
    expect(await agent.call('getEnvironment')).toMatchObject({ maxReplicas: 3, concurrency: 4 });

    await button(row(page, 'production'), 'Configure').click();
    await agent.call('updateEnvironment', { body: { concurrency: 5 } });
    await dialog.getByLabel('Runs per worker').fill('6');
    await button(dialog, 'Save').click();
    await shows(alert, 'production has changed in the meantime (Runs per worker)');

    const { name } = await newSize();
    await page.goto('/operator');
    await button(row(page, name), 'Edit').click();
    await site.call('updateSize', { name, body: { offered: false } });
    await dialog.getByLabel('Price an hour').fill('2');
    await button(dialog, 'Save').click();
    await dialog.waitFor({ state: 'detached' });
    const sizes = await site.client.all('listSizes', {});
    expect(sizes.find((size) => size.name === name)).toMatchObject({ offered: false, priceMicrosPerHour: 2e6 });
  });

  test('a rollback names its target and goes no further, and a stopped environment is not started unawares', async () => {
    const { agent } = await newAgent(site, { quota: { cpuMillis: 16_000, memoryMib: 16_384 } });
    let latest;
    for (const message of ['one', 'two', 'three'])
      latest = await agent.deploy(version({ prefix: message }), { source: { commit: 'c0ffee', message } });
    const { page, dialog, alert } = await pageOf(agent, `/deployments/${latest.id}`);
    await button(page, 'Roll back').click();
    await shows(dialog, /production gets the code of .*two/);
    const elsewhere = await agent.call('rollBack', { body: {} });
    await button(dialog, 'Roll back').click();
    await shows(alert, 'nothing was applied');
    await shows(dialog, /production gets the code of .*one/);
    expect((await agent.call('getEnvironment')).deploymentId).toBe(elsewhere.id);
    await button(dialog, 'Cancel').click();

    const staging = agent.in('staging');
    await staging.call('promote', { body: { deploymentId: latest.id } });
    await staging.call('stopEnvironment');
    await button(page, 'Promote').click();
    await dialog.getByLabel('To', { exact: true }).selectOption('staging');
    await shows(dialog, 'staging is not running, and this starts it.');

    await staging.call('setEnvironmentSize', { body: { size: 'medium-2x' } });
    await page.goto(`/projects/${agent.project}/settings/environments`);
    await button(row(page, 'staging'), 'Configure').click();
    await dialog.getByLabel('Most workers').fill('40');
    await shows(dialog, 'staging cannot start with 40 workers of Medium 2x');
  });

  test('a secret is not replaced unawares, and a failed rollout says where it failed and what stays changed', async () => {
    const { agent, starts } = await agentWithStartControl(site, { size: null });
    await agent.call('setEnvironmentSecret', { name: 'KEY', body: { value: 'old' }, query: { restart: false } });
    const { deploymentId } = await agent.call('getEnvironment');
    const { page, dialog, alert } = await pageOf(agent, '/settings/secrets');
    await ask(page, 'Add secret', { Name: 'KEY', For: { option: 'production' }, Value: 'new' });
    await shows(alert, 'the secret KEY of production already exists');
    await shows(dialog, 'The workers of production are replaced');
    expect((await agent.call('getEnvironment')).deploymentId).toBe(deploymentId);
    await button(dialog, 'Cancel').click();

    starts.break();
    await ask(row(page, 'KEY'), 'Replace', { Value: 'new' });
    await shows(dialog, 'Replace KEY of production');
    await shows(alert, 'production: The rollout failed.');
    await shows(alert, 'The secrets stay changed.');

    await page.goto(`/projects/${agent.project}/settings/environments`);
    await ask(page, 'Change default', { Micro: true }, 'Change size');
    await shows(alert, /production stays on Small 2x .* its own setting\. The project’s default stays changed\./);
    expect((await agent.call('getSizeSettings')).default.name).toBe('micro');
    expect(await agent.call('getEnvironment')).toMatchObject({ size: { name: 'small-2x' }, sizeSource: 'environment' });
  });

  test('an edit of a size is rolled out, and followed through a time offline', async () => {
    const { name } = await newSize();
    const { agent, starts } = await agentWithStartControl(site, { size: name });
    await site.call('updateSize', { name, body: { memoryMib: 3072 } });
    const { page, dialog } = await pageOf(agent, '/settings/environments');
    await button(row(page, 'production'), 'Change size').click();
    await shows(dialog, 'has been edited, from 0.25 vCPU, 1 GB to 0.25 vCPU, 3 GB');
    starts.hold();
    await button(dialog, 'Change size').click();
    await shows(dialog, 'Rolling out.');

    await page.context().setOffline(true);
    await shows(dialog, 'Cannot reach');
    starts.release();
    await agent.rollout((await agent.call('getEnvironment')).deploymentId);
    await page.context().setOffline(false);
    await shows(dialog, 'The new workers have taken over.');
    expect(await dialog.innerText()).not.toContain('Cannot reach');
  });

  test('advice that lowers the workers to fit the quota is applied whole, or not at all', async () => {
    const { agent } = await deployedAgent(site, { maxReplicas: 3, quota: { cpuMillis: 1000, memoryMib: 1024 } });
    await agent.run(hog);
    await agent.settlesAt(1);
    const { page, dialog, alert } = await pageOf(agent, '/memory');
    await page.route(/dryRun=true/, (route) => route.fulfill(FAILURE));
    await button(page, 'Apply').click();
    await shows(alert, 'The server failed.');
    expect(await button(dialog, 'Apply').isDisabled()).toBe(true);
    await page.unrouteAll();
    await button(dialog, 'Try again').click();

    await shows(dialog, 'Micro → Small 1x');
    await agent.call('updateEnvironment', { body: { minReplicas: 0 } });
    const newPreview = page.waitForEvent('requestfinished', (request) => request.url().includes('dryRun=true'));
    await button(dialog, 'Apply').click();
    await Promise.all([shows(alert, 'nothing was applied'), newPreview]);
    expect(await agent.call('getEnvironment')).toMatchObject({ maxReplicas: 3, concurrency: 10 });
    await button(dialog, 'Apply').click();
    await shows(dialog, 'The new workers have taken over.');
    expect(await agent.call('getEnvironment')).toMatchObject({ size: { name: 'small-1x' }, maxReplicas: 1 });
  });

  test('a fix asks before it repeats a call, and waits for a rollout that is under way', async () => {
    const { agent, starts } = await agentWithStartControl(site);
    const { incidentId } = (await agent.run(hog)).error;
    await agent.settlesAt(1);
    starts.hold();
    await agent.beginResize('small-1x');
    const { page, dialog } = await pageOf(agent, `/incidents/${incidentId}`);
    await button(page, /^(Fix and retry|Retry these runs)$/).click();
    await shows(dialog, 'No run will be retried.');
    await dialog.getByLabel('Repeat calls of unknown outcome').check();
    await shows(dialog, 'will call hog again');
    await button(dialog, 'Apply the fix').click();
    await shows(dialog, 'Waiting for the rollout.');
    starts.release();
    await shows(dialog, 'The fix is applied, and 1 retried run completed.');
    const { fix } = await agent.call('getIncident', { incidentId });
    expect((await agent.get(fix.retries[0].id)).attempts).toMatchObject([{ size: { name: 'small-1x' } }]);
  });

  test('a fix says so if somebody else has applied it meanwhile', async () => {
    const { agent } = await deployedAgent(site);
    const { incidentId } = (await agent.run(hog)).error;
    await agent.resize('small-1x');
    await agent.settlesAt(1);
    const { page, dialog } = await pageOf(agent, `/incidents/${incidentId}`);
    await button(page, /^(Fix and retry|Retry these runs)$/).click();
    await shows(dialog, 'No run will be retried.');
    const { progress } = await agent.call('fixIncident', { incidentId, body: { repeatUnknown: true } });
    await agent.ended(progress.retries[0].id);
    await button(dialog, 'Apply the fix').click();
    await shows(dialog, 'No setting was changed, and no further run was retried.');
  });

  test('a token is shown even if its dialog was cancelled or left while it was being made', async () => {
    const { agent } = await newAgent(site);
    const { page, dialog } = await pageOf(agent, '/settings/secrets');
    await link(page, 'Tokens').click();
    let answer;
    const hanging = new Promise((resolve) => (answer = resolve));
    const requests = await interceptChanges(page, (route) => hanging.then(() => route.continue()));
    await ask(page, 'Create token', { Name: 'slow' });
    await until(() => requests.length > 0);
    await button(dialog, 'Cancel').click({ force: true });
    await page.goBack();
    answer();
    await shows(dialog, /^bth_/);
  });

  test('a mistyped device code can be corrected, and approving it survives a double click and a lost answer', async () => {
    const { userCode, deviceCode } = await site.call('startDeviceLogin', { body: { keyName: 'laptop' } });
    const { page } = await visit('/device?code=BCDF-GHJK');
    await shows(page.getByRole('alert'), 'No device is waiting with the code BCDF-GHJK');
    await page.getByLabel('The code in your terminal').fill(` ${userCode.toLowerCase()} `);
    await button(page, 'Continue').click();
    const requests = await interceptChanges(page, async (route, count) => {
      if (count > 1) return route.continue();
      await route.fetch();
      await site.call('collectDeviceLogin', { body: { deviceCode } });
      await route.abort();
    });
    await button(page, 'Approve').dblclick();
    await shows(page, 'Approved.');
    expect(requests).toHaveLength(2);
  });

  test('a refusal speaks of the form’s own fields, and offers only what would help', async () => {
    const { agent, world } = await deployedAgent(site, { quota: { cpuMillis: 500, memoryMib: 512 } });
    const { page, dialog, alert } = await pageOf(agent, '/settings/environments');
    await button(row(page, 'production'), 'Change size').click();
    await dialog.getByRole('radio', { name: /Medium 1x/ }).check();
    await shows(alert, 'does not fit the quota');
    expect(await alert.innerText()).not.toContain('set micro');
    await button(dialog, 'Cancel').click();
    await ask(row(page, 'production'), 'Configure', { 'Fewest workers': '2' }, 'Save');
    await shows(alert, 'Fewest workers: 2 is above Most workers, which is 1');

    await page.goto(`/projects/${agent.project}/settings/webhooks`);
    await button(page, 'Add webhook').click();
    await dialog.getByLabel('URL').fill(world.url.replace('http:', 'https:'));
    for (const box of await dialog.getByRole('checkbox').all()) await box.uncheck();
    await button(dialog, 'Add webhook').click();
    await shows(alert, /^Events: needs at least one/);

    await page.goto('/operator/plans');
    await ask(page, 'Add plan', { Name: 'Team Plus', vCPU: '4', Memory: '16', 'Most projects': '3' }, 'Save');
    await shows(alert, /^Memory: .*Did you mean 16GB\?/);
    await dialog.getByLabel('Memory').fill('16GB');
    await button(dialog, 'Save').click();
    await shows(alert, /^Name: must be 1 to 63 lowercase letters/);
    expect(await dialog.getByLabel('Name').getAttribute('aria-invalid')).toBe('true');
  });
});
