import { expect, test } from 'vitest';
import { newServiceToken } from '../access/requests';
import { fixEnded } from '../support/fix';
import { deployedAgent, endReasons, useSharedInstallation } from '../support/fixtures';
import { does } from '../support/moves';
import { scriptedWorkers } from '../support/scripted-worker';
import { times } from '../support/wait';

const site = useSharedInstallation();

test('a fix names the call that must be repeated, needs the right to resize, and retries the run once', async () => {
  const { agent, world } = await deployedAgent(site);
  const failed = await agent.run([{ name: 'plan' }, does('allocate', 300, { policy: 'default' })]);
  const { incidentId } = failed.error;
  const incident = () => agent.call('getIncident', { incidentId });

  const preview = await agent.call('fixIncident', { incidentId, body: {}, query: { dryRun: true } });
  expect(preview).toMatchObject({
    change: { from: { size: { name: 'micro' } }, to: { size: { name: 'small-1x' } } },
    waitsForRollout: true,
    runIds: [],
    unknownCalls: [{ runId: failed.id, stepId: '1', name: 'allocate' }],
    progress: null,
  });
  const { token } = await newServiceToken(agent, ['read', 'run']);
  const asToken = (body) => site.clientFor(token).call('fixIncident', { incidentId, body });
  await expect(asToken({})).rejects.toMatchObject({ problem: { code: 'SERVICE_TOKEN_CANNOT_RESIZE' } });
  expect((await agent.refusal('fixIncident', { incidentId, body: { size: 'huge' } })).code).toBe('SIZE_UNKNOWN');
  expect(await incident()).toMatchObject({ status: 'open', fix: null });

  const { code, stdout } = await agent.cli(`incidents fix ${incidentId} --yes`);
  expect([code, stdout]).toEqual([
    1,
    expect.stringMatching(/unless its call to allocate is repeated.*--repeat-unknown/s),
  ]);
  expect(await incident()).toMatchObject({ status: 'open', fix: { status: 'failed', retries: [] } });

  // No setting is left to change, so a service token may do the rest.
  await Promise.all(times(3, () => asToken({ repeatUnknown: true })));
  const { status, fix } = await fixEnded(agent, incidentId);
  expect([status, fix.status, fix.retries.length]).toEqual(['closed', 'completed', 1]);
  expect(endReasons(await agent.get(fix.retries[0].id))).toEqual(['finished']);
  expect((await asToken({ repeatUnknown: true })).runIds).toEqual([]);
  expect([world.of('plan').length, world.of('allocate').length]).toEqual([1, 2]);

  const { items } = await agent.call('listProjectAuditEntries', { query: { action: 'fix_incident' } });
  expect(items.map(({ outcome }) => outcome).reverse()).toEqual(['refused', 'refused', ...times(5, () => 'done')]);
  expect(items.at(-3)).toMatchObject({ target: incidentId, before: { size: 'micro' }, after: { size: 'small-1x' } });
});

test('a light run beside a hog is reported as light, and one that was not measured as its worker', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const shared = { outcome: 'completed', peakMemoryMib: 900, baseMemoryMib: 30, runsOnWorker: 2 };
  const play = async (workflow, ownMemoryMib) => {
    await agent.submit([], { workflow });
    await worker.write((await worker.take()).token, [], { ...shared, ownMemoryMib });
    const { workflows } = await agent.call('getUsage');
    return Object.fromEntries(workflows.map((one) => [one.workflow, [one.peaks.maxMib, one.activity.peakMemoryMib]]));
  };
  await play('script', 820);
  expect(await play('echo', 50)).toEqual({ script: [850, 850], echo: [80, 80] });
  expect(await play('echo', undefined)).toEqual({ script: [850, 850], echo: [900, 900] });
});
