import { expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { variable } from './secrets';

const site = useSharedInstallation();

test('a secret that is piped in reaches the worker, and a list shows only its name', async () => {
  const { agent } = await newAgent(site);
  await agent.cli('secret set API_KEY', { input: 'a secret value\n' });
  await agent.deploy();
  expect(await variable(agent, 'API_KEY')).toBe('a secret value');
  expect((await agent.cli('secret list')).stdout).toMatch(/^NAME +SET ON +UPDATED\nAPI_KEY +project +[\w ]+\n$/);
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
