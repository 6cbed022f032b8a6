import { expect, test } from 'vitest';
import { version } from '../support/agent';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { receiver } from '../support/webhook-receiver';

const site = useSharedInstallation();
const fails = [{ name: 'fails', does: 'throw', amount: 'No \0 luck 😀' }];

test.concurrent('rollouts, incidents, held calls and failed runs are each told once, to those who asked', async () => {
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

test.concurrent('a receiver that hangs is cut off, and holds up no other', async () => {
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
