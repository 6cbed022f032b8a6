import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BIN } from '../support/cli';
import { charges, endReasons, newAgent, useInstallation } from '../support/fixtures';
import { hostedAgent, runProgram } from '../support/own-workers';
import { endProcess, times, until } from '../support/wait';

const site = useInstallation({ env: { BERTHAGE_LEASE_MS: '5000', BERTHAGE_CANCEL_GRACE_MS: '300' } });
const unsafe = (name, gate) => ({ name, gate, policy: 'default', catches: true });

async function customerAgent(settings) {
  const { agent, world, folder } = await hostedAgent(site, 'customer', settings);
  const credential = await agent.call('createServiceToken', {
    body: { name: 'workers', scopes: ['worker'], environment: 'own' },
  });
  const start = (env, command = [process.execPath, 'worker.js']) =>
    runProgram(site, command, {
      cwd: folder,
      env: { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: credential.token, ...env },
    });
  return { agent, world, folder, start, credential };
}

test('a run waits for a worker, which joins with a token and takes no size and no quota', async () => {
  const { agent, start } = await customerAgent();
  const runId = await agent.submit([{ name: 'one' }]);
  expect(await agent.get(runId)).toMatchObject({ status: 'queued', waitingFor: 'worker' });
  start();
  expect(await agent.ended(runId)).toMatchObject({ output: [1], attempts: [{ size: null, artifactId: null }] });
  expect(await agent.workers()).toMatchObject([
    { status: 'ready', size: null, name: expect.any(String), sdk: expect.stringContaining('typescript/') },
  ]);
  expect((await agent.call('getQuota')).used).toEqual({ cpuMillis: 0, memoryMib: 0 });
  expect((await agent.refusal('submitRun', { body: { workflow: 'echo', memoryMib: 100 } })).code).toBe(
    'SIZE_NOT_APPLICABLE',
  );
  expect((await agent.run([], { workflow: 'other' })).error.code).toBe('WORKFLOW_UNKNOWN');
});

test('a worker that is frozen past its lease and thawed changes nothing and calls nothing', async () => {
  const { agent, world, start } = await customerAgent();
  const frozen = start({ BERTHAGE_WORKER_ID: 'frozen' });
  const runId = await agent.submit([unsafe('charge', 'go'), unsafe('notify')]);
  await world.reached('charge');
  frozen.child.kill('SIGSTOP');
  world.open('go');
  start({ BERTHAGE_WORKER_ID: 'other' });
  const run = await agent.ended(runId);
  const steps = await agent.steps(runId);
  expect([run.output, endReasons(run)]).toEqual([
    ['unknown', 2],
    ['lost', 'finished'],
  ]);

  frozen.child.kill('SIGCONT');
  expect([await frozen.exited, frozen.output]).toEqual([1, expect.stringContaining('UNAUTHENTICATED')]);
  expect([await agent.get(runId), await agent.steps(runId)]).toEqual([run, steps]);
  expect(world.effects.map(({ name, workerId }) => `${name} by ${workerId}`)).toEqual([
    'charge by frozen',
    'notify by other',
  ]);
});

test('every request of a worker that was silent for its lease is refused', async () => {
  const { agent, credential } = await customerAgent();
  const worker = site.clientFor((await site.clientFor(credential.token).call('workerJoin', { body: {} })).token);
  const registration = { protocol: 1, sdk: 'by hand', workflows: ['script'] };
  await worker.call('workerRegister', { body: registration });
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.call('workerClaim', { body: { slots: 1, received: 0 } })).attempts;
  await until(async () => (await agent.get(runId)).attempts[0].endReason === 'lost');

  const record = () =>
    worker.call('workerRecord', { body: { writes: [{ token, steps: [], end: { outcome: 'completed' } }] } });
  // The guard's cache may let a write through for half a second, and then the fence refuses it.
  await until(() =>
    record().then(
      ({ notices }) => void expect(notices).toMatchObject([{ code: 'STALE_ATTEMPT' }]),
      (error) => error.problem,
    ),
  );
  for (const [name, body] of Object.entries({
    workerRegister: registration,
    workerHeartbeat: { memoryMib: 1, known: { drain: false, concurrency: 10, cancel: [] } },
    workerClaim: { slots: 1, received: 1 },
    workerJournal: { token, after: 0 },
    workerLeave: { reason: 'drained' },
  }))
    await expect(worker.call(name, { body })).rejects.toMatchObject({ problem: { code: 'UNAUTHENTICATED' } });
  expect((await agent.get(runId)).status).toBe('queued');
});

