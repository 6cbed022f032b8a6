import { expect, test } from 'vitest';
import { makeCertificate } from '../support/certificate';
import { openStream, told } from '../support/event-stream';
import { charges, endReasons, useInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { serverlessAgent } from '../support/serverless';
import { times, until } from '../support/wait';

const site = useInstallation(() => ({
  roles: ['api', 'controller'],
  env: { BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1', NODE_EXTRA_CA_CERTS: makeCertificate(site.folder) },
}));

test('a run survives its endpoint dying in mid-step, and waits uncharged while that is down', async () => {
  const { agent, world, start } = await serverlessAgent(site);
  const endpoint = await start();
  const runId = await agent.submit([
    { name: 'plan' },
    { name: 'search', policy: 'idempotent_retry', gate: 'go', emits: ['found'] },
    { name: 'page', policy: 'default' },
  ]);
  await world.reached('search');
  const stream = await openStream(site, runId, { query: '?steps=false' });
  await stream.shows('chunk 1 "found"');
  endpoint.child.kill('SIGKILL');
  await until(async () =>
    (await agent.call('getEndpoint')).lastFailure?.evidence.includes('the connection was refused'),
  );
  world.open('go');
  await start();

  const run = await agent.ended(runId);
  expect([run.output, endReasons(run), charges(run), run.attempts[1].size]).toEqual([
    [1, 3, 4],
    ['lost', 'finished'],
    1,
    null,
  ]);
  expect(world.effects.map(({ name }) => name)).toEqual(['plan', 'search', 'search', 'page']);
  expect(world.of('search')[1].key).toBe(world.of('search')[0].key);
  const output = (await stream.ended).filter(({ type }) => type !== 'run');
  expect(output.map(told)).toEqual(['chunk 1 "found"', 'reset 1', 'chunk 1 "found"']);
  await until(async () => (await agent.call('getEndpoint')).lastFailure === null);
});

test('calls stay within the concurrency, and a request that is delivered twice runs once', async () => {
  const { agent, world, start } = await serverlessAgent(site, { concurrency: 3 });
  await start({ COPIES: '2' });
  const runIds = await Promise.all(times(7, () => agent.submit([{ name: 'page', policy: 'default', gate: 'go' }])));
  await world.reached('page', 3);
  world.open('go');
  expect((await agent.allEnded(runIds)).map(endReasons)).toEqual(times(7, () => ['finished']));
  expect([world.effects.length, await agent.mostWorkersAtOnce()]).toEqual([7, 3]);
});

test("a run's stray error or exit ends its own call, and not the process that serves the others", async () => {
  const { agent, world, start } = await serverlessAgent(site);
  await start();
  const neighbour = await agent.submit([{ name: 'pay', policy: 'default', gate: 'go' }]);
  await world.reached('pay');
  const forgetful = await agent.run([{ name: 'log', does: 'forgetAwait', amount: 'audit down' }]);
  const exiting = await agent.run([{ name: 'parse', policy: 'default', does: 'exit', amount: 2 }]);
  expect([forgetful.error.message, exiting.error.code]).toEqual([
    expect.stringContaining('audit down'),
    'WORKER_TERMINATED',
  ]);
  world.open('go');
  expect(endReasons(await agent.ended(neighbour))).toEqual(['finished']);
});

test('a run that outlasts a call goes on in the next, and a step that does is cut off', async () => {
  const { agent, world, start } = await serverlessAgent(site, { timeoutMs: 8000 });
  await start();
  const long = await agent.submit([
    { name: 'first', gate: 'late' },
    { name: 'second', policy: 'default' },
  ]);
  const stuck = await agent.submit([{ name: 'stuck', gate: 'never' }]);
  const [{ workerId }] = (await agent.becomes(long, 'running')).attempts;
  await until(async () => (await agent.workers()).find(({ id }) => id === workerId)?.status !== 'ready');
  world.open('late');
  const run = await agent.ended(long);
  expect([run.status, run.attempts.length, world.of('second').length]).toEqual(['completed', 2, 1]);

  await world.reached('stuck', 2);
  const [{ workerId: timedOut, charged }] = (await agent.get(stuck)).attempts;
  expect([charged, (await agent.workers('exited')).find(({ id }) => id === timedOut).exit.evidence]).toEqual([
    true,
    expect.stringContaining('timeout of 8 s'),
  ]);
});

test('a call that outlives a controller kill finishes its run', async () => {
  const { agent, world, start } = await serverlessAgent(site);
  await start();
  const runId = await agent.submit([{ name: 'page', policy: 'default', gate: 'go' }]);
  await world.reached('page');
  await site.controller.kill();
  await site.controller.start();
  world.open('go');
  expect(endReasons(await agent.ended(runId))).toEqual(['finished']);
});

test('a handler that cannot reach the server says so', async () => {
  const BERTHAGE_URL = await loopbackServer((_, response) => response.destroy());
  const told = [false, true].map(async (python) => {
    const { agent, start, lastFailure } = await serverlessAgent(site, { python });
    await start({ BERTHAGE_URL });
    await agent.submit([]);
    return lastFailure();
  });
  for (const evidence of await Promise.all(told))
    expect(evidence).toContain(`502 (The handler cannot reach Berthage at ${BERTHAGE_URL}.`);
});

test('the CLI shows why calls fail, and a new secret is shown once', async () => {
  const { agent, start, url, signingSecret, lastFailure } = await serverlessAgent(site);
  await start();
  const rotated = await agent.cli(`env endpoint set ${url} --env own --rotate-secret --timeout 90s`);
  expect(rotated.stdout).toMatch(/BERTHAGE_SIGNING_SECRET=whsec_/);
  expect(await site.dump()).not.toContain(signingSecret.slice(6));
  const runId = await agent.submit([]);
  expect(await lastFailure()).toContain('answered 401 (The signature is wrong');
  const shown = (await agent.cli('env endpoint show --env own')).stdout;
  expect([shown.includes('whsec_'), shown]).toEqual([false, expect.stringMatching(/Last failure: .*answered 401/)]);

  await agent.call('setEndpoint', { body: { url: url.replace('localhost', '127.0.0.1') } });
  await until(async () => (await lastFailure()).includes("does not match certificate's altnames"));
  expect(await agent.get(runId)).toMatchObject({ status: 'queued', attempts: [] });
  expect((await agent.cli('env endpoint clear --env own')).code).toBe(0);
  expect((await agent.refusal('getEndpoint')).code).toBe('NOT_FOUND');
  expect((await agent.in('production').refusal('setEndpoint', { body: { url } })).detail).toContain('not serverless');
});
