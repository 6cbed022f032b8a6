import pg from 'pg';
import { expect, test } from 'vitest';
import { onTestFinished } from '../support/current-test';
import { useSharedInstallation } from '../support/fixtures';
import { finished, managedScriptedWorker, scriptedWorkers, step } from '../support/scripted-worker';
import { times, until } from '../support/wait';

const site = useSharedInstallation();
const stale = (token) => [{ token, code: 'STALE_ATTEMPT', declined: [] }];

test('a write with an old attempt token is refused, and changes nothing', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const [{ token: old }] = (await worker.claim(0)).attempts;
  await worker.write(old, [finished(0, '"first"')], { outcome: 'released' });
  const [current] = (await worker.claim(1)).attempts;
  expect(current).toMatchObject({ runId, number: 2, hasJournal: true });
  expect(current.journal).toMatchObject({ settled: [{ result: '"first"' }], more: false });

  expect(await worker.write(old, [finished(1, '"late"')], { outcome: 'completed', output: '"late"' })).toEqual(
    stale(old),
  );
  await expect(worker.client.call('workerJournal', { body: { token: old, after: 0 } })).rejects.toMatchObject({
    problem: { status: 409, code: 'STALE_ATTEMPT' },
  });
  expect(
    (await worker.client.call('workerJournal', { body: { token: current.token, after: 0 } })).settled,
  ).toMatchObject([{ result: '"first"' }]);
  expect((await agent.get(runId)).status).toBe('running');
});

test("a worker cannot write to another's run, or use the rest of the API", async () => {
  const { agent, workers } = await scriptedWorkers(site, 2);
  await agent.submit([]);
  const [{ token }] = (await workers[0].claim(0)).attempts;
  expect(await workers[1].write(token, [], { outcome: 'completed' })).toEqual(stale(token));
  await expect(workers[1].client.call('listProjects')).rejects.toMatchObject({ problem: { status: 401 } });
  await expect(site.call('workerClaim', { body: { slots: 1, received: 0 } })).rejects.toMatchObject({
    problem: { status: 401 },
  });
});

test('a repeated write is harmless, even when the copies arrive together', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.claim(0)).attempts;
  expect(await Promise.all(times(8, () => worker.write(token, [finished(0, '"once"')])))).toEqual(times(8, () => []));
  await worker.write(token, [finished(0, '"twice"')]);
  await worker.write(token, [step(0, { status: 'running' })]);
  expect(await agent.call('getStep', { runId, stepId: '0' })).toMatchObject({ status: 'completed', result: 'once' });
  expect(await site.sql('SELECT journal_bytes::int AS bytes FROM runs WHERE id = $1', [runId])).toEqual([{ bytes: 6 }]);
});

test('a claim whose reply was lost gives the same attempts again, and twins claim only once', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runIds = await Promise.all(times(4, () => agent.submit([])));
  const replies = await Promise.all(times(5, () => worker.claim(0, 2)));
  const tokensOf = ({ attempts }) => attempts.map(({ token }) => token).sort();
  expect(replies.map(tokensOf)).toEqual(times(5, () => tokensOf(replies[0])));
  expect([...replies[0].attempts, ...(await worker.claim(2)).attempts].map(({ runId }) => runId).sort()).toEqual(
    runIds.sort(),
  );
});

test('a draining worker is declined an unsafe call, and its token dies with it', async () => {
  const { agent, worker } = await managedScriptedWorker(site);
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.claim(0)).attempts;
  await agent.call('stopEnvironment');
  expect(
    await worker.client.call('workerHeartbeat', {
      body: { memoryMib: 1, known: { drain: false, concurrency: 10, cancel: [] } },
    }),
  ).toMatchObject({ drain: true });

  const intent = step(0, { kind: 'tool', policy: 'unknown_outcome', status: 'running' });
  expect(await worker.write(token, [intent])).toEqual([{ token, code: 'HAND_OVER', declined: [0] }]);
  await worker.write(token, [], { outcome: 'released' });
  expect([(await agent.get(runId)).waitingFor, await agent.steps(runId)]).toEqual(['environment_start', []]);

  // Its process never exits by itself, and would use the whole grace.
  await agent.signal({ workerId: worker.id });
  await agent.settlesAt(0);
  await until(
    () => worker.write(token, []).catch(({ problem }) => problem.status),
    (answer) => answer === 401,
  );
});

