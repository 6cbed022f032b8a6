import { readdirSync, readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { chromiumPath } from '../support/browser';
import { useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { until } from '../support/wait';
import { buttonsOn, countReads, fillIn, showFresh, untilIdle } from './dialogs';
import { useFurnished } from './furnished';
import { FAILURE, interceptChanges, isChange, operationOf } from './network';
import { shows, useStudio } from './use-studio';
import { shapeOf, walkPages } from './walk';

/** A second tab may send these too, since each adds something new or leaves things as they are. Any other must be refused there. */
const UNDO_NOTHING =
  `addOperator cancelRun cancelRuns closeIncident createInvitation createKey createPasswordReset createServiceToken
  createTrust createWebhook fixIncident removeOperator resetMemoryNeeds retryRun retryRuns submitRun`.split(/\s+/);

/** What Studio can send and the walk does not: the pages for signing in, and the other branch of a dialog that it does send. */
const NOT_WALKED =
  `acceptInvitation approveDeviceLogin denyDeviceLogin resetPassword signIn signInByLink signOut signUp startOidc
  clearEnvironmentSize clearProjectSize stopBulkAction`.split(/\s+/);

/** The same dialog sends a project's secrets and an environment's. */
const withoutScope = (operation) => operation.replace(/(Project|Environment)Secret/, 'Secret');

/** Any other change of size would leave nothing to advise. */
const FIRST = 'Apply';
/** These take away the pages themselves, so they come last, in this order. */
const LAST = ['Delete project', 'Leave'];

describe.runIf(chromiumPath)('every dialog and action button', () => {
  const site = useInstallation({ env: { BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1' } });
  const furnished = useFurnished(site);
  const open = useStudio(site);
  const sent = new Set();
  let starts, spared;

  beforeAll(async () => {
    const { agent, world, home, owner, incidentId } = furnished;
    // The held call is made again once it is resolved, and rollouts would wait for it.
    world.open('never');
    const waits = [{ waitFor: 'never', options: { timeout: '3d' } }];
    // The walk uses up what it acts on, so each way of cancelling needs a run of its own, and so does retrying in bulk.
    const [toCancel] = await Promise.all([
      agent.submit(waits),
      agent.submit(waits, { tags: ['bulk'] }),
      agent.run([{ name: 'fails', does: 'throw' }], { tags: ['bulk'] }),
    ]);
    const { items } = await site.call('listIncidents', { query: { project: agent.projectId, status: 'open' } });
    const toClose = items.find(({ id }) => id !== incidentId).id;
    // The advice is on the first page, for the reason that `FIRST` gives.
    starts = [
      `${home}/memory`,
      `${home}/incidents/${toClose}`,
      ...furnished.starts,
      `${home}/runs/${toCancel}`,
      `${home}/runs?tag=bulk`,
      `${home}/schedules?environment=production`,
    ];
    // The owner keeps their rights and the key that they signed in with.
    spared = [owner.email, 'test', (await site.call('updateMe', { body: { name: 'First operator' } })).name];
  });

  function samples() {
    const name = `n${unique()}`;
    // What the walk adds is left alone. For one, the owner could not leave an organization that has no other owner.
    spared.push(name);
    return {
      text: name,
      textarea: name,
      name,
      email: `${name}@example.com`,
      password: `password ${name}`,
      currentPassword: furnished.owner.password,
      url: furnished.world.url.replace('http:', 'https:'),
      number: '5',
      workflow: 'echo',
      cron: '@yearly',
      claims: 'repository_id=1\nrepository_owner_id=2',
      lines: `${name}=value`,
      cpuMillis: '8',
      memoryMib: '16GB',
      force: true,
      repeatUnknown: true,
    };
  }

  const auditEntriesOf = async (request) => {
    const action = operationOf(request).replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return (await site.sql(`SELECT 1 FROM audit_entries WHERE action = $1 AND outcome = 'done'`, [action])).length;
  };
  const rolloutsEnded = () =>
    until(async () => (await site.sql(`SELECT 1 FROM deployments WHERE status = 'rolling_out'`)).length === 0);

  /** The first request hangs and then fails. The second takes effect, but its answer is lost. The third gets through. */
  async function sendThroughFaults(page, button, within) {
    let fail;
    const hanging = new Promise((resolve) => (fail = resolve));
    const answers = [];
    const requests = await interceptChanges(page, async (route, count) => {
      if (count === 1) return hanging.then(() => route.fulfill(FAILURE));
      const response = await route.fetch();
      const [text, audited] = [await response.text(), await auditEntriesOf(route.request())];
      await (count === 2 ? route.abort('connectionreset') : route.fulfill({ response }));
      // A repeated answer shows a run as it is by now, so only its id stays the same.
      const body = text && JSON.parse(text);
      answers.push({ isOk: response.ok(), result: body.id?.startsWith('run_') ? body.id : body, audited });
    });

    await button.dblclick();
    await until(() => requests.length > 0);
    for (const key of ['Enter', 'Escape', 'Escape']) await page.keyboard.press(key);
    await within.waitFor();
    fail();
    await shows(within.getByRole('alert'), 'It may have taken effect');
    expect(requests, 'a double press sends once').toHaveLength(1);

    await button.click();
    await until(() => answers.length === 2);
    await page.unrouteAll();
    expect(answers[0], 'the change is accepted').toMatchObject({ isOk: true });
    expect(answers[1], 'after a lost answer, the change is not made again').toEqual(answers[0]);
    const forms = requests.map((one) => [one.url(), one.postData(), one.headers()['idempotency-key']].join());
    expect(new Set(forms).size, 'every try is the same request').toBe(1);
    if (requests[0].method() === 'PATCH')
      expect(Object.keys(requests[0].postDataJSON()), 'only the changed field is sent').toHaveLength(1);
    sent.add(withoutScope(operationOf(requests[0])));
  }

  async function sendStale(page) {
    const [response] = await Promise.all([
      page.waitForResponse((one) => isChange(one.request())),
      page.locator('dialog [type=submit]').click(),
    ]);
    if (UNDO_NOTHING.includes(operationOf(response.request()))) return untilIdle(page);
    expect(response.status(), 'a stale form is refused').toBeOneOf([400, 403, 404, 409, 412]);
    await page.locator('dialog form > [role=alert]').waitFor();
  }

  async function dismiss(page) {
    await page.evaluate('document.querySelector("dialog")?.close()');
    await page.locator('dialog').waitFor({ state: 'detached' });
  }

  /** Both tabs fill in the same dialog. The first sends it over a bad network, which leaves the second stale. */
  async function tryDialog([page, other], path, found) {
    const values = samples();
    const openInOther = async () => {
      await showFresh(other, path);
      await (await find(other, found.name)).button.click();
      await untilIdle(other);
      await fillIn(other, values);
      await untilIdle(other);
    };
    await Promise.all([fillIn(page, values).then(() => untilIdle(page)), openInOther()]);
    await sendThroughFaults(page, page.locator('dialog [type=submit]'), page.getByRole('dialog'));
    await page.locator('dialog form').waitFor({ state: 'detached' });
    await sendStale(other);
    if (LAST.includes(found.label)) await page.waitForURL(({ pathname }) => pathname !== path);
    await dismiss(other);
  }

  const find = async (page, name) => (await buttonsOn(page, spared)).find((one) => one.name === name);

  /** A dangerous dialog is put off, unless it `mayDestroy`. */
  async function tryButton(tabs, path, found, mayDestroy) {
    const [page] = tabs;
    if (!found.opensDialog) {
      await sendThroughFaults(page, found.button, page.getByRole('main'));
      return 'sent';
    }
    await found.button.click();
    await untilIdle(page);
    const looks = await page.$$eval('dialog [type=submit]', (all) => all.map(({ className }) => className));
    const outcome = looks.length === 0 ? 'only shows' : looks.includes('danger') && !mayDestroy ? 'put off' : 'sent';
    if (outcome === 'sent') await tryDialog(tabs, path, found);
    await dismiss(page);
    return outcome;
  }

  test('takes effect once through a double press, a failed request and a lost answer, and is refused when stale', async () => {
    const page = await open(furnished.owner.client);
    await countReads(page.context());
    const tabs = [page, await page.context().newPage()];
    await Promise.all(tabs.map((tab) => tab.goto('/account')));
    const attempt = (path, found, mayDestroy) =>
      tryButton(tabs, path, found, mayDestroy).catch((cause) => {
        throw new Error(`${found.name} on ${path}`, { cause });
      });

    // Trying a button can bring up another, as Stop does Start. So a page is looked at again after each.
    const seen = new Set();
    const showOnly = new Set();
    const dangerous = [];
    async function tryAllOn(path, mayDestroy) {
      // A preview may rest on whether a rollout is under way.
      await rolloutsEnded();
      const keyOf = ({ name }) => `${shapeOf(path)} ${name}`;
      for (let outcome = 'sent'; ;) {
        if (outcome === 'sent') await showFresh(page, path);
        const left = (await buttonsOn(page, spared)).filter(
          (one) => !seen.has(keyOf(one)) && !showOnly.has(one.column) && !LAST.includes(one.label),
        );
        const found = left.find(({ label }) => label === FIRST) ?? left[0];
        if (found === undefined) return;
        seen.add(keyOf(found));
        outcome = await attempt(path, found, mayDestroy);
        if (outcome === 'put off') dangerous.push(keyOf(found));
        // The audit log has a button of another name in every row.
        if (outcome === 'only shows' && found.column) showOnly.add(found.column);
      }
    }
    const paths = await walkPages(page, { starts, org: furnished.org }, (path) => tryAllOn(path, false));
    for (const key of dangerous) seen.delete(key);
    for (const path of paths)
      if (dangerous.some((key) => key.startsWith(`${shapeOf(path)} `))) await tryAllOn(path, true);
    for (const [path, name] of [
      [`${furnished.home}/settings/environments`, LAST[0]],
      ['/account', `Your organizations: ${LAST[1]}`],
    ]) {
      await showFresh(page, path);
      await attempt(path, await find(page, name), true);
    }

    // A dialog that the walk cannot reach needs something in the furnished organization that brings it up.
    const files = readdirSync('apps/studio/src', { recursive: true }).filter((file) => /\.tsx?$/.test(file));
    const source = files.map((file) => readFileSync(`apps/studio/src/${file}`, 'utf8'));
    const sendable = [...source.join().matchAll(/\bapi\s*\.(?:call|send)\('(\w+)'/g)].map(([, name]) =>
      withoutScope(name),
    );
    expect([...new Set(sendable)].filter((name) => !sent.has(name) && !NOT_WALKED.includes(name))).toEqual([]);
  });
});
