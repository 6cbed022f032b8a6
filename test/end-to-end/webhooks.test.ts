import { expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { until } from '../support/wait';
import { receiver } from '../support/webhook-receiver';

const site = useSharedInstallation();

test.concurrent('a delivery is tried again under its id, follows no redirect, and logs each answer', async () => {
  const { agent } = await newAgent(site);
  const answers = [
    (response) => response.writeHead(500).end(`down\0${'x'.repeat(100_000)}`),
    (response) => response.writeHead(307, { location: '/elsewhere' }).end(),
    (response) => response.destroy(),
    (response) => response.end('thanks'),
  ];
  const hook = await receiver(agent, { answer: (response, number) => answers[number - 1](response) });
  const { id } = await agent.call('testWebhook', { webhookId: hook.id });
  expect((await hook.settled()).attempts).toMatchObject([
    { responseStatus: 500, detail: `down␀${'x'.repeat(495)}` },
    { responseStatus: 307 },
    { responseStatus: null, detail: 'the connection broke' },
    { responseStatus: 200, detail: 'thanks' },
  ]);
  expect(hook.received.map((event) => event.id)).toEqual([id, id, id, id]);
});

test.concurrent('the CLI creates, tests, lists, retries and deletes', async () => {
  const { agent } = await newAgent(site);
  const statuses = [410, 204];
  const url = await loopbackServer((_, response) => response.writeHead(statuses.shift()).end());
  const { stdout } = await agent.cli(`webhook create ${url}/private-path --events run.held run.failed`);
  const [id, secret] = [/whk_\w+/, /whsec_\S+/].map((pattern) => pattern.exec(stdout)[0]);
  expect((await agent.cli('webhook list')).stdout).toMatch(/private-path +run\.held, run\.failed\n$/);
  expect(await site.dump()).not.toContain(secret.slice(6));
  expect(JSON.stringify(await site.call('listAuditEntries', { org: 'default' }))).not.toContain('private-path');

  const tested = await agent.cli(`webhook test ${id}`);
  expect(tested).toMatchObject({ code: 1, stdout: expect.stringMatching(/webhook\.test +failed +1 .*410/) });
  expect((await agent.cli(`webhook retry ${id} ${/msg_\w+/.exec(tested.stdout)[0]}`)).code).toBe(0);
  await until(async () => /delivered +2/.test((await agent.cli(`webhook deliveries ${id} --status delivered`)).stdout));
  expect((await agent.cli(`webhook delete ${id} --yes`)).code).toBe(0);
  expect((await agent.refusal('testWebhook', { webhookId: id })).code).toBe('NOT_FOUND');
});
