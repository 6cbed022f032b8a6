import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { accessibilityFaults, chromiumPath } from '../support/browser';
import { deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { quickMember } from '../support/members';
import { times, until } from '../support/wait';
import { ask, button, link, row, shows, useStudio } from './use-studio';

describe.runIf(chromiumPath)('Studio', () => {
  const site = useInstallation();
  const open = useStudio(site);

  test('goes from the sign-in link through a kill, its incident, a new size and the rollout, to the retried run', async () => {
    const { agent, world } = await deployedAgent(site);
    const page = await open();
    await page.goto(/Sign in to Studio.*: (\S+)/.exec(site.controller.stdout)[1]);
    await shows(page.getByRole('article', { name: 'production' }), 'healthy');
    expect(page.url()).toBe(`${site.url}/projects/${agent.project}`);

    await agent.submit([
      { name: 'plan' },
      { name: 'search_logs', policy: 'idempotent_retry', does: 'allocate', amount: 300 },
    ]);
    await link(page, /A worker of production died on Micro/).click();
    await row(page, 'culprit').getByText('failed').waitFor();
    expect(await row(page.getByRole('group', { name: 'Deaths' }), 'search_logs').count()).toBe(3);

    await button(page, 'Fix and retry').click();
    const dialog = page.getByRole('dialog');
    await shows(dialog, 'Running workers will be replaced');
    await shows(dialog, 'production: Micro → Small 1x');
    expect(await accessibilityFaults(page)).toEqual([]);
    await button(dialog, 'Apply the fix').dblclick();
    await shows(dialog, 'The fix is applied, and 1 retried run completed.');
    await link(dialog, /^run_/).click();

    await page.locator('.page-head').getByText('completed').waitFor();
    await shows(row(page, 'plan'), 'kept from the run before');
    await shows(row(page, 'Attempt 1'), 'Small 1x');
    await shows(row(page, 'Attempt 1'), 'own memory');
    expect(world.of('plan')).toHaveLength(1);

    await link(page, 'Deployments').click();
    await shows(row(page, 'resize'), 'Small 1x');
    await link(page, 'Incidents').click();
    await shows(row(page, 'out of memory'), 'closed');
    await link(page, 'Memory').click();
    await page.getByRole('img', { name: /with 3 kills/ }).waitFor();
    const need = row(page.getByRole('group', { name: 'Needs of workflows' }), 'script');
    await ask(need, 'Reset');
    await shows(page, 'No run has been measured');
  });

  test('refuses a size past the quota with its fixes, and applies a preview only while it holds', async () => {
    const { agent } = await deployedAgent(site, { quota: { cpuMillis: 4000, memoryMib: 2048 } });
    await site.call('createSize', {
      body: { name: 'old', label: 'Old', cpuMillis: 250, memoryMib: 300, offered: false },
    });
    await agent.call('createEnvironment', { body: { name: 'own', hosting: 'customer' } });
    const page = await open(site.client);
    await page.goto(`/projects/${agent.project}/settings/environments`);
    await shows(row(page, 'staging'), /Small 2x.*Not set here: from the installation’s default/);
    await shows(row(page, 'Customer-hosted'), 'own');
    expect(await button(row(page, 'Customer-hosted'), 'Change size').count()).toBe(0);

    await button(row(page, 'production'), 'Change size').click();
    const dialog = page.getByRole('dialog');
    await dialog.getByRole('radio', { name: /Old.*retired/ }).waitFor();
    await dialog.getByRole('radio', { name: /Medium 1x.*past quota/ }).check();
    await shows(dialog.getByRole('alert'), /Medium 1x does not fit the quota/);
    await shows(dialog, 'berthage worker-size set small-2x --env production');
    expect(await button(dialog, 'Change size').isDisabled()).toBe(true);

    await dialog.getByRole('radio', { name: /Small 1x/ }).check();
    await shows(dialog, 'Micro → Small 1x');
    await agent.call('updateEnvironment', { body: { maxReplicas: 2 } });
    await button(dialog, 'Change size').click();
    await shows(dialog, 'nothing was applied');
    await shows(dialog, '1.5 vCPU, 1.5 GB');
    expect((await agent.call('getEnvironment')).size.name).toBe('micro');
    await button(dialog, 'Change size').click();
    await shows(dialog, 'The new workers have taken over.');
    expect((await agent.call('getEnvironment')).size.name).toBe('small-1x');
  });

  test('offers a viewer no way to change anything', async () => {
    const { agent, deployment } = await deployedAgent(site);
    const run = await agent.run([{ name: 'hog', does: 'allocate', amount: 300, policy: 'default' }]);
    await agent.call('setProjectSecret', { name: 'KEY', body: { value: 'value' }, query: { restart: false } });
    const page = await open((await quickMember(site, 'default', 'viewer')).client);
    const at = `/projects/${agent.project}`;
    for (const [path, sign] of [
      [at, 'Needs attention'],
      [`${at}/runs`, 'script'],
      [`${at}/runs/${run.id}`, 'it may have taken effect'],
      [`${at}/deployments/${deployment.id}`, 'this one'],
      [`${at}/incidents/${run.error.incidentId}`, 'culprit'],
      [`${at}/memory`, 'Advised'],
      [`${at}/settings/environments`, 'Micro'],
      [`${at}/settings/secrets`, 'KEY'],
      [`${at}/settings/members`, 'the organization'],
      [`${at}/settings/tokens`, 'This needs the role admin'],
      [`${at}/settings/webhooks`, 'This needs the role admin'],
      [`${at}/settings/audit`, 'This needs the role admin'],
      ['/orgs/default/members', 'owner'],
      ['/operator', 'no such page'],
    ]) {
      await page.goto(path);
      await shows(page.getByRole('main'), sign);
      const offered = await page.getByRole('main').getByRole('button').allInnerTexts();
      expect([path, offered.filter((name) => !['', 'Copy', 'Estimate', 'hog'].includes(name))]).toEqual([path, []]);
    }
  });

  test('shows a rollout with old and new workers, and promotes and rolls back', async () => {
    const { agent, world, deployment } = await deployedAgent(site);
    const waits = `() => fetch('${world.url}/effect', { method: 'POST', body: '{"gate": "start"}' })`;
    const { id } = await agent.call('deploy', {
      body: { artifactId: await agent.upload(version({ atStartUp: waits })) },
    });
    const page = await open(site.client);
    await page.goto(`/projects/${agent.project}/deployments/${id}`);
    await shows(page.locator('dd').filter({ hasText: 'Micro' }), 'rolling out');
    await Promise.all([shows(row(page, 'this one'), 'starting'), shows(row(page, 'earlier'), 'ready')]);
    world.open('start');
    await Promise.all([shows(row(page, 'this one'), 'ready'), shows(row(page, 'earlier'), 'planned stop')]);

    await ask(page, 'Roll back');
    await shows(page, 'rollback');
    await ask(page, 'Promote', { To: { option: 'staging' } });
    await shows(page, 'Deployment to staging');
    const [promoted] = (await agent.call('listDeployments')).items;
    expect(promoted).toMatchObject({ environment: 'staging', artifactId: deployment.artifactId });
  });

  test('starts, cancels, retries and resolves runs, with large numbers intact', async () => {
    const { agent, world } = await deployedAgent(site);
    const page = await open(site.client);
    await page.goto(`/projects/${agent.project}/runs`);
    await ask(page, 'Start a run', { Workflow: 'echo', Input: '{"id": 9007199254740993}' });
    await shows(page.getByRole('group', { name: 'Input' }), '"id": 9007199254740993');

    const runId = await agent.submit([
      { name: 'first' },
      { name: 'pay', policy: 'hold', gate: 'never' },
      { name: 'last', gate: 'last' },
    ]);
    await agent.signal((await world.reached('pay'))[0]);
    await link(page, 'Overview').click();
    await link(page, /waits to be told what became of a call/).click();
    await ask(page, 'Resolve', { 'took effect': true, Result: '"paid"' });
    await Promise.all([
      shows(row(page, 'first'), 'replayed once'),
      shows(row(page, 'pay'), 'then resolved'),
      shows(row(page, 'last'), 'running'),
    ]);
    await button(page, 'pay').click();
    await shows(page.getByRole('dialog').getByRole('group', { name: 'Result' }), '"paid"');
    await page.keyboard.press('Escape');

    await ask(page, 'Cancel run');
    await until(
      () => agent.get(runId),
      ({ status, attempts }) => status === 'cancelled' && attempts.at(-1).endedAt,
    );
    world.open('last');
    await ask(page, 'Retry');
    await page.locator('.page-head').getByText('completed').waitFor();

    await link(page, 'Runs').click();
    await page.getByLabel('Status').selectOption('cancelled');
    await until(
      () => row(page, 'production').allInnerTexts(),
      (rows) => rows.length === 1 && rows[0].includes('cancelled'),
    );
  });

  test('pages through a long journal, and applies advice', async () => {
    const { agent } = await deployedAgent(site);
    const moves = [
      ...times(120, (at) => ({ name: `step ${at}` })),
      { name: 'hog', does: 'allocate', amount: 300, policy: 'default' },
    ];
    const { id } = await agent.run(moves);
    const page = await open(site.client);
    await page.goto(`/projects/${agent.project}/runs/${id}`);
    await shows(row(page, 'hog'), 'unknown outcome');
    await button(page, 'Previous').click();
    await shows(page, 'step 99');

    await link(page, 'Memory').click();
    await button(page, 'Apply').click();
    await button(page.getByRole('dialog'), 'Apply').click();
    await shows(page.getByRole('dialog'), 'The new workers have taken over.');
    expect((await agent.call('getEnvironment')).size.name).toBe('small-1x');
    await button(page, 'Close').click();
    await button(page, 'Estimate').click();
    await shows(page, '2 nodes, of which 1 may be lost.');
  });

  test('can be worked with the keyboard alone, and gives the focus back', async () => {
    const { agent } = await newAgent(site);
    const page = await open(site.client);
    await page.goto(`/projects/${agent.project}/settings/environments`);
    await shows(page, 'Project default');
    const focused = () => page.evaluate('document.activeElement.innerText');
    await until(
      async () => (await page.keyboard.press('Tab'), focused()),
      (text) => text === 'Change default',
    );
    await page.keyboard.press('Enter');
    await shows(page.getByRole('dialog'), 'No running worker is replaced');
    await page.keyboard.press('ArrowDown');
    await shows(page.getByRole('dialog'), 'staging: Small 2x → Micro');
    await page.keyboard.press('Enter');
    await shows(page.getByRole('dialog'), 'The size is set.');
    await page.keyboard.press('Escape');
    await until(focused, (text) => text === 'Change default');
    expect((await agent.call('getSizeSettings')).default.name).toBe('micro');
  });
});