test("a bad write is refused by itself, and does not fail another run's in the same batch", async () => {
  const { agent, worker } = await scriptedWorkers(site);
  await Promise.all(times(2, () => agent.submit([])));
  const [good, bad] = (await worker.claim(0)).attempts;
  await worker.write(bad.token, [finished(0, '1')]);
  const refusal = (steps) => worker.write(bad.token, steps).catch(({ problem }) => problem.errors[0].field);
  const answers = await Promise.all([
    refusal([{ ...finished(1, '1'), position: 1 }]),
    refusal([finished(1, '{"unclosed')]),
    worker.write(good.token, [finished(0, '1')]),
  ]);
  expect(answers).toEqual(['position', 'result', []]);
});

test('a write that waits for a timeout to commit is taken, and told to cancel', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.claim(0)).attempts;
  const timeout = new pg.Client(site.databaseUrl);
  await timeout.connect();
  onTestFinished(() => timeout.end());
  await timeout.query('BEGIN');
  await timeout.query("UPDATE runs SET status = 'failed', ended_at = now(), error = '{}' WHERE id = $1", [runId]);

  const written = worker.write(token, [finished(0, '1')]);
  const waiting = "SELECT FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid)) AND query LIKE '%steps%'";
  await until(
    () => site.sql(waiting, [timeout.processID]),
    (rows) => rows.length > 0,
  );
  await timeout.query('COMMIT');
  expect(await written).toEqual([{ token, code: 'CANCEL', declined: [] }]);
});

test('an answer that was waited for is the run as it is stored', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const answer = agent.send('submitRun', { body: { workflow: 'script', input: { a: 1 } }, query: { wait: 60 } });
  const [{ token, runId }] = (await worker.claim(0)).attempts;
  await worker.write(token, [finished(0, '1')]);
  const usage = { peakMemoryMib: 40, runsOnWorker: 1, cpuMs: 7, throttledMs: 2 };
  await worker.write(token, [finished(1, '2')], { outcome: 'completed', output: '"done"', ...usage });
  const { body } = await answer;
  expect(body).toMatchObject({ status: 'completed', output: 'done', stepCount: 2, attempts: [usage] });
  expect(body).toEqual(await agent.get(runId));
});

test('workers that wait on an empty queue get each run once, large inputs included', async () => {
  const { agent, workers } = await scriptedWorkers(site, 3);
  const claimed = [];
  const keepClaiming = async (worker) => {
    while (!worker.isStopped) claimed.push(...(await worker.claim()).attempts.map(({ runId }) => runId));
  };
  // The claims that are left waiting are refused once the project has been deleted.
  void Promise.allSettled(workers.map(keepClaiming));
  const submit = async (bytes) =>
    (await agent.call('submitRun', { body: { workflow: 'script', input: 'x'.repeat(bytes) } })).id;
  const runIds = [
    await submit(1),
    await submit(1),
    ...(await Promise.all(times(16, (at) => submit(at % 4 ? 1 : 3e6)))),
  ];
  await until(() => claimed.length >= runIds.length);
  expect(claimed.toSorted()).toEqual(runIds.toSorted());
});

test('a waiting claim gets a new run in the commit that submits it, and gets it again if the answer is lost', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  // The claim may not be waiting yet, in which case the run goes through the queue.
  const { received, attempts } = await until(async () => {
    const [claim, runId] = await Promise.all([worker.claim(), agent.workers().then(() => agent.submit([]))]);
    const commitsOf =
      'SELECT xmin::text FROM attempts WHERE run_id = $1 UNION SELECT xmin::text FROM audit_entries WHERE target = $1';
    if ((await site.sql(commitsOf, [runId])).length === 1) return claim;
    await worker.write(claim.attempts[0].token, [], { outcome: 'completed' });
  });
  expect(await worker.claim(received - 1)).toEqual({ received, attempts, drain: false });
});

test('long and short results of one write are each stored as they were sent', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const { token } = await worker.take();
  const results = ['é😀\\"\n'.repeat(300), 'short', 'x'.repeat(30_000), '\0ü'.repeat(400)].map((text) =>
    JSON.stringify(text),
  );
  await worker.write(
    token,
    results.map((result, index) => finished(index, result)),
  );
  const { settled } = await worker.client.call('workerJournal', { body: { token, after: 0 } });
  expect(settled.map(({ result }) => result)).toEqual(results);
  expect(await site.sql('SELECT journal_bytes::int AS bytes FROM runs WHERE id = $1', [runId])).toEqual([
    { bytes: Buffer.byteLength(results.join('')) },
  ]);
});
