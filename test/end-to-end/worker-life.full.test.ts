import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { newAgent, useInstallation, useSharedInstallation } from '../support/fixtures';
import { scriptedWorkers } from '../support/scripted-worker';
import { UnreliableProxy } from '../support/unreliable-proxy';
import { until } from '../support/wait';

let proxy;
const site = useInstallation({
  env: { BERTHAGE_READY_TIMEOUT_MS: '8000' },
  workerApiUrl: async ([url]) => (proxy = await UnreliableProxy.start(url)).url,
});
afterAll(() => proxy.close());
const shared = useSharedInstallation();

const afterServing = (code) => ({
  'worker.js': `
    import { serve } from '@berthage/sdk';
    import { setTimeout as pause } from 'node:timers/promises';
    import { workflows } from './workflows.js';
    await serve({ workflows });
    ${code}`,
});
const lastExit = async (agent) => (await until(async () => (await agent.workers('exited'))[0])).exit;

test.concurrent(
  'a resize fails if its worker never gets the answer to register, and the old one serves on',
  async () => {
    const { agent } = await newAgent(site);
    await agent.deploy({
      'worker.js': `
      import { serve, workflow } from '@berthage/sdk';
      await serve({ workflows: [workflow('unanswered', () => 1)] });`,
    });
    const [old] = await agent.settlesAt(1);
    proxy.dropsReply = ({ path, body }) => path.endsWith('/register') && String(body).includes('unanswered');

    expect((await agent.resize('small-1x')).error).toMatchObject({
      code: 'STARTUP_TIMED_OUT',
      message: expect.stringContaining('it registered, but never asked for runs'),
    });
    expect((await agent.run(null, { workflow: 'unanswered' })).attempts).toMatchObject([{ workerId: old.id }]);
  },
);

test.concurrent.for([
  ['was idle', []],
  ['had a run to hand over', [{ name: 'open', gate: 'draining' }]],
])('code after serve() has time to flush on a worker that %s', async ([, moves]) => {
  const { agent, world } = await newAgent(shared, { drainGraceMs: 20_000 });
  await agent.deploy(afterServing("await pause(3000); console.log('flushed');"));
  await agent.submit(moves);
  await world.reached('open', moves.length);
  await agent.call('stopEnvironment');
  await until(async () => (await agent.workers('draining'))[0]);
  world.open('draining');
  expect(await lastExit(agent)).toMatchObject({ verdict: 'planned', exitCode: 0, lastLogLines: ['flushed'] });
});

test.concurrent('so has the code after serve() in Python', async () => {
  const { agent } = await newAgent(shared, { drainGraceMs: 20_000 });
  const code = [
    'import time',
    'from berthage import serve, workflow',
    '@workflow("idle")',
    'async def idle(input, ctx): pass',
    'serve([idle])',
    'time.sleep(3)',
    'print("flushed")',
  ];
  const cwd = mkdtempSync(join(shared.folder, 'python-'));
  writeFileSync(join(cwd, 'worker.py'), code.join('\n'));
  writeFileSync(join(cwd, 'berthage.yaml'), 'command: python3 worker.py');
  expect(await agent.cli('deploy --env production', { cwd })).toMatchObject({ code: 0 });
  await agent.call('stopEnvironment');
  expect(await lastExit(agent)).toMatchObject({ verdict: 'planned', exitCode: 0, lastLogLines: ['flushed'] });
});

test.concurrent('a process that stays after serve() gets SIGTERM when the grace is over', async () => {
  const { agent } = await newAgent(shared, { drainGraceMs: 1000 });
  await agent.deploy(afterServing('await pause(600_000);'));
  await agent.call('stopEnvironment');
  expect(await lastExit(agent)).toMatchObject({ verdict: 'planned', signal: expect.stringMatching(/SIGTERM|SIGKILL/) });
});

test('while a 0.1.0 server is up, registering makes a worker ready, since its claims may all go there', async () => {
  const { agent } = await scriptedWorkers(site, 0);
  const { token } = await site.call('workerJoin', { body: { projectId: agent.projectId, environment: 'own' } });
  // This is all that the pulse of 0.1.0 changes.
  await site.sql("UPDATE api_uptime SET until = until + interval '1 ms'");
  await until(async () => (await site.sql('SELECT FROM api_uptime WHERE until = until_copy')).length);
  await site.clientFor(token).call('workerRegister', { body: { protocol: 1, sdk: 'any', workflows: ['script'] } });
  expect(await agent.workers()).toMatchObject([{ status: 'ready' }]);
});
