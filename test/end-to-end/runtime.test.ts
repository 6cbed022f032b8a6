import { expect, test } from 'vitest';
import { version } from '../support/agent';
import { useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site, {
  files: version({ atStartUp: String.raw`() => { console.log('out \x1b[2J \0 😀'); console.error('err'); }` }),
});

test("a worker inherits nothing of the server's environment", async () => {
  const { agent } = await sharedAgent();
  const [variables] = (await agent.run([{ name: 'env', does: 'environment' }])).output;
  expect(variables.BERTHAGE_MEMORY_MIB).toBe('256');
  expect(JSON.stringify(variables)).not.toMatch(new RegExp(`postgres:|redis:|${site.token}`));
});

test('logs keep both streams and awkward bytes, and reach a terminal as plain text', async () => {
  const { agent } = await sharedAgent();
  const { deploymentId: id } = await agent.call('getEnvironment');
  const { items } = await until(
    () => agent.call('listDeploymentLogs', { deploymentId: id }),
    (logs) => logs.items.length >= 2,
  );
  expect(items.slice(0, 2)).toMatchObject([
    { stream: 'stdout', text: 'out \x1b[2J ␀ 😀' },
    { stream: 'stderr', text: 'err' },
  ]);
  expect((await agent.cli('logs --env production')).stdout).toContain('out \\u001b[2J ␀ 😀\n');
});
