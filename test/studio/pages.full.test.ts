import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Agent, version } from '../support/agent';
import { accessibilityFaults, chromiumPath, DESKTOP, PHONE, settled } from '../support/browser';
import { useInstallation } from '../support/fixtures';
import { OutsideWorld } from '../support/outside-world';
import { scriptedWorkers } from '../support/scripted-worker';
import { shows, useStudio } from './use-studio';

const MARKUP = `<img src=x onerror=alert(1)></script>${'long'.repeat(12)}`;
const site = useInstallation();

describe.runIf(chromiumPath)('every page', () => {
  const open = useStudio(site);
  /** Each page's path, whether it shows a user's text, and what it says in a new project. */
  let pages;
  let world;
  let empty;

  beforeAll(async () => {
    world = await OutsideWorld.start();
    const agent = await Agent.create(site, world);
    empty = await Agent.create(site, world);
    const logging = version({ atStartUp: `() => console.log('${MARKUP}')` });
    const deployment = await agent.deploy(logging, { source: { commit: 'abc', message: MARKUP } });
    const failed = await agent.run([{ name: MARKUP, does: 'throw', amount: MARKUP }]);
    const killed = await agent.run([{ name: MARKUP, does: 'allocate', amount: 300, policy: 'default' }]);
    await agent.call('createServiceToken', { body: { name: MARKUP, scopes: ['read'] } });
    await agent.call('setProjectSecret', { name: 'KEY', body: { value: 'value' }, query: { restart: false } });
    await agent.call('createWebhook', { body: { url: `https://localhost:1/${MARKUP}`, events: ['run.held'] } });
    await site.call('updateMe', { body: { name: MARKUP } });
    await site.call('updateSize', { name: 'micro', body: { label: MARKUP.slice(0, 28) } });

    const at = `/projects/${agent.project}`;
    pages = [
      [at, true, 'Deploy your first agent'],
      [`${at}/runs`, true, 'Nothing has run yet.'],
      [`${at}/runs/${failed.id}`, true],
      [`${at}/deployments`, true, 'Nothing has been deployed here.'],
      [`${at}/deployments/${deployment.id}`, true],
      [`${at}/memory`, true, 'once something is deployed'],
      [`${at}/incidents`, false, 'No worker has died'],
      [`${at}/incidents/${killed.error.incidentId}`, true],
      [`${at}/settings/environments`, true],
      [`${at}/settings/secrets`, false, 'There are no secrets.'],
      [`${at}/settings/members`, true],
      [`${at}/settings/tokens`, true, 'There are no service tokens.'],
      [`${at}/settings/webhooks`, false, 'There are no webhooks.'],
      [`${at}/settings/audit`, true],
      ['/orgs/default', false],
      ['/orgs/default/members', true],
      ['/orgs/default/audit', true],
      ['/account', true],
      ['/operator', true],
      ['/operator/plans', false],
      ['/operator/orgs', false],
      ['/operator/users', true],
      ['/operator/audit', true],
    ];
  });
  afterAll(() => world.close());

  /** As a link would, which spares loading the app again. */
  async function go(page, path) {
    await page.evaluate((to) => history.pushState(null, '', to), path);
    await page.evaluate('new Promise(requestAnimationFrame)');
  }

  test.each([
    ['a desktop, light', DESKTOP, 'light'],
    ['a phone, dark', PHONE, 'dark'],
  ])(
    "on %s, passes axe, fits the screen, and shows users' text as text",
    async (_, viewport, colorScheme) => {
      const page = await open(site.client, { viewport, colorScheme });
      for (const [path, hasUsersText] of pages) {
        await go(page, path);
        await settled(page);
        if (hasUsersText) await page.getByRole('main').getByText('<img src=x').first().waitFor({ state: 'attached' });
        const overflow = await page.evaluate('document.documentElement.scrollWidth - innerWidth');
        expect([path, overflow, await page.locator('img').count(), await accessibilityFaults(page)]).toEqual([
          path,
          0,
          0,
          [],
        ]);
      }
    },
    240_000,
  );

  test("shows a run's warnings as text", async () => {
    const { agent, worker } = await scriptedWorkers(site);
    const runId = await agent.submit([]);
    const { token } = await worker.take();
    await worker.client.call('workerWarn', { body: { token, warnings: [MARKUP, 'A function was left out.'] } });
    const page = await open(site.client);
    await go(page, `/projects/${agent.project}/runs/${runId}`);
    for (const warning of [MARKUP, 'A function was left out.']) await shows(page.getByRole('main'), warning);
  });

  test('says when there is nothing to show', async () => {
    const page = await open(site.client);
    for (const [path, , words] of pages.filter((entry) => entry[2])) {
      await go(page, path.replace(/\/projects\/[^/]+\/[^/]+/, `/projects/${empty.project}`));
      await shows(page.getByRole('main'), words);
    }
  });

  test('says that it is loading, and then why it could not', async () => {
    const page = await open(site.client);
    let failing;
    await page.route(/\/v1\/(?!me$|projects\?org=)/, async (route) => {
      await failing;
      const problem = { status: 500, code: 'INTERNAL', detail: 'The server failed.', requestId: 'req_1' };
      await route
        .fulfill({ status: 500, contentType: 'application/problem+json', body: JSON.stringify(problem) })
        .catch(() => undefined);
    });
    for (const [path] of pages) {
      let fail;
      failing = new Promise((resolve) => (fail = resolve));
      await page.goto(path);
      await page.getByRole('heading', { level: 1 }).filter({ hasNotText: 'Berthage' }).waitFor();
      await page.getByRole('status').getByText('Loading').first().waitFor({ state: 'attached' });
      fail();
      await shows(page.getByRole('alert'), 'The server failed. (req_1)');
    }
  });
});
