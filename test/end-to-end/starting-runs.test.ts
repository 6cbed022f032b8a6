import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RawJson } from '@berthage/contracts';
import { describe, expect, test } from 'vitest';
import { http, newAgent, useSharedInstallation } from '../support/fixtures';
import { scriptedWorkers } from '../support/scripted-worker';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

const runsOf = async (agent) => (await agent.call('listRuns', { query: { limit: 1000 } })).items;

describe('a submission', () => {
  test('keeps its tags and its key, also when it is retried', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const { stdout } = await agent.cli('run echo --env own --no-wait --tag a:1 --tag b --tag b --concurrency-key k');
    const runId = stdout.trim();
    await agent.call('cancelRun', { runId });
    const expected = { tags: ['a:1', 'b'], concurrencyKey: 'k' };
    expect(await agent.get(runId)).toMatchObject(expected);
    expect(await agent.call('retryRun', { runId, body: {} })).toMatchObject(expected);
    expect((await agent.cli(`runs show ${runId}`)).stdout).toContain('Tags: a:1, b');

    const tooMany = { workflow: 'echo', tags: times(11, (at) => `t${at}`) };
    expect((await agent.refusal('submitRun', { body: tooMany })).detail).toContain('at most 10');
  });
});

describe('a batch', () => {
  test('starts 1,000 runs in order, once for its idempotency key, with their inputs as written', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const body = `{"runs":[${times(1000, (at) => `{"workflow":"w${at}","input":9007199254740993}`).join()}]}`;
    const send = () =>
      http(site)
        .post(`${agent.path}/run-batches`)
        .set('idempotency-key', agent.projectId)
        .type('json')
        .send(body)
        .expect(202);
    const { items } = (await send()).body;

    expect(items.map(({ workflow }) => workflow)).toEqual(times(1000, (at) => `w${at}`));
    expect((await send()).body.items).toEqual(items);
    expect((await agent.call('getBacklog')).environments.at(-1).queued).toBe(1000);
    expect((await agent.send('getRun', { runId: items[999].id })).text).toContain('"input":9007199254740993');
  });

  test('starts none if one is refused, and names that one', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const runs = [{ workflow: 'echo' }, { workflow: 'echo', memoryMib: 100 }];
    expect(await agent.refusal('submitRunBatch', { body: { runs } })).toMatchObject({
      code: 'SIZE_NOT_APPLICABLE',
      detail: expect.stringContaining('runs.1'),
    });
    expect(await runsOf(agent)).toEqual([]);
  });

  test('is what the CLI makes of a file of inputs', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const file = join(site.folder, 'inputs.jsonl');
    writeFileSync(file, '\ufeff{"n":1}\r\n\r\n{"n":2}\r\n');
    const { stdout } = await agent.cli(['runs', 'batch', 'echo', '--env', 'own', '--inputs', file, '--tag', 'import']);
    const runs = await Promise.all(stdout.match(/run_\w+/g).map((id) => agent.get(id)));
    expect(runs).toMatchObject([{ input: { n: 1 }, tags: ['import'] }, { input: { n: 2 } }]);
  });
});

