import { text } from 'node:stream/consumers';
import { WebhookEvent } from '@berthage/contracts';
import { Webhook } from 'standardwebhooks';
import { describe, expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { until } from '../support/wait';

const fails = [{ name: 'fails', does: 'throw', amount: 'No \0 luck 😀' }];

/** A receiver that holds each request to the reference verifier. `answer(response, number)` may do otherwise than 204. */
async function receiver(agent, { events, answer = (response) => response.writeHead(204).end() } = {}) {
  const received = [];
  const url = await loopbackServer(async (request, response) => {
    const event = WebhookEvent.parse(new Webhook(webhook.signingSecret).verify(await text(request), request.headers));
    answer(response, received.push({ id: request.headers['webhook-id'], ...event }));
  });
  const webhook = await agent.call('createWebhook', { body: { url, events } });
  const deliveries = async () => (await agent.call('listWebhookDeliveries', { webhookId: webhook.id })).items;
  const got = (count) =>
    until(
      () => received,
      ({ length }) => length >= count,
    );
  const settled = async () =>
    (await until(deliveries, (all) => all.length > 0 && all.every(({ status }) => status !== 'pending')))[0];
  return { ...webhook, received, got, settled };
}

describe('where the operator allows loopback', () => {
  const site = useInstallation({
    roles: ['api', 'controller'],
    env: {
      BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1',
      BERTHAGE_WEBHOOK_RETRY_MS: '50',
      BERTHAGE_WEBHOOK_TIMEOUT_MS: '4000',
    },
  });

  test('rollouts, incidents, held calls and failed runs are each told once, to those who asked', async () => {
    const { agent, world } = await newAgent(site);
    const [all, onlyFailures] = [await receiver(agent), await receiver(agent, { events: ['run.failed'] })];
    const stranger = await receiver((await newAgent(site)).agent);
    const where = { projectId: agent.projectId, environment: 'production' };

    const { id: deploymentId } = await agent.deploy();
    await agent.run([{ name: 'fine' }]);
    const failed = await agent.run(fails);
    const held = await agent.submit([{ name: 'refund', policy: 'hold', gate: 'never' }]);
    const [call] = await world.reached('refund');
    await agent.signal(call);
    await agent.becomes(held, 'held');
    await agent.deploy(version({ atStartUp: '() => process.exit(7)' }));

    await all.got(5);
    await all.settled();
    const byTime = all.received.toSorted((a, b) => a.id.localeCompare(b.id));
    expect(byTime).toMatchObject([
      { type: 'rollout.finished', data: { ...where, deploymentId, status: 'active', reason: 'deploy', error: null } },
      {
        type: 'run.failed',
        data: { ...where, runId: failed.id, error: { code: 'WORKFLOW_ERROR', message: failed.error.message } },
      },
      {
        type: 'run.held',
        data: { runId: held, workflow: 'script', calls: [{ stepId: '0', name: 'refund', idempotencyKey: call.key }] },
      },
      { type: 'incident.opened', data: { ...where, culpritRunId: held, incidentId: expect.stringMatching(/^inc_/) } },
      { type: 'rollout.finished', data: { status: 'failed', error: { code: 'STARTUP_FAILED' } } },
    ]);
    expect([(await onlyFailures.got(1)).map(({ type }) => type), stranger.received]).toEqual([['run.failed'], []]);
  });

  test('an event outlives a controller that is killed before it is sent, and one killed while it is', async () => {
    const { agent } = await deployedAgent(site);
    const hook = await receiver(agent, { answer: (response, number) => number > 1 && response.end() });
    await site.controller.kill();
    const { id: runId } = await agent.run(fails);
    await site.controller.start();
    await hook.got(1);
    await site.controller.kill();
    await site.controller.start();

    const [first, second] = await hook.got(2);
    expect([first.data.runId, second]).toEqual([runId, first]);
    expect(await hook.settled()).toMatchObject({ id: first.id, status: 'delivered' });
  });

  test('a delivery is tried again under its id, follows no redirect, and logs each answer', async () => {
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

  test('a receiver that hangs is cut off, and holds up no other', async () => {
    const { agent } = await newAgent(site);
    const [hangs, answers] = [
      await receiver(agent, { answer: (response, number) => number > 1 && response.end() }),
      await receiver(agent),
    ];
    await agent.call('testWebhook', { webhookId: hangs.id });
    await hangs.got(1);
    await agent.call('testWebhook', { webhookId: answers.id });
    const [quick, slow] = [await answers.settled(), await hangs.settled()];
    expect(slow.attempts[0].detail).toBe('no answer came in time');
    expect(quick.attempts[0].at < slow.attempts[1].at).toBe(true);
  });

  test('the CLI creates, tests, lists, retries and deletes', async () => {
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
    await until(async () =>
      /delivered +2/.test((await agent.cli(`webhook deliveries ${id} --status delivered`)).stdout),
    );
    expect((await agent.cli(`webhook delete ${id} --yes`)).code).toBe(0);
    expect((await agent.refusal('testWebhook', { webhookId: id })).code).toBe('NOT_FOUND');
  });
});

describe('by default', () => {
  const site = useInstallation();

  test('neither a webhook nor a serverless call reaches loopback, by address or by name', async () => {
    let connections = 0;
    const { port } = new URL(
      await loopbackServer(
        (_, response) => response.end(),
        () => connections++,
      ),
    );
    const { agent: managed } = await newAgent(site);
    await managed.call('createEnvironment', { body: { name: 'own', hosting: 'serverless' } });
    const agent = managed.in('own');

    for (const name of ['createWebhook', 'setEndpoint']) {
      const refusal = async (url) => (await agent.refusal(name, { body: { url } })).detail;
      for (const host of ['127.0.0.1', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]'])
        expect(await refusal(`https://${host}:${port}/`)).toContain('BERTHAGE_ALLOW_INTERNAL_ADDRESSES');
      expect(await refusal(`http://localhost:${port}/`)).toContain('needs https');
      expect(await refusal(`https://me:secret@localhost:${port}/`)).toContain('must not hold a user name');
      expect(await refusal(`localhost:${port}`)).toContain('must be a URL that starts with https://');
    }

    const body = { url: `https://localhost:${port}/` };
    const { id } = await agent.call('createWebhook', { body });
    expect((await agent.cli(`webhook test ${id}`)).stdout).toContain('localhost is an internal address');
    await agent.call('setEndpoint', { body });
    await agent.submit([]);
    await until(async () =>
      (await agent.call('getEndpoint')).lastFailure?.evidence.includes('localhost is an internal address'),
    );
    expect(connections).toBe(0);
  });
});
