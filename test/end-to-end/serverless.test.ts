import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { createHandler } from '../../libs/sdk/typescript/src/serverless';
import { endReasons, useSharedInstallation } from '../support/fixtures';
import { serverlessAgent } from '../support/serverless';

const site = useSharedInstallation();

test('a run survives its Python endpoint dying in mid-step, and the handler refuses a wrong signature', async () => {
  const { agent, world, start, url } = await serverlessAgent(site, { python: true });
  const endpoint = await start();
  const headers = {
    'webhook-id': 'a',
    'webhook-timestamp': String(Math.floor(Date.now() / 1000)),
    'webhook-signature': 'v1,AAAA',
  };
  expect((await fetch(url, { method: 'POST', headers, body: '{}' })).status).toBe(401);

  const runId = await agent.submit(['{"name": "plan"}', '{"name": "search", "gate": "go"}']);
  await world.reached('search');
  endpoint.child.kill('SIGKILL');
  await endpoint.exited;
  world.open('go');
  await start();
  expect(endReasons(await agent.ended(runId))).toEqual(['lost', 'finished']);
  expect(world.effects.map(({ name }) => name)).toEqual(['plan', 'search', 'search']);
});

test.each([
  ['another secret', { secret: `whsec_${btoa('another')}` }],
  ['a changed body', { sent: '{"data": 1}' }],
  ['an old time', { at: new Date(Date.now() - 6 * 60_000) }],
])('the handler refuses %s', async (_, { secret = `whsec_${btoa('right')}`, sent = '{}', at = new Date() }) => {
  const handler = createHandler({
    workflows: [{ name: 'any', run: () => null }],
    signingSecret: `whsec_${btoa('right')}`,
  });
  const signature = new Webhook(secret).sign('id', at, '{}');
  const headers = {
    'webhook-id': 'id',
    'webhook-timestamp': String(Math.floor(at / 1000)),
    'webhook-signature': signature,
  };
  expect((await handler(new Request('https://localhost/', { method: 'POST', headers, body: sent }))).status).toBe(401);
});