test('SIGTERM lets an unsafe call finish, and hands the run over uncharged', async () => {
  const { agent, world, start } = await customerAgent({ drainGraceMs: 0 });
  const first = start();
  const runId = await agent.submit([unsafe('charge', 'go'), { name: 'after' }]);
  await world.reached('charge');
  first.child.kill('SIGTERM');
  await until(async () => (await agent.workers('draining')).length === 1);
  start();
  await until(async () => (await agent.workers('ready')).length === 1);
  world.open('go');
  const run = await agent.ended(runId);
  expect([await first.exited, run.output, endReasons(run), charges(run)]).toEqual([
    0,
    [1, 2],
    ['planned', 'finished'],
    0,
  ]);
});

test('a drain cuts off a safe step after the grace, and so does a cancel that the code ignores', async () => {
  const { agent, world, start } = await customerAgent({ drainGraceMs: 200 });
  const draining = start();
  const runId = await agent.submit([
    { name: 'slow', gate: 'go' },
    { name: 'stuck', does: 'spin' },
  ]);
  await world.reached('slow');
  draining.child.kill('SIGTERM');
  expect(await draining.exited).toBe(0);

  world.open('go');
  const stuck = start();
  await world.reached('stuck');
  await agent.call('cancelRun', { runId });
  expect(await stuck.exited).toBe('SIGKILL');
  expect(endReasons(await agent.get(runId))).toEqual(['planned', 'planned']);
});

test('a run that kills its workers is found and failed, and its neighbours are not charged', async () => {
  const { agent, world, folder } = await customerAgent();
  const moves = (does) => [{ name: does ? 'poison' : 'innocent', gate: does ? 'all there' : 'go', does, amount: 3 }];
  const [culprit, ...innocent] = [
    await agent.submit(moves('exit')),
    await agent.submit(moves()),
    await agent.submit(moves()),
  ];
  dev(folder, `--project ${agent.project} --env own`);
  await Promise.all([world.reached('poison'), world.reached('innocent', 2)]);
  world.open('all there');
  await until(async () => (await agent.get(culprit)).attempts[1]?.endReason);
  world.open('go');

  const failed = await agent.ended(culprit);
  expect([failed.error.code, charges(failed), failed.attempts.map(({ runsOnWorker }) => runsOnWorker)]).toEqual([
    'WORKER_TERMINATED',
    5,
    [3, 3, 1, 1, 1, 1, 1],
  ]);
  expect((await agent.allEnded(innocent)).map((run) => [run.status, charges(run)])).toEqual(
    times(2, () => ['completed', 0]),
  );
  expect((await site.call('listIncidents', { query: { project: agent.projectId } })).items).toMatchObject([
    { culpritRunId: culprit, size: null },
  ]);
});

test('a Python worker reports a MemoryError itself, and the run goes on by its policy', async () => {
  const { agent, start } = await customerAgent();
  const source = `
from berthage import *
@tool
def hog(_): return len(bytearray(2**60))
serve([workflow("script")(lambda _, ctx: ctx.call(hog, None))])`;
  const python = () =>
    start({ HOME: process.env.HOME, PYTHONPATH: resolve('dist/sdk-python/src'), PYTHONDONTWRITEBYTECODE: '1' }, [
      'python3',
      '-c',
      source,
    ]);
  const runId = await agent.submit([]);
  expect(await python().exited).toBe(1);
  python();
  const run = await agent.ended(runId);
  expect([endReasons(run), run.error.code]).toEqual([['oom', 'finished'], 'WORKER_OOM_KILLED']);
  expect(run.error.message).toMatch(/in hog\..*where you host it/);
});

