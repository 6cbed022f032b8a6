import { expect, test } from 'vitest';
import { echoes } from '../support/advice';
import { version } from '../support/agent';
import { deployedAgent, http, newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { until } from '../support/wait';

const site = useSharedInstallation();

test('three runs are not enough data', async () => {
  const { agent } = await deployedAgent(site, { size: 'medium-1x' });
  await echoes(agent, 3);
  const { stdout } = await agent.cli('worker-size advise --env production --json');
  expect(JSON.parse(stdout)).toMatchObject({
    diagnosis: 'not_enough_data',
    size: { name: 'medium-1x' },
    concurrency: 10,
    peaks: { count: 3 },
    fixes: [],
  });
});

test('--apply --yes takes the latest advice, though the project has changed since the CLI first asked', async () => {
  const { agent } = await deployedAgent(site, { size: 'medium-1x' });
  await echoes(agent, 100);
  const url = await loopbackServer(async (request, response) => {
    const { method, url: path, headers } = request;
    const answer = await fetch(site.url + path, { method, headers });
    if (path.includes('dryRun=true')) await agent.call('updateEnvironment', { body: { minReplicas: 0 } });
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
  });

  const { code, stdout, stderr } = await agent.cli('worker-size advise --env production --apply --yes --watch', {
    env: { BERTHAGE_URL: url },
  });
  expect(code, stderr).toBe(0);
  const { size, minReplicas } = await agent.call('getEnvironment');
  expect([size.memoryMib < 2048, minReplicas]).toEqual([true, 0]);
  expect(stdout).toMatch(new RegExp(`^Size +medium-1x .* ${size.name} `, 'm'));
});

test('workers that die before any sample are advised above the ceiling that they hit', async () => {
  const { agent } = await newAgent(site);
  const { error } = await agent.deploy(
    version({ atStartUp: '() => new Promise(() => setTimeout(() => {}, 9000, Buffer.alloc(300 << 20, 1)))' }),
  );
  expect(error.code).toBe('STARTUP_OOM');
  const advice = await until(
    () => agent.call('getAdvice'),
    ({ peaks }) => peaks.kills > 0,
  );
  expect(advice).toMatchObject({ diagnosis: 'out_of_memory', size: { name: 'small-1x' }, peaks: { count: 0 } });
  await agent.settlesAt(0);
  // A replacement that was still loading when the rollout failed is stopped, and was never killed.
  const exited = (await agent.workers('exited')).filter(({ exit }) => exit.verdict !== 'planned');
  expect(new Set(exited.map(({ exit }) => exit.verdict))).toEqual(new Set(['oom']));
  const killed = (await agent.call('getWorkerSamples')).workers.find(({ verdict }) => verdict === 'oom');
  expect(killed.samples.at(-1).peakMemoryMib).toBeGreaterThanOrEqual(256);
});

test('advice is refused where there is no size, and for a window or headroom that makes no sense', async () => {
  const { agent } = await newAgent(site);
  await agent.call('createEnvironment', { body: { name: 'own', hosting: 'customer' } });
  expect(await agent.in('own').refusal('getAdvice')).toMatchObject({ code: 'SIZE_NOT_APPLICABLE' });
  for (const query of ['headroom=-5', 'headroom=much', 'from=2030-01-02T00:00:00Z&to=2030-01-01T00:00:00Z'])
    await http(site).get(`${agent.path}/advice?${query}`).expect(400);
  for (const route of ['advice', 'usage', 'worker-samples'])
    await http(site).get(`${agent.path}/${route}?from=0002-01-01T00:00:00Z&to=9998-12-31T00:00:00Z`).expect(200);
  expect((await agent.cli('worker-size advise')).stdout).toContain('No environment is running');
});
