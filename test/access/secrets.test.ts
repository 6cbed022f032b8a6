import { expect, test } from 'vitest';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { setSecret, variable } from './secrets';

const site = useSharedInstallation();

test("workers get secrets as variables, the environment's wins, and a change rolls just those it reaches", async () => {
  const { agent } = await deployedAgent(site);
  const staging = agent.in('staging');
  await staging.deploy();
  const awkward = `"it's" $(id) \`id\` \\ 😀\n second line `;
  expect(await setSecret(agent, 'KEY', awkward)).toMatchObject([
    { environment: 'production', reason: 'secrets', status: 'active' },
  ]);
  expect(await setSecret(agent, 'KEY', 'of the project', { onProject: true })).toMatchObject([
    { environment: 'staging' },
  ]);
  await Promise.all([agent.settlesAt(1), staging.settlesAt(1)]);
  expect([await variable(agent, 'KEY'), await variable(staging, 'KEY')]).toEqual([awkward, 'of the project']);

  expect(await setSecret(agent, 'KEY', 'not yet', { restart: false })).toEqual([]);
  expect(await variable(agent, 'KEY')).toBe(awkward);
  expect((await agent.cli('secret list')).stdout).toMatch(/KEY +project.*\nKEY +production/);
  expect((await agent.cli('secret list --env production')).stdout).not.toContain('project');

  const { stdout } = await agent.cli('secret delete KEY --env production');
  await agent.rollout(/deploy status (\S+)/.exec(stdout)[1]);
  await agent.settlesAt(1);
  expect(await variable(agent, 'KEY')).toBe('of the project');
});

test.each([
  ['BERTHAGE_URL', 'x', 'is a variable that Berthage sets'],
  ['1ST', 'x', 'not start with a digit'],
  ['KEY', '', 'must not be empty'],
  ['KEY', 'a\0b', 'NUL'],
  ['KEY', 'é'.repeat(40_000), '64 KiB'],
])('the secret %s is refused when it cannot be a variable (%#)', async (name, value, cause) => {
  const { agent } = await newAgent(site);
  expect((await agent.refusal('setEnvironmentSecret', { name, body: { value } })).detail).toContain(cause);
  expect((await agent.call('listProjectSecrets')).items).toEqual([]);
});