describe('a schedule', () => {
  const yearly = { cron: '0 0 1 1 *', workflow: 'echo' };

  /** Makes the schedule overdue, as an outage would, and waits for the tick. */
  async function tick(agent, name = 'job') {
    const { id } = await agent.call('getEnvironment');
    await site.sql(
      `UPDATE schedules SET next_at = now() - interval '3 years', last_tick = NULL WHERE environment_id = '${id}'`,
    );
    return until(async () => (await agent.call('getSchedule', { name })).lastTick);
  }

  test('ticks by the clock, with its input as written', async () => {
    const { agent, worker } = await scriptedWorkers(site);
    const body = { cron: ' *  * * * * * ', workflow: 'echo', input: new RawJson('{"n": 9007199254740993}') };
    const { nextAt, cron } = await agent.call('setSchedule', { name: 'job', body });
    const { runId, input } = await worker.take();

    expect([cron, input]).toEqual(['* * * * * *', '{"n": 9007199254740993}']);
    const run = await agent.get(runId);
    expect(run.schedule).toBe('job');
    expect(Date.parse(run.createdAt)).toBeGreaterThanOrEqual(Date.parse(nextAt));
  });

  test('makes up for one missed tick, and skips while a run or its retry has not ended unless it allows overlap', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const { nextAt } = await agent.call('setSchedule', { name: 'job', body: yearly });
    const { runId } = await tick(agent);
    expect(await runsOf(agent)).toMatchObject([{ id: runId }]);
    expect((await agent.call('getSchedule', { name: 'job' })).nextAt).toBe(nextAt);

    await agent.call('cancelRun', { runId });
    const retry = await agent.call('retryRun', { runId, body: {} });
    expect(await tick(agent)).toMatchObject({
      outcome: 'skipped',
      reason: `The earlier run ${retry.id} has not ended.`,
    });

    await agent.call('setSchedule', { name: 'job', body: { ...yearly, overlap: 'allow' } });
    expect(await tick(agent)).toMatchObject({ outcome: 'started' });
    expect(await runsOf(agent)).toHaveLength(3);
  });

  test('says why a tick started nothing: not deployed, stopped or suspended', async () => {
    const org = `o-${Date.now().toString(36)}`;
    await site.call('createOrg', { body: { slug: org } });
    const { agent } = await newAgent(site, { org });
    await agent.call('setSchedule', { name: 'job', body: yearly });
    expect(await tick(agent)).toMatchObject({ outcome: 'refused', reason: expect.stringContaining('deploy') });

    await agent.deploy();
    const misspelt = { name: 'job', body: { ...yearly, workflow: 'ecko' } };
    expect(await agent.refusal('setSchedule', misspelt)).toMatchObject({ code: 'WORKFLOW_UNKNOWN' });
    await agent.call('stopEnvironment');
    expect(await tick(agent)).toMatchObject({ outcome: 'skipped', reason: 'production is stopped.' });

    const { id } = await agent.call('getEnvironment');
    await site.call('updateOrg', { org, body: { suspended: true } });
    await site.sql(`UPDATE schedules SET next_at = now(), last_tick = NULL WHERE environment_id = '${id}'`);
    await until(
      async () => (await site.sql(`SELECT last_tick FROM schedules WHERE environment_id = '${id}'`))[0].last_tick,
    );
    await site.call('updateOrg', { org, body: { suspended: false } });
    expect((await agent.call('getSchedule', { name: 'job' })).lastTick.reason).toBe('The organization is suspended.');
    expect(await runsOf(agent)).toEqual([]);
  });

  test('is set, paused, resumed, listed and deleted with the CLI', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const schedule = async (...args) => (await agent.cli(['schedule', ...args, '--env', 'own'])).stdout;
    const settings = ['--cron', '0 9 1 1 *', '--timezone', 'Asia/Tokyo', '--workflow', 'echo', '--input', '[1]'];

    expect(await schedule('set', 'job', ...settings)).toMatch(
      /job +0 9 1 1 \* +Asia\/Tokyo +echo +\d{4}-01-01T00:00:00Z/,
    );
    expect(await schedule('pause', 'job')).toContain('paused');
    expect(await agent.call('getSchedule', { name: 'job' })).toMatchObject({ paused: true, nextAt: null, input: [1] });
    expect(await schedule('resume', 'job')).toContain('-01-01T00:00:00Z');
    const { runId } = await tick(agent);
    expect(await schedule('list')).toContain(`started ${runId}`);
    await schedule('delete', 'job', '--yes');
    expect(await schedule('list')).toContain('own has no schedules');
  });

  test('with a bad name, line or zone is refused with the cause', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const refusal = async (name, fields) =>
      (await agent.refusal('setSchedule', { name, body: { ...yearly, ...fields } })).detail;
    expect(await refusal('every day')).toContain('letters, digits');
    expect(await refusal('job', { cron: '0 25 * * *' })).toContain('got value 25');
    expect(await refusal('job', { timezone: 'Berlin' })).toContain('"Berlin" is not a time zone');
  });
});
