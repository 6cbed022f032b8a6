import pg from 'pg';
import { expect, test } from 'vitest';
import { newAgent, useInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

// The test plays the worker itself, and sends no heartbeats.
const site = useInstallation({ roles: ['api', 'controller'], env: { BERTHAGE_LEASE_MS: '600000' } });

async function byHand(workerCount = 1) {
  const { agent } = await newAgent(site, { minReplicas: workerCount, maxReplicas: workerCount });
  const deployment = agent.deploy({ 'berthage.yaml': 'command: echo $BERTHAGE_WORKER_TOKEN; exec sleep 600' });
  const { items } = await until(
    () => agent.call('listEnvironmentLogs'),
    (logs) => logs.items.length === workerCount,
  );
  const workers = items.map(({ workerId, text }) => {
    const client = site.clientFor(text);
    return {
      workerId,
      client,
      claim: (received, slots = 10) => client.call('workerClaim', { body: { slots, received } }),
      write: async (token, steps, end) =>
        (await client.call('workerRecord', { body: { writes: [{ token, steps, end }] } })).notices,
    };
  });
  for (const { client } of workers)
    await client.call('workerRegister', { body: { protocol: 1, sdk: 'by hand', workflows: ['script'] } });
  await deployment;
  return { agent, workers, worker: workers[0] };
}

const step = (index, fields) => ({
  index,
  kind: 'step',
  name: `s${index}`,
  inputHash: null,
  key: `k${index}`,
  policy: null,
  hasCheck: false,
  calledAfter: index,
  ...fields,
});
const finished = (index, result) => step(index, { status: 'completed', position: index + 1, result });
const stale = (token) => [{ token, code: 'STALE_ATTEMPT', declined: [] }];

test('a write with an old attempt token is refused, and changes nothing', async () => {
  const { agent, worker } = await byHand();
  const runId = await agent.submit([]);
  const [{ token: old }] = (await worker.claim(0)).attempts;
  await worker.write(old, [finished(0, '"first"')], { outcome: 'released' });
  const [current] = (await worker.claim(1)).attempts;
  expect(current).toMatchObject({ runId, number: 2, hasJournal: true });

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
  const { agent, workers } = await byHand(2);
  await agent.submit([]);
  const [{ token }] = (await workers[0].claim(0)).attempts;
  expect(await workers[1].write(token, [], { outcome: 'completed' })).toEqual(stale(token));
  await expect(workers[1].client.call('listProjects')).rejects.toMatchObject({ problem: { status: 401 } });
  await expect(site.call('workerClaim', { body: { slots: 1, received: 0 } })).rejects.toMatchObject({
    problem: { status: 401 },
  });
});

test('a repeated write is harmless, even when the copies arrive together', async () => {
  const { agent, worker } = await byHand();
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.claim(0)).attempts;
  expect(await Promise.all(times(8, () => worker.write(token, [finished(0, '"once"')])))).toEqual(times(8, () => []));
  await worker.write(token, [finished(0, '"twice"')]);
  await worker.write(token, [step(0, { status: 'running' })]);
  expect(await agent.call('getStep', { runId, stepId: '0' })).toMatchObject({ status: 'completed', result: 'once' });
  expect(await site.sql('SELECT journal_bytes::int AS bytes FROM runs WHERE id = $1', [runId])).toEqual([{ bytes: 6 }]);
});

test('a claim whose reply was lost gives the same attempts again, and twins claim only once', async () => {
  const { agent, worker } = await byHand();
  const runIds = await Promise.all(times(4, () => agent.submit([])));
  const replies = await Promise.all(times(5, () => worker.claim(0, 2)));
  const tokensOf = ({ attempts }) => attempts.map(({ token }) => token).sort();
  expect(replies.map(tokensOf)).toEqual(times(5, () => tokensOf(replies[0])));
  expect([...replies[0].attempts, ...(await worker.claim(2)).attempts].map(({ runId }) => runId).sort()).toEqual(
    runIds.sort(),
  );
});

test('a draining worker is declined an unsafe call, and its token dies with it', async () => {
  const { agent, worker } = await byHand();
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

  await agent.settlesAt(0);
  await until(
    () => worker.write(token, []).catch(({ problem }) => problem.status),
    (answer) => answer === 401,
  );
});

test("a bad write is refused by itself, and does not fail another run's in the same batch", async () => {
  const { agent, worker } = await byHand();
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
  const { agent, worker } = await byHand();
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.claim(0)).attempts;
  const timeout = new pg.Client(site.databaseUrl);
  await timeout.connect();
  await timeout.query('BEGIN');
  await timeout.query("UPDATE runs SET status = 'failed', ended_at = now(), error = '{}' WHERE id = $1", [runId]);

  const written = worker.write(token, [finished(0, '1')]);
  const waiting =
    "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%fenced%' AND datname = current_database()";
  await until(
    () => site.sql(waiting),
    (rows) => rows.length > 0,
  );
  await timeout.query('COMMIT');
  await timeout.end();
  expect(await written).toEqual([{ token, code: 'CANCEL', declined: [] }]);
});

test('an answer that was waited for is the run as it is stored', async () => {
  const { agent, worker } = await byHand();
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
  const { agent, workers } = await byHand(3);
  const claimed = [];
  const working = workers.map(async (worker) => {
    for (let claim = { received: 0 }; !claim.drain;) {
      claim = await worker.claim(claim.received);
      claimed.push(...claim.attempts.map(({ runId }) => runId));
    }
  });
  const submit = async (bytes) =>
    (await agent.call('submitRun', { body: { workflow: 'script', input: 'x'.repeat(bytes) } })).id;
  const runIds = [
    await submit(1),
    await submit(1),
    ...(await Promise.all(times(16, (at) => submit(at % 4 ? 1 : 3e6)))),
  ];
  await until(() => claimed.length >= runIds.length);
  expect(claimed.toSorted()).toEqual(runIds.toSorted());
  await agent.call('stopEnvironment');
  await Promise.allSettled(working);
});

test('with the database stalled, runs past capacity are refused at once, and every accepted one is stored', async () => {
  const { agent } = await byHand();
  const locker = new pg.Client(site.databaseUrl);
  await locker.connect();
  await locker.query('BEGIN; LOCK TABLE audit_entries');
  const refusals = [];
  const submit = () => agent.submit([]).catch((error) => void refusals.push(error.problem));
  const answers = times(300, submit);
  await until(() => (answers.push(submit()), refusals.length > 0)).finally(() => locker.end());

  const accepted = (await Promise.all(answers)).filter(Boolean);
  expect(new Set(refusals.map(({ status, code }) => `${status} ${code}`))).toEqual(new Set(['503 UNAVAILABLE']));
  const stored = await site.sql('SELECT id FROM runs WHERE project_id = $1', [agent.projectId]);
  expect(stored.map(({ id }) => id).toSorted()).toEqual(accepted.toSorted());
});
