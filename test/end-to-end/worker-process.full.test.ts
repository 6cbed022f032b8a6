import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { charges, deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const site = useInstallation({ env: { BERTHAGE_SCRATCH_MIB: '64' } });

const KEY = 'sk-live-0123456789abcdef';
const setSecret = (agent, name, value) =>
  agent.call('setProjectSecret', { name, body: { value }, query: { restart: false } });
const logOf = async (agent) => (await site.client.all('listEnvironmentLogs', agent)).map(({ text }) => text);
const logShows = (agent, line) =>
  until(
    () => logOf(agent),
    (lines) => lines.includes(line),
  );

describe.concurrent('output', () => {
  test('progress shows while it goes on, and so does a line with no end, with no part of a secret', async () => {
    const { agent, world } = await newAgent(site);
    await setSecret(agent, 'KEY', KEY);
    await agent.deploy();
    const write = (text, gate?) => ({ name: 'write', does: 'write', amount: text, gate });
    await agent.submit([
      write(times(3000, (at) => `fetching ${at + 1}/3000\r`).join('')),
      write(`bad key ${KEY.slice(0, 12)}`),
      write(`${KEY.slice(12)}\n${'é'.repeat(8180)}${KEY}${'😀'.repeat(5000)} the end\ndone\n`, 'rest'),
    ]);
    expect(await logShows(agent, 'bad key ***…')).toContain('fetching 3000/3000');

    world.open('rest');
    const lines = await logShows(agent, 'done');
    const long = lines.slice(lines.indexOf('bad key ***') + 1, -1);
    expect(long.join('').replaceAll('……', '')).toBe(`${'é'.repeat(8180)}***${'😀'.repeat(5000)} the end`);
    expect([long.length, lines.length < 20]).toEqual([3, true]);
  });

  test.for([
    ['on the same stream', `process.stderr.write('Error: no model\\n')`, /^Error: no model$/],
    ['on standard output', `console.log('Error: no model')`, /^Error: no model$/],
    [
      'at the end of a long line that has no newline',
      `process.stderr.write('.'.repeat(300_000) + 'Error: no model')`,
      /^…\.+…\.+Error: no model$/,
    ],
  ] as const)('a failed start keeps an error that follows progress, %s', async ([, failing, line]) => {
    const { agent } = await newAgent(site);
    const { error } = await agent.deploy({
      'worker.js': `
        for (let done = 1; done <= 3000; done++) process.stderr.write(done + '/3000 ' + '#'.repeat(99) + '\\r');
        ${failing};
        process.exitCode = 1;`,
    });
    expect(error).toMatchObject({
      code: 'STARTUP_FAILED',
      lastLogLines: expect.arrayContaining([expect.stringMatching(line)]),
    });
    await until(async () => (await logOf(agent)).some((text) => text.endsWith('Error: no model')));
  });
});

test.concurrent('exit code 137 is not called a signal', async () => {
  const { agent } = await newAgent(site);
  const { error } = await agent.deploy({ 'berthage.yaml': 'command: exit 137' });
  const [{ exit }] = await agent.workers('exited');
  expect(exit).toMatchObject({
    exitCode: 137,
    signal: null,
    evidence: expect.stringMatching(/^it exited with code 137/),
  });
  expect(error.message).not.toContain('SIGKILL');
});

test.concurrent("thread pools follow the size's CPU limit, unless a secret says otherwise", async () => {
  const { agent } = await deployedAgent(site);
  const variables = async () => (await agent.run([{ name: 'look', does: 'environment' }])).output[0];
  expect(await variables()).toMatchObject({ OMP_NUM_THREADS: '2', OPENBLAS_NUM_THREADS: '2', PYTHON_CPU_COUNT: '2' });

  await setSecret(agent, 'OMP_NUM_THREADS', '1');
  await setSecret(agent, 'GOMAXPROCS', '7');
  await agent.deploy(version({ prefix: 'new-' }));
  await agent.settlesAt(1);
  const changed = await variables();
  expect(changed).toMatchObject({ OMP_NUM_THREADS: '1', GOMAXPROCS: '7', PYTHON_CPU_COUNT: '2' });
  // OpenBLAS then follows OpenMP's variable.
  expect(changed).not.toHaveProperty('OPENBLAS_NUM_THREADS');
});

describe.concurrent('with 64 MiB of scratch disk', () => {
  const leave = (mb) => ({
    name: 'leave',
    does: 'shell',
    amount: `head -c ${mb}MB /dev/zero > $(mktemp); ls $TMPDIR | wc -l`,
  });
  const isReplaced = (agent) => until(async () => (await agent.workers('exited'))[0]);

  test("runs' files are left alone, and the worker is replaced before they fill it", async () => {
    const { agent } = await deployedAgent(site);
    for (let run = 1; run <= 6; run++) expect(Number((await agent.run([leave(10)])).output[0])).toBe(run);
    expect((await isReplaced(agent)).exit.verdict).toBe('planned');
    expect(Number((await agent.run([leave(10)])).output[0])).toBe(1);
  });

  test('runs that pass the limit together finish their calls', async () => {
    const { agent, world } = await deployedAgent(site);
    const moves = [
      { together: [[{ name: 'pay', policy: 'default', gate: 'pay' }], [{ ...leave(25), gate: 'write' }]] },
    ];
    const runIds = await Promise.all(times(3, () => agent.submit(moves)));
    await Promise.all([world.reached('pay', 3), world.reached('leave', 3)]);
    world.open('write');
    await until(async () => (await agent.workers('draining'))[0]);
    world.open('pay');
    expect((await agent.allEnded(runIds)).map((run) => [run.status, charges(run)])).toEqual(
      times(3, () => ['completed', 0]),
    );
    expect((await isReplaced(agent)).exit.verdict).toBe('planned');
  });
});
