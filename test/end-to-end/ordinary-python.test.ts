import { expect, test } from 'vitest';
import { charges, endReasons, useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { FAULTY_PYTHON_AGENT, logged, neighbours, run, submit } from '../support/ordinary-code';
import { freePort, times } from '../support/wait';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site, { files: FAULTY_PYTHON_AGENT, maxReplicas: 1 });

test('argparse, an interrupt, a forgotten task and a pool that is left cost the neighbours nothing', async () => {
  const { agent, world } = await sharedAgent();
  const expectUnharmed = await neighbours({ agent, world });
  const workflows = ['parses_flags', 'interrupts_in_task', 'forgets_await', 'leaves_pool'];
  const runs = [];
  for (const workflow of workflows) runs.push(await run(agent, workflow));
  expect(runs).toMatchObject([
    { error: { code: 'WORKFLOW_ERROR', message: 'SystemExit: 2' } },
    { error: { code: 'WORKFLOW_ERROR', message: expect.stringMatching(/^KeyboardInterrupt/) } },
    { status: 'completed', warnings: [expect.stringMatching(/forgets_await started: RuntimeError: audit down$/)] },
    { status: 'completed' },
  ]);
  expect([...runs, ...(await expectUnharmed())].map(endReasons)).toEqual(times(9, () => ['finished']));
});

test("a forked child holds none of the worker's connections", async () => {
  const { agent } = await sharedAgent();
  const { output } = await run(agent, 'forks');
  expect([output.worker > 0, output.child]).toEqual([true, 0]);
});

test('the error of a request names the closed port, and a result that changes is a warning', async () => {
  const [{ agent }, port] = [await sharedAgent(), await freePort()];
  const { error } = await run(agent, 'fetches', `http://127.0.0.1:${port}/`);
  expect(error.message).toContain(`(ECONNREFUSED 127.0.0.1:${port})`);
  expect(await run(agent, 'counts')).toMatchObject({
    output: { 404: 1 },
    warnings: ['The result of counts holds a dict with int keys, which come back as strings.'],
  });
});

test('os._exit in a tool is a crash of that run alone', async () => {
  const { agent, world } = await sharedAgent();
  const expectUnharmed = await neighbours({ agent, world });
  const guiltyId = await submit(agent, 'exits');
  await logged(agent, new RegExp(`${guiltyId} called os._exit\\(2\\)`));
  await expectUnharmed();
  const guilty = await agent.ended(guiltyId);
  expect([guilty.error.code, endReasons(guilty)[0], charges(guilty)]).toEqual(['WORKER_TERMINATED', 'crashed', 1]);
});
