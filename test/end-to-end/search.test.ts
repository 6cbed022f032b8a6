import { expect, test } from 'vitest';
import { newServiceToken } from '../access/requests';
import { useSharedInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { newOrg, quickMember } from '../support/members';
import { finished, scriptedWorkers, step } from '../support/scripted-worker';

const site = useSharedInstallation();
const search = async (client, text, firstIn) => (await client.call('search', { query: { text, firstIn } })).items;
const namesOf = (matches) => matches.map(({ kind, id, name }) => `${kind} ${id ?? name}`);

test('finds ids, whole, shortened or in a text, and tags and workflows by their start', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const tag = `t${unique()}`;
  const runId = await agent.submit([], { tags: [`${tag}0`, tag, `${tag}1 50%_'`] });
  await agent.submit([], { tags: [tag] });
  const { id: environmentId } = await agent.call('getEnvironment');
  const [org, project] = agent.project.split('/');
  const find = async (text) => namesOf(await search(site.client, text, agent.projectId));

  expect(await search(site.client, ` ${runId}\n`)).toEqual([
    {
      ...{ kind: 'run', id: runId, name: 'script', status: 'queued', belongsTo: null },
      ...{ projectId: agent.projectId, org, project, environment: 'own' },
    },
  ]);
  expect(await find(`${worker.id} in ${environmentId} took https://example.com/runs/${runId}?x=1`)).toEqual([
    `worker ${worker.id}`,
    `environment ${environmentId}`,
    `run ${runId}`,
  ]);
  for (const short of [`run_…${runId.slice(-6)}`, `run_...${runId.slice(-6)}`, runId.slice(-8)])
    expect(await find(short)).toContain(`run ${runId}`);
  expect(await find(tag)).toEqual([`tag ${tag}`, `tag ${tag}0`, `tag ${tag}1 50%_'`]);
  expect(await find(`${tag}%`)).toEqual([]);
  expect(await find(project)).toEqual([`project ${agent.projectId}`]);
  expect((await search(site.client, 'scrip', agent.projectId))[0]).toMatchObject({ name: 'script', project });

  const { stdout } = await agent.cli(['search', `${tag}1`]);
  expect(stdout).toContain(`berthage runs list --tag '${tag}1 50%_'\\''' --project ${agent.project}`);
  expect(await agent.cli(['search', `${tag}z`])).toMatchObject({ code: 1, stdout: expect.stringContaining('Nothing') });
});

test('shows each caller only what they could read anyway', async () => {
  const { agent } = await scriptedWorkers(site, 0);
  const tag = `t${unique()}`;
  const runId = await agent.submit([], { tags: [tag] });
  const webhook = await agent.call('createWebhook', { body: { url: 'https://localhost:1/', events: ['run.held'] } });
  const token = async (...rights) => site.clientFor((await newServiceToken(agent, ...rights)).token);
  async function kindsSeenBy(client) {
    const texts = [`${runId} ${webhook.id} ${agent.projectId}`, runId.slice(-10), tag];
    const found = await Promise.all(texts.map((text) => search(client, text, agent.projectId)));
    return found.map((matches) => matches.map(({ kind }) => kind).join(' '));
  }

  const stranger = await quickMember(site, await newOrg(site), 'owner');
  const viewer = await quickMember(site, 'default', 'viewer', agent.projectId);
  expect(await kindsSeenBy(site.client)).toEqual(['run webhook project', 'run', 'tag']);
  expect(await kindsSeenBy(viewer.client)).toEqual(['run project', 'run', 'tag']);
  expect(await kindsSeenBy(stranger.client)).toEqual(['', '', '']);
  expect(await kindsSeenBy(await token(['read'], 'own'))).toEqual(['run project', '', '']);
  expect(await kindsSeenBy(await token(['read'], 'staging'))).toEqual(['project', '', '']);
  expect(await kindsSeenBy(await token(['secrets']))).toEqual(['', '', '']);

  await agent.call('deleteProject', { query: { force: true } });
  expect(await kindsSeenBy(site.client)).toEqual(['', '', '']);
});

test('finds a run’s steps by status and by text, with previews of their payloads', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const { token } = await worker.take();
  const long = JSON.stringify('é'.repeat(300));
  await worker.write(token, [finished(0, '"Alpha"'), finished(1, long), step(2, { status: 'running' })]);
  const list = async (query) => (await agent.call('listSteps', { runId, query })).items;
  const ids = async (query) => (await list(query)).map(({ id }) => id);

  expect((await list({ previews: true })).map(({ resultPreview }) => resultPreview)).toEqual([
    '"Alpha"',
    long.slice(0, 200),
    null,
  ]);
  expect((await list({}))[0]).not.toHaveProperty('resultPreview');
  expect([await ids({ text: 'alph' }), await ids({ text: 'S1' }), await ids({ text: '%' })]).toEqual([
    ['0'],
    ['1'],
    [],
  ]);
  expect(await ids({ status: 'running' })).toEqual(['2']);
  await agent.call('cancelRun', { runId });
  expect([await ids({ status: 'running' }), await ids({ status: 'abandoned' })]).toEqual([[], ['2']]);
});
