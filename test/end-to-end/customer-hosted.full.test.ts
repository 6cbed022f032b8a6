import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { customerAgent, dev } from '../support/customer-hosted';
import { charges, endReasons, newAgent, useInstallation } from '../support/fixtures';
import { unsafe } from '../support/moves';
import { times, until } from '../support/wait';

const site = useInstallation({ env: { BERTHAGE_CANCEL_GRACE_MS: '300' } });

test('a drain cuts off a safe step after the grace, and so does a cancel that the code ignores', async () => {
  const { agent, world, start } = await customerAgent(site, { drainGraceMs: 200 });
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
  const { agent, world, folder } = await customerAgent(site);
  const moves = (does) => [{ name: does ? 'poison' : 'innocent', gate: does ? 'all there' : 'go', does, amount: 3 }];
  const [culprit, ...innocent] = [
    await agent.submit(moves('segfault')),
    await agent.submit(moves()),
    await agent.submit(moves()),
  ];
  dev(site, folder, `--project ${agent.project} --env own`);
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
  const { agent, start } = await customerAgent(site);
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
  const { agent, start, credential } = await customerAgent(site);
  const worker = start();
  await until(async () => (await agent.workers('ready')).length === 1);
  await agent.call('revokeServiceToken', { tokenId: credential.id });
  expect(await worker.exited).toBe(1);
  expect((await agent.cli(`env workers ${agent.environment} --status exited`)).stdout).toMatch(
    /^ID +NAME .* WHY IT ENDED\n.*no longer stands/,
  );
});

describe('berthage dev', () => {
  test.each([
    ['javascript', 'worker.js'],
    ['python', 'worker.py'],
  ])('runs the %s template, waits out broken code, and restarts on a change', async (template, file) => {
    const { agent } = await newAgent(site);
    const cwd = mkdtempSync(join(site.folder, 'dev-'));
    await agent.cli(`init --template ${template}`, { cwd });
    const program = dev(site, cwd);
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

  test('says that a .env cannot be read, and starts no worker without it', async () => {
    const { agent, folder } = await customerAgent(site);
    writeFileSync(join(folder, '.env'), 'GREETING=olé\n', 'latin1');
    const program = dev(site, folder, `--project ${agent.project} --env own`);
    await until(() => program.output.includes('.env is not UTF-8 or UTF-16 text; waiting for a change'));
    expect(await agent.workers()).toEqual([]);
  });
});

test('SIGTERM lets an unsafe call finish, and hands the run over uncharged', async () => {
  const { agent, world, start } = await customerAgent(site, { drainGraceMs: 0 });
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
