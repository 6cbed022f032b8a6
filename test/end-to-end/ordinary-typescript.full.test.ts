import { expect, test } from 'vitest';
import { customerAgent } from '../support/customer-hosted';
import { charges, endReasons, host, newAgent, useSharedInstallation } from '../support/fixtures';
import { FAULTY_AGENT, logged, neighbours, run, submit } from '../support/ordinary-code';
import { until } from '../support/wait';

const site = useSharedInstallation();

/** The faulty agent, after `prelude`. */
const withPrelude = (prelude) => ({ 'worker.js': `${prelude}\n${FAULTY_AGENT['worker.js']}` });

async function deployed(files = FAULTY_AGENT, settings = {}) {
  const { agent, world } = await newAgent(site, { maxReplicas: 1, ...settings });
  await agent.deploy(files);
  return { agent, world };
}

test('an exception in a callback fails its run, and the worker is replaced once the open calls have ended', async () => {
  const { agent, world } = await deployed();
  const expectUnharmed = await neighbours({ agent, world });
  const guilty = await run(agent, 'throws_in_callback');
  expect([guilty.error.message, guilty.attempts.length]).toEqual([
    expect.stringMatching(/^A callback of the step work threw: SyntaxError/),
    1,
  ]);
  await expectUnharmed();
  expect(world.of('thank').map(({ workerId }) => workerId)).not.toContain(guilty.attempts[0].workerId);
  expect((await agent.call('listIncidents', { query: { project: agent.projectId } })).items).toEqual([]);
});

test("after an exception in a finished step's callback, the run goes on elsewhere with a warning", async () => {
  const { agent } = await deployed();
  const moved = await run(agent, 'fails_after_its_step', 'throws');
  expect([moved.output, moved.warnings, endReasons(moved), charges(moved)]).toEqual([
    'done',
    [expect.stringContaining('A callback of the step open threw')],
    ['planned', 'finished'],
    0,
  ]);
});

test('a run that aborts or signals its own process is the only one to pay', async () => {
  const { agent, world } = await deployed();
  const expectUnharmed = await neighbours({ agent, world });
  const [aborts, signals] = [await submit(agent, 'exits', 'abort'), await submit(agent, 'exits', 'kill')];
  await logged(agent, new RegExp(`${aborts} called process.abort`));
  await expectUnharmed();
  await logged(agent, new RegExp(`${signals} called process.kill.*SIGINT`));
  expect((await agent.allEnded([aborts, signals])).map(({ status }) => status)).toEqual(['failed', 'failed']);
});

test.runIf(host.hasCgroups)("a script's `kill 0` reaches only its own processes", async () => {
  const { agent, world } = await deployed();
  const expectUnharmed = await neighbours({ agent, world });
  const script = await run(agent, 'shells_out', { command: 'trap "kill 0" EXIT' });
  expect([script.error.message, endReasons(script)]).toEqual([expect.stringContaining('Command failed'), ['finished']]);
  expect((await expectUnharmed()).map(endReasons)).toEqual(Array(5).fill(['finished']));
});

test('an error that belongs to no run ends the worker only after its runs are handed over', async () => {
  const { agent, world } = await deployed();
  const expectUnharmed = await neighbours({ agent, world });
  const waker = await submit(agent, 'wakes_background_job');
  await logged(agent, /belongs to no run.*cache down/);
  await expectUnharmed();
  expect((await agent.ended(waker)).status).toBe('completed');
});

test('a run that such an error leaves hanging on every worker is charged in the end', async () => {
  const { agent } = await deployed(FAULTY_AGENT, { drainGraceMs: 200, unsafeDrainGraceMs: 200 });
  const runId = await submit(agent, 'hangs_on_background_job');
  await until(async () => charges(await agent.get(runId)) > 0);
  expect(endReasons(await agent.get(runId)).slice(0, 2)).toEqual(['planned', 'crashed']);
  await agent.call('cancelRun', { runId });
});

test("a program's own listeners keep their say, and one that exits spares the neighbours", async () => {
  const { agent, world } = await deployed(
    withPrelude(`
      process.on('unhandledRejection', (error) => console.log('noted', error.message));
      process.on('uncaughtException', () => process.exit(9));`),
  );
  const expectUnharmed = await neighbours({ agent, world });
  const forgetful = await submit(agent, 'forgets_await');
  await logged(agent, /^noted audit down/);
  expect((await agent.get(forgetful)).status).toBe('running');
  await agent.call('cancelRun', { runId: forgetful });
  await agent.ended(forgetful);

  const guilty = await submit(agent, 'throws_in_callback');
  await logged(agent, new RegExp(`${guilty} called process.exit\\(9\\)`));
  await expectUnharmed();
  await until(async () => charges(await agent.get(guilty)) > 0);
});

test.for([
  ['subprocess', 'shells_out', '| cat'],
  ['background job of execSync', 'leaves_a_job', '&'],
])("a cancelled run's %s gives its memory back, and the worker stays", async ([, workflow, ending]) => {
  const { agent, world } = await deployed();
  const hog = `const held = Buffer.alloc(120 << 20, 1); setInterval(() => held, 1000);
    require("http").request("${world.url}/effect", { method: "POST" }).end(JSON.stringify({ name: "held" }))`;
  const runId = await submit(agent, workflow, { command: `node -e '${hog}' ${ending}` });
  await world.reached('held');
  await agent.call('cancelRun', { runId });
  const cancelled = await agent.ended(runId);
  const light = await until(
    () => agent.run([{ name: 'light' }]),
    ({ attempts }) => attempts[0].peakMemoryMib < 100,
  );
  expect([cancelled.status, light.attempts[0].workerId]).toEqual(['cancelled', cancelled.attempts[0].workerId]);
});

test('a customer-hosted worker hands its runs over, and exits with a failure so that it is restarted', async () => {
  const { agent, world, start } = await customerAgent(site, { files: FAULTY_AGENT });
  const first = start();
  const expectUnharmed = await neighbours({ agent, world });
  expect(endReasons(await run(agent, 'throws_in_callback'))).toEqual(['finished']);
  start();
  await expectUnharmed();
  expect(await first.exited).toBe(1);
});
