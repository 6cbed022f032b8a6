import { describe, expect, test } from 'vitest';
import { bulkActionOnce, inBulk, runsMatching, submitMany } from '../support/bulk';
import { http, useSharedInstallation } from '../support/fixtures';
import { scriptedWorkers, step } from '../support/scripted-worker';
import { until } from '../support/wait';

const site = useSharedInstallation();

const FAILURE = { outcome: 'failed', code: 'WORKFLOW_ERROR', message: 'no' };
const idsOf = async (agent, query) => (await runsMatching(agent, query)).map(({ id }) => id);

describe.concurrent('runs', () => {
  test('are found by a tag of any text, page by page and within their project', async () => {
    const [{ agent }, { agent: other }] = await Promise.all([scriptedWorkers(site, 0), scriptedWorkers(site, 0)]);
    const odd = `a&b=%20 {"x",NULL} 'é😀\\`;
    const tagged = await submitMany(agent, 3, { tags: ['customer:3', odd] });
    const [reported] = await submitMany(agent, 1, { workflow: 'report', tags: ['customer:3', 'customer:30'] });
    await Promise.all([submitMany(agent, 2), submitMany(other, 1, { tags: ['customer:3'] })]);

    expect(await idsOf(agent, { tag: odd })).toEqual(tagged);
    expect(await idsOf(agent, { tag: 'customer:3', workflow: 'report' })).toEqual([reported]);
    expect(await idsOf(agent, { tag: 'customer' })).toEqual([]);
    const page = (cursor) => agent.call('listRuns', { query: { tag: 'customer:3', limit: 3, cursor } });
    expect(await page((await page()).nextCursor)).toMatchObject({ items: [{ id: tagged[0] }], nextCursor: null });
    expect((await agent.cli('runs list --tag customer:30')).stdout.match(/run_\w+/g)).toEqual([reported]);
    expect((await agent.cli('runs list --tag a --tag b')).stderr).toContain('one tag at a time');
    expect((await agent.refusal('listRuns', { query: { tag: 'a\0' } })).errors).toMatchObject([{ field: 'tag' }]);

    await site.sql('DELETE FROM runs WHERE id = ANY($1)', [tagged]);
    const left = await site.sql('SELECT DISTINCT run_id FROM run_tags WHERE project_id = $1', [agent.projectId]);
    expect(left).toEqual([{ run_id: reported }]);
  });

  test('are cancelled and retried in bulk after a preview, once each, and lead to their retries', async () => {
    const { agent } = await scriptedWorkers(site, 0);
    const [runIds, [spared]] = [await submitMany(agent, 3, { tags: ['a'] }), await submitMany(agent, 1)];
    const preview = await agent.cli('runs cancel --tag a --dry-run');
    expect(preview.stdout).toMatch(/^3 runs will be cancelled\.\n\n.*\nown +script +3\n$/);
    for (const unclear of ['runs cancel --tag a', 'runs cancel --yes', `runs cancel ${spared} --dry-run`])
      expect((await agent.cli(unclear)).code).toBe(2);
    expect(await idsOf(agent, { status: 'cancelled' })).toEqual([]);

    expect((await agent.cli('runs cancel --tag a --yes')).stdout).toMatch(/is completed: 3 runs cancelled\.\n$/);
    expect(await idsOf(agent, { status: 'queued' })).toEqual([spared]);
    const byHand = await agent.call('retryRun', { runId: runIds[0], body: {} });
    expect(await idsOf(agent, { status: 'cancelled', retried: false })).toEqual(runIds.slice(1));

    const retry = (query) =>
      http(site)
        .post(`/v1/projects/${agent.projectId}/runs/retry?${query}`)
        .set('idempotency-key', agent.projectId)
        .send({ fromStart: true });
    const { body: started } = await retry('tag=a').expect(202);
    const twin = await agent.call('retryRuns', { query: { tag: 'a' }, body: { fromStart: true } });
    expect((await retry('tag=a')).body.id).toBe(started.id);
    expect((await retry('tag=b')).body.code).toBe('IDEMPOTENCY_KEY_REUSED');
    expect((await retry('tag=a&dryRun=true')).status).toBe(200);
    const ended = [await bulkActionOnce(agent, started), await bulkActionOnce(agent, twin)];
    expect([started.total, ended[0].done + ended[1].done]).toEqual([2, 2]);

    const retries = await runsMatching(agent, { tag: 'a', status: 'queued' });
    expect(retries.map(({ retryOf }) => retryOf)).toEqual(runIds);
    const retried = await runsMatching(agent, { retried: true });
    expect(retried.map(({ retriedBy }) => retriedBy)).toEqual(retries.map(({ id }) => id));
    expect((await agent.cli(['runs', 'show', runIds[0]])).stdout).toContain(`Retried by: ${byHand.id}`);
    expect((await agent.call('listProjectAuditEntries', { query: { target: started.id } })).items).toMatchObject([
      { action: 'retry_runs', after: { tag: 'a', fromStart: true, total: 2 } },
    ]);
  });

  test('of a family are retried through their topmost failed ancestor', async () => {
    const { agent, worker } = await scriptedWorkers(site, 1, {}, [{ features: ['waits'], workflows: [] }]);
    const child = (index) =>
      step(index, { kind: 'child', name: 'echo', status: 'waiting', calledAfter: 0, child: { tags: ['child'] } });
    const top = await agent.submit([]);
    const { token: topToken } = await worker.take();
    await worker.write(topToken, [child(0)]);
    const { token: middleToken } = await worker.take();
    await worker.write(middleToken, [child(0), child(1), child(2)]);
    for (const { token } of [await worker.take(), await worker.take()]) await worker.write(token, [], FAILURE);
    for (const token of [middleToken, topToken]) await worker.write(token, [], FAILURE);
    await until(async () => (await idsOf(agent, { status: 'cancelled' })).length === 1);

    const query = { tag: 'child' };
    const preview = () => agent.call('retryRuns', { query: { ...query, dryRun: true } });
    expect(await preview()).toMatchObject({ matched: 4, total: 1, workflows: [{ workflow: 'script', count: 1 }] });
    expect(await inBulk(agent, 'retryRuns', query)).toMatchObject({ done: 1, skippedCount: 0 });
    expect(await runsMatching(agent, { status: 'queued' })).toMatchObject([{ retryOf: top }]);
    expect((await preview()).total).toBe(0);
  });

  test('that are made after the request are left alone, and a retry waits for a worker to let go', async () => {
    const { agent, worker } = await scriptedWorkers(site);
    const runId = await agent.submit([]);
    const { token } = await worker.take();
    const cancelling = await agent.call('cancelRuns');
    const later = await agent.submit([]);
    expect(await bulkActionOnce(agent, cancelling)).toMatchObject({ status: 'completed', done: 1 });
    expect((await agent.get(later)).status).toBe('queued');

    const [stopped, retrying] = [await agent.call('retryRuns'), await agent.call('retryRuns')];
    await agent.call('cancelRun', { runId: later });
    expect((await agent.cli(['runs', 'bulk', 'stop', stopped.id])).stdout).toContain('is stopped: 0 runs of 1 retried');
    await bulkActionOnce(agent, retrying, ({ message }) => message === `A worker is still stopping ${runId}.`);
    await worker.write(token, [], { outcome: 'released' });
    expect(await bulkActionOnce(agent, retrying)).toMatchObject({ status: 'completed', done: 1, message: null });
    expect(await idsOf(agent, { retried: true })).toEqual([runId]);
  });
});