test('revoking the token ends the workers that joined with it', async () => {
  const { agent, start, credential } = await customerAgent();
  const worker = start();
  await until(async () => (await agent.workers('ready')).length === 1);
  await agent.call('revokeServiceToken', { tokenId: credential.id });
  expect(await worker.exited).toBe(1);
  expect((await agent.cli(`env workers ${agent.environment} --status exited`)).stdout).toMatch(
    /^ID +NAME .* WHY IT ENDED\n.*no longer stands/,
  );
});

test('joining is refused, with the reason, to the wrong token or environment', async () => {
  const { agent, credential } = await customerAgent();
  const tokenWith = async (scopes) =>
    (await agent.call('createServiceToken', { body: { name: scopes[0], scopes } })).token;
  const refusal = (token, body) =>
    site
      .clientFor(token)
      .call('workerJoin', { body })
      .catch(({ problem }) => `${problem.code} ${problem.detail}`);
  const anywhere = await tokenWith(['worker']);
  expect(await refusal(anywhere, {})).toContain('Set BERTHAGE_ENVIRONMENT');
  expect(await refusal(anywhere, { environment: 'production' })).toContain('INVALID_STATE production is managed');
  expect(await refusal(credential.token, { environment: 'production' })).toContain('FORBIDDEN');
  expect(await refusal(await tokenWith(['run']), { environment: 'own' })).toContain('FORBIDDEN');
  const other = await newAgent(site);
  expect(await refusal(anywhere, { projectId: other.agent.projectId, environment: 'production' })).toContain(
    'NOT_FOUND',
  );
});

function dev(cwd, flags = '') {
  const env = {
    BERTHAGE_URL: site.url,
    BERTHAGE_TOKEN: site.token,
    HOME: process.env.HOME,
    PYTHONDONTWRITEBYTECODE: '1',
  };
  const program = runProgram(site, [process.execPath, BIN, 'dev', ...flags.split(' ').filter(Boolean)], { cwd, env });
  // It has to end its worker, which a SIGKILL would leave behind. The second signal cuts the drain short.
  onTestFinished(() => (program.child.kill('SIGINT'), endProcess(program.child, 'SIGTERM')));
  return program;
}

describe('berthage dev', () => {
  test.each([
    ['typescript', 'worker.js'],
    ['python', 'worker.py'],
  ])('runs the %s template, waits out broken code, and restarts on a change', async (template, file) => {
    const { agent } = await newAgent(site);
    const cwd = mkdtempSync(join(site.folder, 'dev-'));
    await agent.cli(`init --template ${template}`, { cwd });
    const program = dev(cwd);
    await until(() => program.output.includes('started wrk_'));
    const greeting = async () => (await agent.in('dev').run([], { workflow: 'hello', input: {} })).output.greeting;
    expect(await greeting()).toBe('Hello, world');

    const source = readFileSync(join(cwd, file), 'utf8');
    writeFileSync(join(cwd, file), 'this is ( not code');
    await until(() => program.output.includes('before it was ready; waiting for a change'));
    expect(program.output).toContain('SyntaxError');
    writeFileSync(join(cwd, file), source.replace('Hello, ', 'Welcome, '));
    expect(await greeting()).toBe('Welcome, world');

    program.child.kill('SIGINT');
    expect([await program.exited, await agent.in('dev').workers()]).toEqual([0, []]);
  });

  test("gives the worker the folder's .env, and not the user's key", async () => {
    const { agent, folder } = await customerAgent();
    writeFileSync(join(folder, '.env'), '\ufeffMODEL_KEY="from a file"\r\n');
    dev(folder, `--project ${agent.project} --env own`);
    const [variables] = (await agent.run([{ name: 'look', does: 'environment' }])).output;
    expect([variables.MODEL_KEY, Object.values(variables).includes(site.token)]).toEqual(['from a file', false]);
  });

  test('says that a .env cannot be read, and starts no worker without it', async () => {
    const { agent, folder } = await customerAgent();
    writeFileSync(join(folder, '.env'), 'GREETING=olé\n', 'latin1');
    const program = dev(folder, `--project ${agent.project} --env own`);
    await until(() => program.output.includes('.env is not UTF-8 or UTF-16 text; waiting for a change'));
    expect(await agent.workers()).toEqual([]);
  });
});
