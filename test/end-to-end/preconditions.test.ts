import { endpointOf, operations } from '@berthage/contracts';
import { expect, test } from 'vitest';
import { codeOf, newServiceToken } from '../access/requests';
import { archive, MANIFEST } from '../support/archives';
import { http, newAgent, useSharedInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { newOrg, quickMember } from '../support/members';

const site = useSharedInstallation();
const expecting = (fields) => ({ expect: JSON.stringify(fields) });

/** It has no workers to wait for, since it is stopped as soon as it has code. */
async function stoppedAgent(options) {
  const { agent } = await newAgent(site, options);
  const { id: artifactId } = await agent.call('uploadArtifact', {
    body: archive({ ...MANIFEST, text: 'command: sleep 600' }),
  });
  const { id: deploymentId } = await agent.call('deploy', { body: { artifactId } });
  await agent.call('stopEnvironment');
  return { agent, artifactId, deploymentId };
}

test('every route that takes a precondition is refused when it does not hold', async () => {
  const org = await newOrg(site);
  const { agent, artifactId, deploymentId } = await stoppedAgent({ org });
  const { id: userId } = await quickMember(site, org, 'viewer');
  const schedule = { cron: '@yearly', workflow: 'echo' };
  const secret = { name: 'micro', value: 'value' };
  await agent.call('setSchedule', { name: 'micro', body: schedule });
  for (const name of ['importProjectSecrets', 'importEnvironmentSecrets'])
    await agent.call(name, { body: { secrets: [secret] } });
  const bodies = [
    {},
    { role: 'admin' },
    { value: 'new' },
    { secrets: [secret] },
    { maxSize: 'micro' },
    schedule,
    { artifactId },
    { cpuMillis: 1, memoryMib: 1, maxProjects: 1 },
  ];
  const special = {
    promote: { body: { deploymentId } },
    rollBack: { body: { deploymentId } },
    putPlan: { name: `absent-${unique()}`, query: expecting({}) },
  };

  const names = Object.keys(operations).filter((name) => operations[name].query?.shape.expect);
  expect(names.length).toBeGreaterThan(20);
  for (const name of names) {
    const body = bodies.find((one) => operations[name].body?.safeParse(one).success);
    const request = { org, userId, name: 'micro', query: expecting(null), body, ...special[name] };
    expect([name, await codeOf(agent.call(name, request))]).toEqual([name, 'PRECONDITION_FAILED']);
  }
});

test('a precondition compares only the fields that it names, and of two who race on one, one wins', async () => {
  const { agent } = await newAgent(site, { concurrency: 5 });
  const update = (seen, body) => agent.call('updateEnvironment', { query: expecting(seen), body });
  await update({ maxReplicas: 1 }, { maxReplicas: 2 });
  const outcomes = await Promise.all(
    [6, 7, 8].map((concurrency) => codeOf(update({ concurrency: 5 }, { concurrency }))),
  );
  expect(outcomes.sort()).toEqual(['PRECONDITION_FAILED', 'PRECONDITION_FAILED', 'accepted']);

  expect(
    await agent.cli('env update production --max-replicas 3 --expect maxReplicas=1 --expect hosting=managed'),
  ).toMatchObject({
    code: 1,
    stderr: 'Nothing was changed, because production has changed in the meantime (maxReplicas: is now 2, not 1).\n',
  });
  expect((await agent.cli('env update production --max-replicas 3 --expect workers=2')).stderr).toMatch(
    /^--expect: "workers" is not one of the fields id, /,
  );
  expect((await agent.cli('env update production --max-replicas 3 --expect maxReplicas=2')).code).toBe(0);
  for (const expectation of ['[]', '1', '{'])
    expect(await codeOf(agent.call('stopEnvironment', { query: { expect: expectation } }))).toBe('VALIDATION_FAILED');

  const add = () => agent.cli('secret set KEY --if-absent', { input: 'value' });
  expect([(await add()).code, (await add()).stderr]).toEqual([
    0,
    'Nothing was changed, because the secret KEY of the project already exists.\n',
  ]);
});

test('the scale and the ceiling change as one, and a service token can change only the scale', async () => {
  const { agent } = await newAgent(site, { concurrency: 5 });
  const edit = (maxSize) => ({ body: { concurrency: 2, escalation: { maxSize } } });
  expect(await codeOf(agent.call('updateEnvironment', edit('no-such-size')))).toBe('SIZE_UNKNOWN');
  const { token } = await newServiceToken(agent, ['deploy']);
  const refused = await http(site, token).patch(agent.path).send(edit('small-2x').body);
  expect(refused.body.code).toBe('SERVICE_TOKEN_CANNOT_RESIZE');
  expect(await agent.call('updateEnvironment', { ...edit('small-2x'), query: { dryRun: true } })).toMatchObject(
    edit('small-2x').body,
  );
  expect(await agent.call('getEnvironment')).toMatchObject({ concurrency: 5, escalation: null });
  await agent.call('updateEnvironment', edit('small-2x'));
  expect(await agent.call('getEnvironment')).toMatchObject(edit('small-2x').body);
});

test('an idempotency key works with every method, and an edit of a schedule keeps the rest of it', async () => {
  const { agent } = await newAgent(site);
  const send = (name, body) =>
    http(site)
      [endpointOf(name).method.toLowerCase()](`${agent.path}/schedules/nightly`)
      .set('idempotency-key', agent.projectId)
      .type('json')
      .send(body);
  const whole = '{"cron": "@yearly", "timezone": "Asia/Tokyo", "workflow": "echo", "input": 9007199254740993}';
  const first = await send('setSchedule', whole).expect(200);
  const edited = await send('pauseSchedule', '{"cron": "@monthly"}').expect(200);
  expect(edited.body).toMatchObject({ cron: '@monthly', timezone: 'Asia/Tokyo', inputDigest: first.body.inputDigest });
  expect(edited.text).toContain('9007199254740993');

  expect((await send('setSchedule', whole)).text).toBe(first.text);
  expect((await agent.call('getSchedule', { name: 'nightly' })).cron).toBe('@monthly');
  await send('deleteSchedule').expect(204);
  await send('deleteSchedule').expect(204);
});

test('a stopped environment says when it could not start, and a deploy says that it starts it', async () => {
  const { agent, deploymentId } = await stoppedAgent({ quota: { cpuMillis: 16_000, memoryMib: 16_384 } });
  expect((await agent.cli('env update production --max-replicas 40')).stdout).not.toContain('cannot start');
  expect((await agent.cli('worker-size set medium-2x --env production --yes')).stdout).toContain(
    'production cannot start with 40 workers of Medium 2x: the project would need 82 vCPU, 164 GB, and its quota is 16 vCPU, 16 GB.',
  );
  expect((await agent.cli('env update production --max-replicas 4')).stdout).toContain('cannot start with 4 workers');
  expect(await agent.call('updateEnvironment', { body: { maxReplicas: 1 } })).not.toHaveProperty('cannotStart');
  expect((await agent.cli(`deployment promote ${deploymentId} --env production --no-wait`)).stderr).toBe(
    'production is stopped, and a new deployment starts it.\n',
  );
});

test('the CLI speaks of what was typed, and not of the fields of the API', async () => {
  const org = await newOrg(site);
  const { agent } = await newAgent(site, { org });
  const said = async (args) => (await agent.cli(args)).stderr.trim();
  expect(await said('env update production --min-replicas 2')).toBe(
    '--min-replicas: 2 is above --max-replicas, which is 1',
  );
  expect(await said('env update production --concurrency 0')).toBe('--concurrency: must be at least 1');
  expect(await said('admin size create tiny --cpu 1m --memory 16Mi')).toBe(
    '--cpu: must be at least 0.01 vCPU; --memory: must be at least 64 MiB',
  );
  expect(await said('admin size create large --cpu 4 --memory 16')).toContain('Did you mean 16GB?');
  expect(await said(['admin', 'plan', 'set', 'Team Plus', '--cpu=1', '--memory=1GB', '--max-projects=1'])).toMatch(
    /^name: must be 1 to 63 lowercase letters/,
  );

  const { email } = await quickMember(site, org, 'developer');
  expect((await agent.cli(`member set-role ${email} viewer`)).stdout).toContain(
    `This has no effect while they are developer of ${org}`,
  );
});
