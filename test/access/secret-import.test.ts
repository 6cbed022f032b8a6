import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { setSecret, variable } from './secrets';

const site = useSharedInstallation();
const namesIn = async (agent) => (await agent.call('listProjectSecrets')).items.map(({ name }) => name);
const lines = (count, value) => Array.from({ length: count }, (_, at) => `KEY_${at}=${value}\n`).join('');

test('a file that Windows saved reaches the workers in one rollout, and each secret is audited', async () => {
  const { agent } = await deployedAgent(site);
  await setSecret(agent, 'APP_A', 'before', { restart: false });
  await setSecret(agent, 'KEPT', 'as it was', { restart: false });
  const file = join(site.folder, `${unique()}.env`);
  writeFileSync(file, '\ufeffAPP_A=1\r\n  \r\nexport PEM="first line\r\nsecond # line"\r\n', 'utf16le');

  const answer = JSON.parse((await agent.cli(['secret', 'import', file, '--env', 'production', '--json'])).stdout);
  expect(answer).toMatchObject({ names: ['APP_A', 'PEM'], environment: 'production', changes: [{}] });
  const { deploymentId } = answer.changes[0];
  expect(await agent.rollout(deploymentId)).toMatchObject({ status: 'active', reason: 'secrets' });
  expect((await agent.call('listDeployments')).items).toHaveLength(2);
  const values = await Promise.all(['APP_A', 'PEM', 'KEPT'].map((name) => variable(agent, name)));
  expect(values).toEqual(['1', 'first line\nsecond # line', 'as it was']);

  const audit = (await agent.cli('audit --json')).stdout;
  const after = { isSet: true, deployments: [deploymentId] };
  expect(JSON.parse(audit).items.slice(0, 2)).toMatchObject([
    { target: 'PEM', before: { isSet: false }, after },
    { target: 'APP_A', before: { isSet: true }, after },
  ]);
  expect(audit).not.toContain('first line');

  // The project's secrets reach an environment unless it overrides every one of them.
  const rolls = async (input, flags = '') =>
    (await agent.cli(`secret import -${flags}`, { input })).stdout.includes('Workers are being replaced');
  expect(await rolls('APP_A=2\nPEM=2')).toBe(false);
  expect(await rolls('APP_A=2\nNEW=2', ' --no-restart')).toBe(false);
  expect(await rolls('APP_A=2\nNEW=2')).toBe(true);
});

test.each([
  ['lines that are no assignments', 'A=1\nhunter2\nB=2\nC=hunter2#3', /Line 2 is not NAME=value.*\n.*Line 4 has a #/],
  [
    'bad names and values',
    `A=1\nPATH=hunter2\nmy-key=hunter2\nBIG=${'hunter2'.repeat(10_000)}`,
    /^PATH: .*Berthage sets; my-key: .*letters.*; BIG: .*64 KiB\n$/,
  ],
  ['thirty reserved names', lines(30, 'x').replaceAll('KEY', 'BERTHAGE'), /BERTHAGE_0: .*BERTHAGE_29: /],
  ['too many secrets', lines(201, 'x'), /at most 200/],
  ['too many bytes', lines(5, 'x'.repeat(60 * 1024)), /256 KiB together. This would make 5 secrets, of 300 KiB/],
  ['an empty value', 'A=1\nhunter2=', /Line 2 has no value/],
  ['a value that is all comment', 'COLOR=#fff', /:\n.*Line 1 has a #.*\n$/],
  ['only comments', '# nothing\n', /from standard input:\n.*no NAME=value line/],
])('an import with %s sets nothing, and says why', async (_, input, cause) => {
  const { agent } = await newAgent(site);
  const { code, stdout, stderr } = await agent.cli('secret import -', { input });
  expect([code > 0, stdout, await namesIn(agent)]).toEqual([true, '', []]);
  expect(stderr).toMatch(cause);
  expect(stderr).not.toContain('hunter2');
});

test('an import that would pass the limit keeps the secrets that it would have replaced', async () => {
  const { agent } = await newAgent(site);
  await agent.cli('secret import -', { input: 'KEY_0=old\nOTHER=old' });
  expect((await agent.cli('secret import -', { input: lines(200, 'x') })).stderr).toContain('would make 201 secrets');
  const twice = { secrets: ['1', '2'].map((value) => ({ name: 'A', value })) };
  expect((await agent.refusal('importProjectSecrets', { body: twice })).detail).toBe('A: is given more than once');
  expect(await namesIn(agent)).toEqual(['KEY_0', 'OTHER']);
});
