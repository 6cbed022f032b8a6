import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { customerAgent } from '../support/customer-hosted';
import { charges, endReasons, host, newAgent, useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { FAULTY_PYTHON_AGENT, logged, neighbours, run, submit } from '../support/ordinary-code';
import { serverlessAgent } from '../support/serverless';
import { times, until } from '../support/wait';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site, { files: FAULTY_PYTHON_AGENT, maxReplicas: 1 });

test.runIf(host.hasCgroups)("a cancelled run's subprocess gives its memory back, and the worker stays", async () => {
  const { agent, world } = await sharedAgent();
  const hog = `import urllib.request as web; held = b"x" * (150 << 20)
web.urlopen("${world.url}/effect", b"""{"name": "held", "gate": "never"}""")`;
  const runId = await submit(agent, 'shells_out', `python3 -c '${hog}' | cat`);
  await world.reached('held');
  await agent.call('cancelRun', { runId });
  const cancelled = await agent.ended(runId);
  const light = await until(
    () => agent.run([{ name: 'light' }]),
    ({ attempts }) => attempts[0].peakMemoryMib < 100,
  );
  expect([cancelled.status, light.attempts[0].workerId]).toEqual(['cancelled', cancelled.attempts[0].workerId]);
});

test.runIf(host.hasCgroups)('a script that kills its process group ends only itself', async () => {
  const { agent, world } = await sharedAgent();
  const expectUnharmed = await neighbours({ agent, world });
  expect((await run(agent, 'shells_out', 'kill -KILL 0')).output).toBe(-9);
  expect((await expectUnharmed()).map(endReasons)).toEqual(times(5, () => ['finished']));
});

test.runIf(host.sandboxes)("the path of a multiprocessing manager's socket is not too long", async () => {
  const { agent } = await sharedAgent();
  expect((await run(agent, 'shares_dict')).output).toEqual({ shared: true });
});

test.each([
  ['SIGTERM from a tool', 'signals_worker', 'SIGTERM'],
  ['SIGHUP from a script', 'shells_out', 'kill -HUP $PPID'],
])('after %s, the worker is replaced and nobody is charged', async (_, workflow, input) => {
  const { agent, world } = await sharedAgent();
  const expectUnharmed = await neighbours({ agent, world });
  const senderId = await submit(agent, workflow, input);
  await until(async () => (await agent.workers()).some(({ status }) => status === 'draining'));
  await expectUnharmed();
  const sender = await agent.ended(senderId);
  expect([sender.status, charges(sender)]).toEqual(['completed', 0]);
  expect((await agent.call('listIncidents', { query: { project: agent.projectId } })).items).toEqual([]);
});

test('code after serve() has the grace to finish, though a step has left a thread blocked', async () => {
  const { agent } = await newAgent(site);
  const flush = 'time.sleep(3)\nprint("traces flushed")\n';
  await agent.deploy({ ...FAULTY_PYTHON_AGENT, 'worker.py': FAULTY_PYTHON_AGENT['worker.py'] + flush });
  expect((await run(agent, 'abandons_thread')).status).toBe('completed');
  await agent.resize('small-1x');
  await logged(agent, /^traces flushed/);
});

test('a customer-hosted worker hands the neighbours over before it exits as a run has asked', async () => {
  const { agent, world, start } = await customerAgent(site, { files: FAULTY_PYTHON_AGENT });
  const startWorker = () => start({ PYTHONPATH: resolve('dist/sdk-python/src') }, ['python3', '-B', 'worker.py']);
  const first = startWorker();
  const expectUnharmed = await neighbours({ agent, world });
  const guiltyId = await submit(agent, 'exits');
  await until(() => first.output.includes('hands its runs over'));
  startWorker();
  await expectUnharmed();
  expect([await first.exited, charges(await agent.ended(guiltyId))]).toEqual([2, 1]);
});

test('a serverless handler treats faults as a worker does, and its web server lives on', async () => {
  const endpoint = readFileSync('test/support/agent/endpoint.py', 'utf8');
  const files = {
    ...FAULTY_PYTHON_AGENT,
    'endpoint.py': `from worker import WORKFLOWS\n${endpoint.replace('[script]', 'WORKFLOWS')}`,
  };
  const { agent, start } = await serverlessAgent(site, { python: true, files });
  await start();
  const runs = [];
  for (const workflow of ['exits', 'parses_flags', 'forgets_await', 'leaves_pool'])
    runs.push(await run(agent, workflow));
  expect(runs).toMatchObject([
    { status: 'failed', attempts: [{ endReason: 'crashed' }, { endReason: 'finished' }] },
    { error: { message: 'SystemExit: 2' } },
    { status: 'completed', warnings: [expect.stringContaining('audit down')] },
    { status: 'completed' },
  ]);
});
