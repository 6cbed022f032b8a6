import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { submit } from '../support/ordinary-code';
import { until } from '../support/wait';

const files = {
  'berthage.yaml': 'command: python3 worker.py\n',
  'worker.py': readFileSync('test/support/ordinary/waits.py', 'utf8'),
};
const sharedAgent = useSharedAgent(useSharedInstallation(), { files, concurrency: 1, maxReplicas: 1 });

test('a Python run waits for its children and an approval, on one worker with one place', async () => {
  const { agent } = await sharedAgent();
  const parentId = await submit(agent, 'review', ['two words', null, 'one']);
  const asking = await until(async () => {
    const { items } = await agent.call('listRuns', { query: { parentId, waitingFor: 'signal' } });
    return items[0];
  });
  expect(asking).toMatchObject({ workflow: 'ask', tags: ['ask'] });

  await agent.call('signalRun', { runId: asking.id, body: { name: 'approval', value: 'yes' } });
  expect(await agent.ended(parentId)).toMatchObject({ output: [[2, 'WORKFLOW_ERROR', 1], 'yes'], warnings: [] });
  expect((await agent.call('listRuns', { query: { parentId } })).items).toHaveLength(4);
});
