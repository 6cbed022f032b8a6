import { expect, test } from 'vitest';
import { agentFolder } from '../support/agent';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { installing } from '../support/installing';
import { until } from '../support/wait';

const site = useSharedInstallation();

test('a failing install says why, and leaves the old workers serving', async () => {
  const { agent, deployment } = await deployedAgent(site);
  const [worker] = await agent.settlesAt(1);
  const cwd = agentFolder(site, installing('echo resolving; echo "no such package: left-pad" >&2; exit 3'));
  const failed = await agent.cli('deploy --env production', { cwd });
  expect(failed.code).toBe(1);
  expect(failed.stderr).toMatch(/^ {2}resolving\n {2}no such package: left-pad$/m);
  expect(failed.stdout).toMatch(/The install failed: it exited with code 3\.[^]*The install's last lines:[^]*left-pad/);

  expect((await agent.call('listDeployments')).items).toMatchObject([
    { status: 'failed', error: { code: 'INSTALL_FAILED' } },
    { id: deployment.id, status: 'active' },
  ]);
  expect((await agent.run([{ name: 'still' }])).attempts).toMatchObject([
    { workerId: worker.id, endReason: 'finished' },
  ]);
  expect(await agent.workers('exited')).toEqual([]);
});

test('a newer deploy ends an install that hangs', async () => {
  const { agent } = await newAgent(site);
  const { id: deploymentId } = await agent.call('deploy', {
    body: { artifactId: await agent.upload(installing('sleep 600')) },
  });
  await until(async () => (await agent.call('listDeploymentLogs', { deploymentId })).items.length > 0);
  expect((await agent.deploy(installing('true\u00a0as pasted'))).status).toBe('active');
  expect((await agent.rollout(deploymentId)).status).toBe('superseded');
});
