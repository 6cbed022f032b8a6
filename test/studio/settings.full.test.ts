import { describe, expect, test } from 'vitest';
import { accessibilityFaults, chromiumPath } from '../support/browser';
import { http, newAgent, useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { loopbackServer } from '../support/loopback-server';
import { quickMember } from '../support/members';
import { until } from '../support/wait';
import { ask, button, link, row, shows, useStudio } from './use-studio';

describe.runIf(chromiumPath)('Studio', () => {
  const site = useInstallation();
  const open = useStudio(site);

  async function shownOnce(dialog) {
    const text = await dialog.locator('.command code').innerText();
    await button(dialog, 'Close').click();
    return text;
  }

  test('takes someone from an invitation to approving their CLI, and out again when they are removed', async () => {
    const [email, password] = [`${unique()}@example.com`, 'a long enough password'];
    const admin = await open(site.client);
    await admin.goto('/orgs/default/members');
    const invitation = await shownOnce(
      await ask(admin, 'Invite', { Email: email, Role: { option: 'admin' } }, 'Create link'),
    );

    const page = await open();
    await page.goto(invitation);
    await page.getByLabel('Name').fill('New admin');
    await page.getByLabel('Password').fill(password);
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(page, 'Accept invitation').click();
    await ask(page, 'Create project', { Name: 'first' });
    await shows(page, 'berthage init --project default/first');
    await link(page, 'Tokens').click();
    await shownOnce(await ask(page, 'Create token', { Name: 'left behind' }));
    await button(page, 'Sign out').click();
    await page.waitForURL('/sign-in');

    const { verificationUrl, userCode, deviceCode } = await site.call('startDeviceLogin', {
      body: { keyName: 'a laptop' },
    });
    await page.goto(verificationUrl);
    await page.getByLabel('Email').fill(email);
    await page.getByLabel('Password').fill('not the password');
    await button(page, 'Sign in').click();
    await shows(page.getByRole('alert'), 'The email or the password is wrong.');
    expect(await accessibilityFaults(page)).toEqual([]);
    await page.getByLabel('Password').fill(password);
    await button(page, 'Sign in').click();
    await shows(page, userCode);
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(page, 'Approve').click();
    await shows(page, 'Approved.');
    expect((await site.call('collectDeviceLogin', { body: { deviceCode } })).token).toMatch(/^bth_pk_/);

    await page.goto('/projects/default/first/settings/members');
    await shows(page, 'New admin');
    await shows(await ask(row(admin, 'New admin'), 'Remove'), 'Service token left behind');
    await shows(page.getByRole('alert'), 'was not found');
  });

  test('leads to the sign-in page when a session ends, and never on to another site', async () => {
    const member = await quickMember(site, 'default', 'viewer');
    const [page, admin] = [await open(member.client), await open(site.client)];
    await page.goto('/account');
    await admin.goto('/operator/users');
    const reset = await shownOnce(await ask(row(admin, member.email), 'Reset password', {}, 'Create link'));
    const other = await open();
    const elsewhere = await loopbackServer((_, response) => response.end());
    await other.goto(reset.replace('#', `?next=${elsewhere.replace('http:', '')}#`));
    await other.getByLabel('Password').fill('another long password');
    await button(other, 'Set password').click();
    await link(other, member.email).waitFor();
    await page.waitForURL('/sign-in?next=%2Faccount');
  });

  test("manages a project's environments, secrets, tokens and webhooks, and finds each in the audit log", async () => {
    const { agent } = await newAgent(site);
    const page = await open(site.client);
    await page.goto('/orgs/default');
    await page.getByLabel('Project', { exact: true }).selectOption(agent.project.split('/')[1]);

    await link(page, 'Environments').click();
    await ask(
      row(page, 'production'),
      'Configure',
      { 'Most workers': '3', Escalation: { option: 'small-2x' } },
      'Save',
    );
    await shows(row(page, 'production'), 'up to small-2x');
    expect((await agent.call('getEnvironment')).maxReplicas).toBe(3);
    const refused = await ask(page, 'Add environment', { Name: 'Not A Slug' });
    await shows(refused.getByRole('alert'), 'lowercase letters');
    expect(await refused.getByLabel('Name').inputValue()).toBe('Not A Slug');
    await button(refused, 'Cancel').click();

    await link(page, 'Secrets').click();
    await ask(page, 'Add secret', { Name: 'API_KEY', For: { option: 'staging' }, Value: 'one\ntwo' });
    await ask(row(page, 'API_KEY').filter({ hasText: 'staging' }), 'Delete');
    await shows(page, 'There are no secrets.');

    await link(page, 'Tokens').click();
    const token = await shownOnce(await ask(page, 'Create token', { Name: 'pipeline', In: { option: 'preview' } }));
    expect((await site.clientFor(token).call('me')).credential).toMatchObject({
      scopes: ['deploy'],
      environment: 'preview',
    });
    await ask(row(page, 'pipeline'), 'Revoke');
    await until(async () => (await http(site, token).get('/v1/me')).status === 401);
    await shownOnce(
      await ask(page, 'Add trust', { Name: 'main', Claims: 'repository_id = 1\r\n\nrepository_owner_id=2' }),
    );
    await shows(row(page, 'main'), 'repository_id=1');

    await link(page, 'Webhooks').click();
    const internal = (await loopbackServer((_, response) => response.end())).replace(
      'http://127.0.0.1',
      'https://localhost',
    );
    expect(await shownOnce(await ask(page, 'Add webhook', { URL: internal }))).toMatch(/^whsec_/);
    await button(page, 'Send a test').click();
    await shows(row(page, 'webhook.test'), /internal/);

    await link(page, 'Audit log').click();
    await page.getByLabel('Search the log').fill('update environment');
    await page.keyboard.press('Enter');
    await shows(page, 'maxReplicas: 1 → 3');
  });

  test("manages an account's keys, and an operator's sizes, plans and organizations", async () => {
    const page = await open(site.client);
    await page.goto('/account');
    const key = await shownOnce(
      await ask(page, 'Create key', { Name: 'reader', 'Highest role': { option: 'viewer' } }),
    );
    expect((await site.clientFor(key).call('me')).roles).toMatchObject([{ role: 'viewer' }]);

    await link(page, 'Operator').click();
    const size = {
      Name: 'large-1x',
      Label: 'Large 1x',
      vCPU: '4',
      Memory: '8 GB',
      'Memory request': '1.5Gi',
      'Price an hour': '0.25',
    };
    await ask(page, 'Add size', size);
    await shows(row(page, 'Large 1x'), '1.5 GB');
    expect((await site.client.all('listSizes', {})).at(-1)).toMatchObject({
      memoryMib: 8192,
      memoryRequestMib: 1536,
      priceMicrosPerHour: 250_000,
    });

    await link(page, 'Plans').click();
    await ask(page, 'Add plan', { Name: 'small', vCPU: '2', Memory: '4Gi', 'Most projects': '3' }, 'Save');
    await link(page, 'Organizations').click();
    await ask(page, 'Create organization', { Name: 'tenant' });
    await ask(row(page, 'tenant'), 'Edit', { Plan: { option: 'small' }, Suspended: true }, 'Save');
    await shows(row(page, 'tenant'), 'suspended');
    expect(await site.call('getOrg', { org: 'tenant' })).toMatchObject({ plan: 'small', suspended: true });
  });
});
