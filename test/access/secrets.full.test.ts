import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { version } from '../support/agent';
import { deployedAgent, http, newAgent, useInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { times, until } from '../support/wait';
import { setSecret, variable } from './secrets';

const newKey = () => randomBytes(32).toString('base64');
const FIRST_KEY = newKey();
const site = useInstallation({ env: { BERTHAGE_SECRET_KEY: FIRST_KEY, BERTHAGE_LOG_LEVEL: 'debug' } });

async function replaceWorker(agent) {
  await agent.call('stopEnvironment');
  await agent.settlesAt(0);
  return agent.rollout((await agent.call('startEnvironment')).deploymentId);
}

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

test('a planted secret is in no answer, log or table, though the worker prints it and dies', async () => {
  const { agent } = await newAgent(site);
  const [first, second] = [`first-${unique()}`, `second-${unique()}`];
  expect((await agent.cli('secret set API_KEY', { input: `${first}\n` })).stdout).toBe(
    'API_KEY is set for the project.\n',
  );
  const chatter = `() => setInterval(() => console.error('key', process.env.API_KEY, btoa(process.env.API_KEY)), 20)`;
  await agent.deploy(version({ atStartUp: chatter }));
  expect(await variable(agent, 'API_KEY')).toBe(first);

  await setSecret(agent, 'API_KEY', second, { onProject: true, restart: false });
  await until(
    () => agent.call('listEnvironmentLogs'),
    ({ items }) => items.length > 0,
  );
  const { error } = await agent.run([
    { name: 'wait', does: 'pause', amount: 100 },
    { name: 'crash', does: 'abort', policy: 'default' },
  ]);
  const failed = await agent.deploy(
    version({ atStartUp: `() => { throw new Error('bad key ' + process.env.API_KEY); }` }),
  );
  expect(failed.error.lastLogLines).toContain('Error: bad key ***');

  const asJson = (text) => http(site).put(`${agent.path}/secrets/X`).type('json').send(text);
  const seen = JSON.stringify([
    await agent.call('getIncident', { incidentId: error.incidentId }),
    await agent.workers('exited'),
    await agent.call('listProjectSecrets'),
    await agent.call('listProjectAuditEntries'),
    await site.client.all('listEnvironmentLogs', agent),
    (await asJson(`{"value": ${first}}`).expect(400)).body,
    await agent.cli(`secret set API_KEY=${first}`),
    await agent.cli(`secret set API_KEY ${first}`),
    await site.dump(),
    site.controller.log,
  ]);
  expect(seen).toContain('key *** ***');
  expect([first, second].flatMap((one) => [one.slice(0, 9), btoa(one)]).filter((one) => seen.includes(one))).toEqual(
    [],
  );
});

test('a worker starts with as much as the limits let be stored, and more is refused', async () => {
  const { agent } = await newAgent(site);
  const value = 'x'.repeat(65_000);
  for (const onProject of [true, false])
    for (const name of times(4, (at) => `KEY_${onProject}_${at}`)) await setSecret(agent, name, value, { onProject });
  expect((await agent.refusal('setProjectSecret', { name: 'MORE', body: { value } })).detail).toContain('256 KiB');
  expect((await agent.deploy()).status).toBe('active');
});

test('secrets survive a rotation of the key, and a server without the key says so', async () => {
  const { agent } = await deployedAgent(site);
  await setSecret(agent, 'KEY', 'from before', { restart: false });
  const restartWith = async (keys) => {
    await site.controller.stop();
    site.controller.env.BERTHAGE_SECRET_KEY = keys;
    await site.controller.start();
  };
  const secondKey = newKey();
  await restartWith(secondKey);
  expect((await site.cli('admin secret-key list')).stdout).toMatch(/current +0\n.*missing +[1-9]/);
  expect((await replaceWorker(agent)).error.message).toContain('which this server lacks');

  await restartWith(`${secondKey},${FIRST_KEY}`);
  expect((await site.cli('admin secret-key rotate')).stdout).toMatch(/current +[1-9].*\n.*previous +0/);
  await restartWith(secondKey);
  await agent.deploy();
  expect(await variable(agent, 'KEY')).toBe('from before');
});
