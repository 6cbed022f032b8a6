import { expect, test } from 'vitest';
import { useSharedInstallation } from '../support/fixtures';
import { finished, scriptedWorkers } from '../support/scripted-worker';
import { times } from '../support/wait';
import { holdLocks, submitWithKey, tracked } from './support';

// Each lock is held until the other tenant's work is done, so work that waited for it would never end.
const site = useSharedInstallation();

const leave = (worker) => worker.client.call('workerLeave', { body: { reason: 'drained' } });

test("a locked project, with more jobs than there are slots and more requests than connections, holds up nobody else's", async () => {
  const [locked, other] = await Promise.all([scriptedWorkers(site, 8), scriptedWorkers(site)]);
  const [lockedRunId, otherRunId] = [await locked.agent.submit([]), await other.agent.submit([])];
  await Promise.all([locked.worker.take(), other.worker.take()]);

  const lock = await holdLocks(site.databaseUrl, 'SELECT FROM projects WHERE id = $1 FOR NO KEY UPDATE', [
    locked.agent.projectId,
  ]);
  await Promise.all(locked.workers.map(leave));
  await lock.blocks('lock-project');
  const changes = times(24, (at) => tracked(locked.agent.call('updateEnvironment', { body: { concurrency: at + 1 } })));

  await leave(other.worker);
  await other.agent.becomes(otherRunId, 'queued');
  expect((await other.agent.call('cancelRun', { runId: otherRunId })).status).toBe('cancelled');
  // Four requests and one job.
  expect((await lock.blocked()).length).toBeLessThanOrEqual(5);
  expect(changes.filter(({ isSettled }) => isSettled)).toEqual([]);
  expect((await locked.agent.get(lockedRunId)).status).toBe('running');

  await lock.release();
  await Promise.all(changes);
  expect((await locked.agent.becomes(lockedRunId, 'queued')).attempts).toHaveLength(1);
  const audited = await locked.agent.call('listProjectAuditEntries', { query: { action: 'update_environment' } });
  expect(audited.items).toHaveLength(24);
});

test("a locked run holds up its own write, its repeated submission and its timeout, and no other run's", async () => {
  const [own, other] = await Promise.all([scriptedWorkers(site), scriptedWorkers(site)]);
  const submitOnce = async () => (await submitWithKey(own.agent, { workflow: 'script' })).body;
  const { id: runId } = await submitOnce();
  const { token } = await own.worker.take();
  await own.agent.submit([]);
  const neighbour = await own.worker.take();
  const overdueId = await own.agent.submit([], { timeoutMs: 1000 });

  const lock = await holdLocks(site.databaseUrl, "UPDATE runs SET warnings = '{}' WHERE id = ANY($1)", [
    [runId, overdueId],
  ]);
  const written = tracked(own.worker.write(token, [finished(0, '1')], { outcome: 'completed' }));
  const repeated = tracked(submitOnce());
  await Promise.all([lock.blocks('apply-writes'), lock.blocks('submit-runs')]);

  expect(await own.worker.write(neighbour.token, [], { outcome: 'completed' })).toEqual([]);
  const otherRunId = await other.agent.submit([]);
  await other.worker.play([1, 2]);
  expect((await other.agent.get(otherRunId)).status).toBe('completed');
  expect((await other.agent.run([], { timeoutMs: 1000 })).error.code).toBe('TIMED_OUT');
  expect([written.isSettled, repeated.isSettled]).toEqual([false, false]);

  await lock.release();
  expect([await written, (await repeated).id]).toEqual([[], runId]);
  expect(await own.agent.get(runId)).toMatchObject({ status: 'completed', stepCount: 1 });
  expect((await own.agent.ended(overdueId)).error.code).toBe('TIMED_OUT');
});
