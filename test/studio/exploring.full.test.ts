import { describe, expect, test } from 'vitest';
import { accessibilityFaults, chromiumPath, PHONE } from '../support/browser';
import { deployedAgent, useSharedInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { finished, scriptedWorkers } from '../support/scripted-worker';
import { times, until } from '../support/wait';
import { button, row, shows, useStudio } from './use-studio';

describe.runIf(chromiumPath)('Studio', () => {
  const site = useSharedInstallation();
  const open = useStudio(site);

  test('opens a held run at its Resolve button, draws its child and its wait, and keeps the doubt in a retry', async () => {
    const { agent, world } = await deployedAgent(site);
    const later = [...times(101, () => ({ name: 'later' })), { name: 'end', gate: 'end' }];
    const runId = await agent.submit([
      { child: [{ name: 'inner' }] },
      { name: 'nap', sleep: 50 },
      { together: [[{ name: 'pay', policy: 'hold', gate: 'never' }], later] },
    ]);
    await world.reached('pay');
    await world.reached('end');
    await until(async () => (await agent.get(runId)).stepCount > 103);
    await agent.signal(world.of('pay')[0]);
    world.open('end');
    await agent.becomes(runId, 'held');

    const page = await open(site.client, { viewport: PHONE });
    await page.goto(`/projects/${agent.project}/runs/${runId}`);
    const { y, height } = await button(page, 'Resolve').boundingBox();
    expect(y + height).toBeLessThan(PHONE.height);

    await page.getByLabel('Page of steps').selectOption('0');
    await page.getByRole('button', { name: /^Steps of the child/ }).click();
    await shows(row(page, 'inner'), 'completed');
    const barOf = (name) => row(page, name).locator('.span').boundingBox();
    const starts = await Promise.all(['script', 'inner', 'nap', 'pay'].map(async (name) => (await barOf(name)).x));
    expect(starts).toEqual(starts.toSorted((a, b) => a - b));
    expect(starts.at(-1)).toBeGreaterThan(starts[0]);
    const barsInSight = () => page.locator('.span').count();
    const all = await barsInSight();
    await until(
      async () => (await button(page, 'Zoom in').click(), barsInSight()),
      (bars) => bars < all,
    );

    await agent.call('cancelRun', { runId });
    await agent.ended(runId);
    const retry = await agent.call('retryRun', { runId, body: {} });
    await page.goto(`/projects/${agent.project}/runs/${retry.id}?step=pay`);
    await shows(row(page, 'pay'), 'cut off in the run before: it may have taken effect');
  });

  test('tells 200 steps of one name apart, and finds a run by a pasted id and by its tag', async () => {
    const { agent, worker } = await scriptedWorkers(site);
    const tag = `customer ${unique()}&%20`;
    const runId = await agent.submit([], { tags: [tag] });
    const resultOf = (at) => JSON.stringify({ bucket: 'the-same-long-start-'.repeat(5), file: `invoice-${at}.pdf` });
    const steps = times(200, (at) => finished(at, resultOf(at), { name: 'read' }));
    await worker.write((await worker.take()).token, steps, { outcome: 'completed' });

    const page = await open(site.client);
    await page.goto('/account');
    await page.getByRole('combobox', { name: 'Search' }).waitFor();
    await page.keyboard.press('/');
    await page.keyboard.insertText(`failed in ${runId}: timeout`);
    await page.keyboard.press('Enter');
    await shows(row(page, 'invoice-42.pdf'), /^….{0,16}42\.pdf/);
    await page.getByLabel('Name, input or result').fill('invoice-142');
    await page.keyboard.press('Enter');
    await row(page, 'invoice-142.pdf').getByRole('button').click();
    await shows(page.getByRole('dialog'), 'Step 142: read');
    await page.keyboard.press('Escape');

    await page.keyboard.press('Control+k');
    await page.keyboard.insertText(tag.slice(0, -2));
    await page.getByRole('option', { name: tag }).waitFor();
    expect(await accessibilityFaults(page)).toEqual([]);
    await page.keyboard.press('Enter');
    await page.waitForURL((url) => url.searchParams.get('tag') === tag);
    await row(page, 'completed').getByTitle(runId).waitFor();
  });

  test('reads and zooms the overview’s charts by keyboard, mouse and touch', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    // Seven runs in one minute, two hours ago. history.test.ts shows how such a row comes about.
    await site.sql(
      `INSERT INTO history_rollups (environment_id, minute, completed, failed)
       VALUES ($1, date_bin('30 min', now(), 'epoch') - interval '110 min', 5, 2)`,
      [(await agent.call('getEnvironment')).id],
    );
    const page = await open(site.client, { hasTouch: true, timezoneId: 'UTC' });
    await page.goto(`/projects/${agent.project}`);
    const chart = page.getByRole('group', { name: 'Runs', exact: true }).getByRole('slider');
    await page.getByRole('img', { name: '7 runs over time' }).locator('canvas').waitFor();
    const said = () => chart.getAttribute('aria-valuetext');
    const isZoomed = async () => (await button(page, 'Zoom out').getAttribute('aria-disabled')) === 'false';

    await chart.focus();
    await until(
      async () => (await page.keyboard.press('ArrowLeft'), said()),
      (text) => /:[03]0 to .*:[03]0; Completed 5; Cancelled 0; Failed 2$/.test(text),
    );
    for (let zooms = 0; zooms < 4; zooms++) await page.keyboard.press('+');
    await until(said, (text) => /:[14][45] to .*:[14][56];/.test(text));
    await page.keyboard.press('Escape');
    await until(isZoomed, (is) => !is);

    const { x, y, width } = await chart.boundingBox();
    await page.mouse.move(x + 10, y + 20);
    await shows(chart, 'Completed');
    await page.mouse.down();
    await page.mouse.move(x + width / 2, y + 20, { steps: 3 });
    await page.mouse.up();
    await page.getByRole('img', { name: '0 runs over time' }).waitFor();
    await button(page, 'Zoom to fit').click();

    const screen = await page.context().newCDPSession(page);
    const touch = (type, ...xs) =>
      screen.send('Input.dispatchTouchEvent', { type, touchPoints: xs.map((at) => ({ x: x + at, y: y + 20 })) });
    await until(isZoomed, (is) => !is);
    await touch('touchStart', 20);
    for (const at of [50, 80, 110]) await touch('touchMove', at);
    await touch('touchEnd');
    await until(isZoomed);
  });
});
