import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { Agent } from '../support/agent';
import { useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { until } from '../support/wait';

const site = useSharedInstallation();

test('the example reviews 200 documents on one small worker, waits for an approval, and sends one mail', async () => {
  const mails = [];
  const mailUrl = await loopbackServer(async (request, response) => {
    mails.push(await text(request));
    response.end();
  });
  const agent = await Agent.create(site, undefined, { size: 'small-1x', maxReplicas: 1 });
  await agent.call('setEscalation', { body: { maxSize: 'small-2x' } });
  const target = ['--project', agent.project, '--env', agent.environment];
  expect(await site.cli(['deploy', resolve('examples/document-review'), ...target])).toMatchObject({ code: 0 });

  const { id: runId } = await agent.call('submitRun', { body: { workflow: 'review', input: { mailUrl } } });
  await until(
    () => agent.get(runId),
    ({ waitingFor, endedAt }) => waitingFor === 'signal' || endedAt !== null,
  );
  expect(mails).toEqual([]);
  await agent.call('signalRun', { runId, body: { name: 'approval', value: { granted: true } } });

  expect((await agent.ended(runId)).output).toEqual({ reviewed: 200, risky: [40, 80, 120, 160, 200] });
  expect(mails).toEqual(['Please read documents 40, 80, 120, 160, 200.']);
  expect(await agent.workers()).toMatchObject([{ status: 'ready', size: { name: 'small-1x' } }]);
});
