import { describe, expect, test } from 'vitest';
import { useSharedInstallation } from '../support/fixtures';
import { scriptedWorkers, step } from '../support/scripted-worker';
import { until } from '../support/wait';

const site = useSharedInstallation();

const HOUR_MS = 3_600_000;
const wait = (index, kind, fields) => step(index, { kind, status: 'waiting', calledAfter: 0, ...fields });

async function withWorker(workflows = []) {
  const { agent, workers } = await scriptedWorkers(site, 1, { concurrency: 4 }, [{ features: ['waits'], workflows }]);
  return { agent, worker: workers[0] };
}

describe.concurrent('the CLI', () => {
  test('shows what a run waits for, its family, and the command that answers it', async () => {
    const { agent, worker } = await withWorker();
    const runId = await agent.submit([]);
    const waits = [wait(0, 'child', { name: 'echo', input: '1' }), wait(1, 'signal', { name: "it's ok" })];
    await worker.write((await worker.take()).token, waits, { outcome: 'waiting' });
    const childId = (await agent.steps(runId))[0].childRunId;

    const { stdout } = await site.cli(['runs', 'show', runId]);
    expect(stdout).toContain(`Status: waiting for a signal until ${(await agent.get(runId)).wakeAt} (in 366 days)`);
    expect(stdout).toContain(`Children: 1 (berthage runs list --parent ${runId})`);
    expect(stdout).toContain(`berthage runs signal ${runId} 'it'\\''s ok' --step 1 --value JSON`);
    expect(stdout).toContain('left_to_wait');
    expect(stdout).not.toContain('planned');
    expect((await site.cli(['runs', 'show', childId])).stdout).toContain(`Parent: ${runId}`);
    const listed = async (flags) => (await agent.cli(`runs list ${flags}`)).stdout.match(/^run_\w+/gm);
    expect([await listed(`--parent ${runId}`), await listed('--waiting-for signal')]).toEqual([[childId], [runId]]);

    const signal = (...words) => site.cli(['runs', 'signal', runId, ...words]);
    expect((await signal('other')).stdout).toContain('stored until it does');
    expect((await signal('other', '--value', '{')).stderr).toContain('--value is not JSON');
    expect((await signal("it's ok", '--step', '1', '--value', '[1]')).stdout).toContain(`Step 1 of ${runId} took`);
    expect(await signal("it's ok", '--step', '1')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('has ended'),
    });
    expect((await agent.call('getStep', { runId, stepId: '1' })).result).toEqual([1]);
  });

  test('starts a run at a time or after a duration, and refuses what is neither', async () => {
    const { agent } = await withWorker();
    const start = (time, words = 'run echo --no-wait') =>
      agent.cli([...`${words} --json --env ${agent.environment}`.split(' '), '--start-at', time], { input: '1\n' });
    const before = Date.now();
    const inTwoHours = Date.parse(JSON.parse((await start('2h')).stdout).wakeAt) - 2 * HOUR_MS;
    expect([inTwoHours >= before, inTwoHours <= Date.now()]).toEqual([true, true]);
    const day = new Date(before + 72 * HOUR_MS).toISOString().slice(0, 10);
    const { items } = JSON.parse((await start(`${day} 09:00+02:00`, 'runs batch echo --inputs -')).stdout);
    expect(items).toMatchObject([{ status: 'waiting', wakeAt: `${day}T07:00:00.000Z` }]);

    for (const time of ['5', 'tomorrow 9', '2020-02-30T09:00Z', '2020-13-01T09:00Z', '2020-01-01T25:00Z'])
      expect((await start(time)).stderr, time).toContain('It must be a time such as');
    expect((await start('99999999999d')).stderr).toContain('within 366 days');
    expect((await agent.call('getBacklog')).environments.at(-1)).toMatchObject({
      queued: 0,
      waiting: 2,
      isWaitingCapped: false,
    });
  });
});

describe.concurrent('usage', () => {
  const complete = async (worker) => worker.write((await worker.take()).token, [], { outcome: 'completed' });

  test('counts a wait as the share of a worker that it gave up, before and after the roll-up', async () => {
    const { agent, worker } = await withWorker();
    const runId = await agent.submit([]);
    await worker.write((await worker.take()).token, [wait(0, 'signal', { name: 'go' })], { outcome: 'waiting' });
    await site.sql(`UPDATE attempts SET ended_at = ended_at - interval '8 hours' WHERE run_id = $1`, [runId]);
    await agent.call('signalRun', { runId, body: { name: 'go' } });
    await complete(worker);
    const { activity, environmentId } = await agent.call('getUsage');
    expect(activity.savedWorkerHours).toBeCloseTo(8 / 4, 1);
    await until(
      () => site.sql('SELECT sum(runs) AS runs FROM usage_rollups WHERE environment_id = $1', [environmentId]),
      ([{ runs }]) => runs === 1,
    );
    expect((await agent.cli(`usage --env ${agent.environment}`)).stdout).toMatch(/Waiting saved 2\.0\d worker-hours/);
    expect((await agent.cli('usage')).stdout).toMatch(/^Total .* 2\.0\d$/m);
  });

  test('counts no time before a run’s start, or behind a concurrency limit, as time in the queue', async () => {
    const { agent, worker } = await withWorker([{ name: 'echo', concurrency: { total: 1 } }, { name: 'script' }]);
    const echo = { workflow: 'echo' };
    const runIds = [
      await agent.submit([], echo),
      await agent.submit([], echo),
      await agent.submit([], { startAt: new Date(Date.now() + 300).toISOString() }),
    ];
    await site.sql(`UPDATE runs SET created_at = created_at - interval '1 hour' WHERE id = ANY($1)`, [runIds]);
    for (let left = runIds.length; left > 0; left--) await complete(worker);
    const { activity } = await agent.call('getUsage');
    expect(activity).toMatchObject({ runs: 3, savedWorkerHours: 0 });
    expect(activity.maxQueueMs).toBeLessThan(HOUR_MS);
  });
});
