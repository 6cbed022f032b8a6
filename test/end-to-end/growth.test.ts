import { expect, test } from 'vitest';
import { useSharedInstallation } from '../support/fixtures';
import { endsOf, growingAgent, memoryRun } from '../support/growth';

const site = useSharedInstallation();

test('the first worker of a deployment grows for objects with no kill, and says so', async () => {
  const quota = { cpuMillis: 500, memoryMib: 2048 };
  const agent = await growingAgent(site, { ceiling: 'small-2x', maxReplicas: 1, quota });

  const input = { mib: 300, kind: 'objects', mibPerSecond: 300 };
  const run = await agent.call('submitRun', { body: { workflow: 'hold', input }, query: { wait: 60 } });
  expect(endsOf(await agent.ended(run.id))).toEqual(['finished on small-1x']);
  const grown = { size: { name: 'small-1x', cpuMillis: 250, memoryMib: 512 }, grownFrom: { name: 'micro' } };
  expect(run.attempts).toMatchObject([grown]);
  expect(await agent.workers()).toMatchObject([{ ...grown, id: run.attempts[0].workerId }]);
  expect(await agent.workers('exited')).toEqual([]);
  expect((await agent.call('getQuota')).used).toEqual({ cpuMillis: 500, memoryMib: 2 * 256 + 256 });
  expect((await agent.cli('env workers --env production')).stdout).toContain('small-1x (grown from micro)');
  expect((await site.cli(['runs', 'show', run.id])).stdout).toContain('small-1x (grown from micro)');

  expect(endsOf(await memoryRun(agent, 'child', { mib: 500, ms: 200 }))).toEqual(['finished on small-2x']);
});
