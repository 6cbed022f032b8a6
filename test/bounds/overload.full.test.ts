import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { newServiceToken } from '../access/requests';
import { archive, deepArchive, MANIFEST, tar } from '../support/archives';
import { onTestFinished } from '../support/current-test';
import { expectArchiveRefused } from '../support/expect-archive-refused';
import { newAgent, useInstallation } from '../support/fixtures';
import { sendPlain } from '../support/plain-http';
import { finished, scriptedWorkers, step } from '../support/scripted-worker';
import { unreadGet } from '../support/slow-readers';
import { times, until } from '../support/wait';

const MIB = 2 ** 20;
const site = useInstallation({
  env: {
    BERTHAGE_MAX_JOURNAL_BYTES: String(8 * MIB),
    BERTHAGE_MAX_ARTIFACT_BYTES: '1000000',
    BERTHAGE_MAX_ARTIFACT_FILES: '5001',
    BERTHAGE_MAX_STORED_ARTIFACT_BYTES: String(2 * MIB),
    BERTHAGE_MAX_OPEN_REQUESTS: '60',
    BERTHAGE_MAX_WORKER_REQUESTS_PER_SECOND: '20',
  },
});

const textOf = (bytes) => randomBytes(0.75 * bytes).toString('base64');
const refusalOf = (promise) => promise.then(expect.unreachable, (error) => error.problem);
const residentMib = () =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${site.controller.child.pid}/status`, 'utf8'))[1]) / 1024;

/** A run with 4 MB of input and of output, and a service token of its project. */
async function largeRun() {
  const { agent, worker } = await scriptedWorkers(site);
  const [input, output] = [textOf(4e6), textOf(4e6)];
  const answer = agent.call('submitRun', { body: { workflow: 'echo', input }, query: { wait: 600 } });
  await worker.write((await worker.take()).token, [], { outcome: 'completed', output: `"${output}"` });
  const run = await answer;
  expect([run.input === input, run.output === output, run.attempts.length]).toEqual([true, true, 1]);
  const { token } = await newServiceToken(agent, ['read', 'run']);
  const readers = (count, copies) => {
    const all = times(count, () => unreadGet(`${site.url}/v1/runs/${run.id}`, token, copies));
    onTestFinished(() => all.forEach((reader) => reader.close()));
    return all;
  };
  return { agent, run, token, readers };
}

test.each([
  ['index', step(16_000_000, { status: 'running' })],
  ['index', finished(2_147_483_646, '1', { position: 1 })],
  ['index', step(2_147_483_647, { kind: 'sleep', status: 'waiting' })],
  ['position', finished(0, '1', { position: 2_147_483_647 })],
])('a write with a huge %s is refused, though it ends the run', async (field, huge) => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const refusal = await refusalOf(worker.write((await worker.take()).token, [huge], { outcome: 'completed' }));
  expect(refusal.detail).toBe(`${field}: is far past the limit of 50,000 steps in a run`);
  expect(await agent.get(runId)).toMatchObject({ status: 'running', stepCount: 0 });
});

test.each([
  ['running', undefined],
  ['waiting', undefined],
  ['running', { outcome: 'released' }],
])('the inputs of %s calls fill a journal, with the end %j, and a full one takes no more', async (status, end) => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const call = { kind: 'tool', policy: 'idempotent_retry', status, input: `"${'x'.repeat(2.9e6)}"` };
  const { token } = await worker.take();
  // The first is sent twice, and counts once.
  for (const index of [0, 0, 1]) expect(await worker.write(token, [step(index, call)])).toEqual([]);
  await worker.write(token, [step(2, call)], end);
  await worker.write(token, [step(3, call)]);
  expect(await agent.get(runId)).toMatchObject({ error: { code: 'JOURNAL_TOO_LARGE' }, stepCount: 3 });
});

test('a worker that asks again for all that it was given gets it an answer at a time', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const submit = async () => (await agent.call('submitRun', { body: { workflow: 'echo', input: 'x'.repeat(3e6) } })).id;
  const runIds = [await submit(), await submit(), await submit()];
  while (worker.received < 3) await worker.claim();
  const claims = [await worker.claim(0), await worker.claim()];
  expect(claims.map(({ attempts, received }) => [attempts.length, received])).toEqual([
    [2, 2],
    [1, 3],
  ]);
  expect(claims.flatMap(({ attempts }) => attempts.map(({ runId }) => runId)).sort()).toEqual(runIds);
});

test('a page of runs with long errors ends early, and the next page has the rest', async () => {
  const { agent } = await scriptedWorkers(site, 0);
  await agent.call('submitRunBatch', { body: { runs: times(5, () => ({ workflow: 'echo' })) } });
  // Four of these stand for the several hundred that it would take of the longest that a worker can send.
  await site.sql("UPDATE runs SET warnings = ARRAY[repeat('x', 4500000)] WHERE project_id = $1", [agent.projectId]);
  const first = await agent.call('listRuns');
  const second = await agent.call('listRuns', { query: { cursor: first.nextCursor } });
  expect([first.items.length, second.items.length, second.nextCursor]).toEqual([4, 1, null]);
});

test('50 readers that read nothing take bounded memory, are dropped, and keep no other tenant from a large run', async () => {
  const { run, readers } = await largeRun();
  const before = residentMib();
  const unread = readers(50);
  let most = before;
  const dropped = () => ((most = Math.max(most, residentMib())), unread.filter(({ isDropped }) => isDropped).length);
  await until(dropped);
  expect((await site.call('getRun', { runId: run.id })).output === run.output).toBe(true);
  // Had that request joined their line, all but the last few would be gone by now.
  expect(dropped()).toBeLessThan(40);
  await until(dropped, (count) => count >= 12);
  // Holding all 50 answers takes over 800 MiB.
  expect(most - before).toBeLessThan(350);
});

test('readers that do read all get their answer, however many ask at once', async () => {
  const { run, token } = await largeRun();
  const read = async () => (await site.clientFor(token).call('getRun', { runId: run.id })).output === run.output;
  expect(await Promise.all(times(9, read))).toEqual(times(9, () => true));
});

test('pipelined requests are answered in order, up to a limit', async () => {
  const socket = connect(site.controller.port, '127.0.0.1');
  onTestFinished(() => socket.destroy());
  let received = '';
  socket.on('data', (chunk) => (received += chunk));
  socket.write(['/v1/me', '/healthz', '/nothing'].map((path) => `GET ${path} HTTP/1.1\r\nhost: test\r\n\r\n`).join(''));
  await until(() => received.includes('NOT_FOUND'));
  expect(received.match(/(?<=HTTP\/1\.1 )\d+/g)).toEqual(['401', '200', '404']);
  await unreadGet(`${site.url}/v1/me`, site.token, 200).closed;
});

test("a tenant's open requests are bounded, and another's are not counted with them", async () => {
  const { agent } = await scriptedWorkers(site, 0);
  const [runId, { token }] = [await agent.submit([]), await newServiceToken(agent, ['read'])];
  const url = `${site.url}/v1/runs/${runId}`;
  const [headers, hangUp] = [{ authorization: `Bearer ${token}` }, new AbortController()];
  const first = await Promise.race(times(61, () => fetch(`${url}?wait=600`, { headers, signal: hangUp.signal })));
  expect(await first.json()).toMatchObject({
    status: 429,
    detail: expect.stringContaining('limit of 60 open requests'),
  });
  expect((await agent.get(runId)).status).toBe('queued');
  hangUp.abort();
  const ask = () => sendPlain('GET', url, headers);
  await until(ask, ({ ok }) => ok);
});

test('a worker that floods a route is refused there, and keeps its lease and its other routes', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const headers = { authorization: `Bearer ${worker.client.token}` };
  const warn = () => sendPlain('POST', `${site.url}/v1/worker/warn`, headers, { token: 'run_a.1', warnings: ['w'] });
  const refused = await until(async () => (await Promise.all(times(50, warn))).find(({ ok }) => !ok));
  expect(refused.body).toMatchObject({ status: 429, detail: expect.stringContaining('limit of 20 requests a second') });
  const runId = await agent.submit([]);
  await worker.play([1]);
  expect((await agent.get(runId)).status).toBe('completed');
});

test('5,000 files that are 505 folders deep are taken, until the artifacts of their project reach its limit', async () => {
  const { agent } = await newAgent(site);
  expect(await agent.call('uploadArtifact', { body: deepArchive(5000) })).toMatchObject({ fileCount: 5001 });
  await agent.call('uploadArtifact', { body: archive(MANIFEST) });
  await expectArchiveRefused(agent, archive(MANIFEST, { path: 'a' }), 409, /hold 2 MiB, and the limit is 2 MiB/);
});

test.each([
  [
    'with too many files',
    () => archive(MANIFEST, ...times(5001, (at) => ({ path: `f${at}` }))),
    413,
    /limit of 5,001 files/,
  ],
  [
    'with too many folders',
    () => archive(MANIFEST, ...times(11, (at) => ({ path: `${at}/${'a/'.repeat(500)}f` }))),
    413,
    /or folders/,
  ],
  [
    'padded with nothing',
    () => gzipSync(Buffer.concat([tar(MANIFEST), Buffer.alloc(20 << 20)])),
    400,
    /belongs to no file/,
  ],
  ['that is too large', () => gzipSync(randomBytes(1_100_000)), 413, /larger than the limit/],
])('an archive %s is refused, and nothing is stored', async (_, make, ...refusal) =>
  expectArchiveRefused((await newAgent(site)).agent, make(), ...refusal),
);

/** Deploys a worker that never registers, and resolves with its folder once it has printed that. */
async function workerThatRuns(script) {
  const { agent } = await newAgent(site);
  const files = [
    { ...MANIFEST, text: 'command: bash worker.sh' },
    { path: 'worker.sh', text: script },
  ];
  const { id: artifactId } = await agent.call('uploadArtifact', { body: archive(...files) });
  await agent.call('deploy', { body: { artifactId } });
  const { text: scratch } = await until(async () => (await agent.call('listEnvironmentLogs')).items[0]);
  return { agent, folder: join(scratch, '..') };
}

test('a scratch folder that is deeper than a path can be long, and locked, is removed with its worker', async () => {
  const { agent, folder } = await workerThatRuns(
    `cd $HOME; for i in {1..60}; do mkdir ${'n'.repeat(100)} && cd ${'n'.repeat(100)} || exit; done
    touch file; chmod 0 .; echo $HOME; exec sleep 600`,
  );
  expect(existsSync(join(folder, 'scratch', 'n'.repeat(100)))).toBe(true);
  await agent.call('deleteProject', { query: { force: true } });
  await until(() => !existsSync(folder));
});

test("a worker's log file is bounded while its lines cannot be stored", async () => {
  const { folder } = await workerThatRuns(
    `echo $HOME; until [ -e $HOME/go ]; do sleep 0.05; done; yes flood | head -c 200M; touch $HOME/done; exec sleep 600`,
  );
  const session = new pg.Client(site.databaseUrl);
  await session.connect();
  onTestFinished(() => session.end());
  await session.query('BEGIN; LOCK worker_logs IN SHARE MODE');
  writeFileSync(join(folder, 'scratch', 'go'), '');
  await until(() => existsSync(join(folder, 'scratch', 'done')));
  await until(() => statSync(join(folder, 'stdout')).size <= 64 * MIB);
  await session.query('ROLLBACK');
});

describe('with tighter limits', () => {
  const strict = useInstallation({
    env: {
      BERTHAGE_SLOW_CLIENT_MS: '1000',
      BERTHAGE_MAX_REQUESTS_PER_SECOND: '30',
      BERTHAGE_MAX_STORED_RUN_BYTES: '100000',
      BERTHAGE_RUN_KEEP_DAYS: '0.00002',
    },
  });

  test('a client that stops in the middle of its body is dropped', async () => {
    const socket = connect(strict.controller.port, '127.0.0.1').on('error', () => undefined);
    socket.write(
      `POST /v1/orgs HTTP/1.1\r\nhost: test\r\nauthorization: Bearer ${strict.token}\r\ncontent-length: 9\r\n\r\n{`,
    );
    await until(() => socket.destroyed);
  });

  test.each([
    ['GET', '/v1/me', async (agent) => (await newServiceToken(agent, ['read'])).token],
    [
      'POST',
      '/v1/worker/drain',
      async ({ projectId }) => (await strict.call('workerJoin', { body: { projectId, environment: 'own' } })).token,
    ],
  ])(
    'unknown tokens for %s %s are limited, and a new one from the same address still gets in',
    async (method, path, issue) => {
      const { agent } = await scriptedWorkers(strict, 0);
      const ask = (token) => sendPlain(method, strict.url + path, { authorization: `Bearer ${token}` });
      const answers = await until(
        async () => {
          const token = await issue(agent);
          return Promise.all([...times(70, () => ask(textOf(32))), ask(token)]);
        },
        (all) => all.at(-2).status === 429,
      );
      expect([answers.at(-2).body.detail, answers.at(-1).status]).toEqual([
        expect.stringContaining('limit of 30 unknown tokens'),
        200,
      ]);
    },
  );

  test('a project whose runs hold too much takes no new one until some have gone, and others are not affected', async () => {
    const [{ agent }, { agent: other }] = [await scriptedWorkers(strict, 0), await scriptedWorkers(strict, 0)];
    const submit = (to, input) =>
      to.call('submitRun', { body: { workflow: 'echo', input } }).catch(({ problem }) => problem);
    const { id } = await submit(agent, textOf(200_000));
    const refusal = await until(
      () => submit(agent),
      ({ code }) => code !== undefined,
    );
    expect(refusal).toMatchObject({ code: 'LIMIT_REACHED', detail: expect.stringContaining('the limit is 97.7 KiB') });
    expect((await submit(other)).status).toBe('queued');
    await strict.sql('DELETE FROM runs WHERE id = $1', [id]);
    await until(
      () => submit(agent),
      ({ status }) => status === 'queued',
    );
  });

  test('rows with the huge indexes that 0.1.0 took can be read, and neither they nor a row that cannot go stop retention', async () => {
    const { agent } = await scriptedWorkers(strict, 0);
    const submit = async () => (await agent.call('submitRun', { body: { workflow: 'echo' } })).id;
    const [large, huge, stuck, ordinary] = [await submit(), await submit(), await submit(), await submit()];
    for (const [runId, index] of [
      [large, 16_000_000],
      [huge, 2_147_483_646],
    ]) {
      await strict.sql(
        `WITH stored AS (
           INSERT INTO steps (run_id, index, attempt, kind, name, key, has_check, called_after, status, position)
           VALUES ($1, $2, 1, 'step', 's', 'k', false, 0, 'completed', 1))
         UPDATE runs SET step_count = $2 + 1 WHERE id = $1`,
        [runId, index],
      );
      expect([(await agent.get(runId)).stepCount, await agent.steps(runId)]).toMatchObject([
        index + 1,
        [{ id: String(index) }],
      ]);
    }
    await strict.sql(
      `CREATE TABLE keeper (run_id text COLLATE "C" REFERENCES runs); INSERT INTO keeper VALUES ('${stuck}')`,
    );
    for (const runId of [large, huge, stuck, ordinary]) await agent.call('cancelRun', { runId });
    await strict.sql("UPDATE runs SET ended_at = now() - interval '1 day' WHERE project_id = $1", [agent.projectId]);

    const left = async () => (await agent.call('listRuns')).items.map(({ id }) => id).join();
    await until(left, (ids) => ids === stuck);
    await strict.sql('DROP TABLE keeper');
    await until(left, (ids) => ids === '');
    const { controller } = strict;
    expect(new Set(controller.faults.map((line) => /Retention of runs passed over some/.test(line)))).toEqual(
      new Set([true]),
    );
    controller.log = '';
  });
});
