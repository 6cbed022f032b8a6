// The pages are found by following links, so a new one is tested here without being named.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Agent } from '../support/agent';
import { accessibilityFaults, chromiumPath, DESKTOP, PHONE } from '../support/browser';
import { useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { OpenIdProvider } from '../support/issuers';
import { scriptedWorkers } from '../support/scripted-worker';
import { MARKUP, useFurnished } from './furnished';
import { controlNetwork, IS_AT_REST, IS_WAITING, SAYS_FAILED, SAYS_STALE } from './troubled-requests';
import { button, link, row, shows, useStudio } from './use-studio';
import { go, shapeOf, walkPages } from './walk';

/**
 * Who is signed in, the ways to sign in, which project a path means, and an operator's warnings. Studio keeps these without a word
 * when asking again fails.
 */
const LOOKUP = /^\/v1\/(me$|auth\/methods$|projects\?org=|warnings$)/;
/** The frame around every page asks for this. Like the lookups, it is tried only once. */
const PROJECT_MENU = /^\/v1\/orgs\/[^/]+\/projects\?limit=1000$/;

/** What is in `texts` more often than in `others`. */
function beyond(texts, others) {
  const left = [...others];
  return texts.filter((text) => !left.includes(text) || !left.splice(left.indexOf(text), 1));
}

/** Makes one request of a page slow, then failing, and then failing after it has worked. `truth` is what the page says when all is well. */
async function tryRequest(network, path, request, truth) {
  const expectNone = (texts, what) => expect.soft(texts, `${what} ${request} on ${path}`).toEqual([]);
  await network.open(path, { [request]: 'slow' });
  await network.until(IS_WAITING);
  const slow = await network.statements();
  expectNone(beyond(slow.said, truth), 'Made up while waiting for');
  if (!slow.isLoading && !LOOKUP.test(request)) expectNone(beyond(truth, slow.said), 'Left out while waiting for');

  await network.set({ [request]: 'failing' });
  await network.until(SAYS_FAILED);
  const failed = await network.statements();
  expectNone(beyond(failed.said, truth), 'Made up after the failure of');
  await network.askAgain({}, IS_AT_REST);
  if (LOOKUP.test(request)) return;

  await network.askAgain({ [request]: 'failing' }, SAYS_STALE);
  const stale = await network.statements();
  expectNone(beyond(truth, stale.said), 'Lost by a later failure of');
  expectNone(stale.looksHealthy, 'Coloured as healthy after a later failure of');
}

describe.runIf(chromiumPath)('Studio', () => {
  let provider;
  const site = useInstallation(async () => {
    provider = await OpenIdProvider.start();
    return {
      env: ([url]) => ({
        ...provider.settings,
        BERTHAGE_PUBLIC_URL: url,
        BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1',
      }),
    };
  });
  beforeAll(() => provider.register(`${site.url}/v1/auth/oidc/callback`));
  afterAll(() => provider.close());
  const furnished = useFurnished(site);
  const open = useStudio(site);

  test('never draws a slow, a failed or a stale request as empty or healthy', async () => {
    const page = await open(furnished.owner.client);
    const network = await controlNetwork(page);
    await network.until(IS_AT_REST);
    const tried = new Set();
    await walkPages(page, furnished, async (path) => {
      await network.open(path);
      await network.until(IS_AT_REST);
      const { said: truth } = await network.statements();
      const requests = await network.asked();

      // An answer that never comes is no failure, but it leaves the page just as stale.
      await network.askAgain({ '*': 'slow' }, IS_WAITING);
      await page.clock.fastForward(5000);
      await network.until(`document.querySelector('main .stale')`);

      for (const request of requests) {
        const isOfFrame = LOOKUP.test(request) || PROJECT_MENU.test(request);
        const kind = `${isOfFrame ? '' : shapeOf(path)} ${request.replace(/_[0-9a-z]+/g, '')}`;
        if (tried.has(kind)) continue;
        tried.add(kind);
        await tryRequest(network, path, request, truth).catch((error) =>
          expect.soft(error.message, `${request} on ${path}`).toBeUndefined(),
        );
      }
      await network.set({});
    });
    expect(tried.size).toBeGreaterThan(40);
  });

  test("shows a run's warnings as text", async () => {
    const { agent, worker } = await scriptedWorkers(site);
    const runId = await agent.submit([]);
    const { token } = await worker.take();
    await worker.client.call('workerWarn', { body: { token, warnings: [MARKUP, 'A function was left out.'] } });
    const page = await open(site.client);
    await go(page, `/projects/${agent.project}/runs/${runId}`);
    for (const warning of [MARKUP, 'A function was left out.']) await shows(page.getByRole('main'), warning);
  });

  test("says when there is nothing to show, and leads from another project's path to a record's own", async () => {
    const { home, org, owner, runs, incidentId, deployment } = furnished;
    await owner.client.call('createProject', { org, body: { slug: 'empty' } });
    const empty = `/projects/${org}/empty`;
    const page = await open(owner.client);
    for (const [path, words] of [
      ['', 'Deploy your first agent'],
      ['/runs', 'Nothing has run yet.'],
      ['/deployments', 'Nothing has been deployed here.'],
      ['/memory', 'once something is deployed'],
      ['/incidents', 'No worker has died'],
      ['/settings/secrets', 'There are no secrets.'],
      ['/settings/tokens', 'There are no service tokens.'],
      ['/settings/webhooks', 'There are no webhooks.'],
    ]) {
      await go(page, empty + path);
      await shows(page.getByRole('main'), words);
    }
    for (const path of [`/incidents/${incidentId}`, `/runs/${runs.failed.id}`, `/deployments/${deployment.id}`]) {
      await go(page, empty + path);
      await page.waitForURL(home + path);
    }
  });

  test('keeps the size that workers have apart from one that an operator has edited', async () => {
    const figures = { name: 'edited', label: 'Edited', cpuMillis: 500, memoryMib: 1024 };
    await site.call('createSize', { body: figures });
    const agent = await Agent.create(site, furnished.world, { size: 'edited' });
    await agent.deploy();
    await site.call('updateSize', { name: 'edited', body: { memoryMib: 3072 } });
    const page = await open(site.client);
    const both =
      /Edited \(0.5 vCPU, 1 GB\)\s*Set to Edited \(0.5 vCPU, 3 GB\), which takes effect with the next rollout/;
    await go(page, `/projects/${agent.project}`);
    await shows(page.getByRole('article', { name: 'production' }), both);
    await link(page, 'Environments').click();
    await shows(row(page, 'production'), both);
    expect((await agent.cli('env list')).stdout).toContain('1 GB), edited (0.5 vCPU, 3 GB) from the next rollout');

    await agent.deploy();
    await row(page, 'production').getByText('Set to').waitFor({ state: 'detached' });
    await shows(row(page, 'production'), '3 GB');
  });

  test('takes in an invited person through an OpenID provider, signs them in again, and refuses a stranger', async () => {
    const email = `${unique()}@example.com`;
    const invitation = await site.call('createInvitation', { org: furnished.org, body: { email, role: 'viewer' } });
    const page = await open(undefined, { otherOrigin: provider.url });
    provider.subject = 'invited';
    await page.goto(invitation.url);
    await button(page, 'Accept with single sign-on').click();
    await link(page, email).click();
    await shows(page, 'Linked');

    const signInAs = async (subject) => {
      // The provider has a session of its own, in which it would not ask again.
      await page.context().clearCookies();
      provider.subject = subject;
      await page.goto(`${furnished.home}/runs?status=held`);
      await button(page, 'Continue with single sign-on').click();
    };
    await signInAs('invited');
    await shows(row(page, 'script'), 'held');
    expect(page.url()).toBe(`${site.url}${furnished.home}/runs?status=held`);
    await signInAs('stranger');
    await shows(page.getByRole('alert'), 'That identity has no account here');
    await signInAs(undefined);
    await shows(page.getByRole('alert'), 'The provider did not sign you in.');
  });

  test.each([
    ['a desktop, light', DESKTOP, 'light'],
    ['a phone, dark', PHONE, 'dark'],
  ])(
    "on %s, every page passes axe, fits the screen, and shows users' text as text",
    async (_, viewport, colorScheme) => {
      const page = await open(furnished.owner.client, { viewport, colorScheme });
      const withUsersText = [];
      const paths = await walkPages(page, furnished, async (path) => {
        const overflow = await page.evaluate('document.documentElement.scrollWidth - innerWidth');
        const found = [overflow, await page.locator('img').count(), await accessibilityFaults(page)];
        expect.soft(found, path).toEqual([0, 0, []]);
        if ((await page.getByRole('main').getByText('<img src=x').count()) > 0) withUsersText.push(path);
      });
      expect(paths).toEqual(expect.arrayContaining([`${furnished.home}/settings/webhooks`, '/operator/audit']));
      expect(withUsersText.length).toBeGreaterThan(paths.length / 2);
    },
  );
});
