import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { operations } from '@berthage/contracts';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Agent } from '../support/agent';
import { archive, BRACKETS_MANIFEST, MANIFEST, tar } from '../support/archives';
import { expectArchiveRefused } from '../support/expect-archive-refused';
import { http, useSharedInstallation } from '../support/fixtures';
import { newOrg, quickMember } from '../support/members';
import { scriptedWorkers } from '../support/scripted-worker';

const site = useSharedInstallation();

let agent;
beforeAll(async () => {
  agent = await Agent.create(site, undefined, { org: await newOrg(site) });
  await agent.deploy();
});
afterAll(() => agent.call('deleteProject', { query: { force: true } }));

describe('a request', () => {
  const nested = (depth) => `{"workflow":"echo","input":${'['.repeat(depth)}${']'.repeat(depth)}}`;

  test('that comes one byte at a time is read whole', async () => {
    const { agent: own } = await scriptedWorkers(site);
    const input = Array.from({ length: 700 }, (_, at) => `é${at}`).join();
    const headers = { authorization: `Bearer ${site.token}`, 'content-type': 'application/json' };
    const sent = request(`${site.url}${own.path}/runs`, { method: 'POST', headers });
    for (const byte of Buffer.from(JSON.stringify({ workflow: 'echo', input }))) sent.write(Buffer.of(byte));
    const [answer] = await once(sent.end(), 'response');
    expect(await json(answer)).toMatchObject({ status: 'queued', input });
  });

  test.each([
    ['that is not JSON', 'post', '/runs', '{"workflow": ', 400, /body: is not JSON/],
    ['that is not an object', 'post', '/runs', '[]', 400, /must be an object/],
    ['with a field missing', 'post', '/runs', '{}', 400, /workflow: is required/],
    ['with an unknown field', 'post', '/runs', '{"workflow":"echo","inptu":1}', 400, /inptu: is not a known field/],
    ['with NUL in a name', 'post', '/runs', '{"workflow":"a\\u0000"}', 400, /workflow: must not contain NUL/],
    ['for an unknown workflow', 'post', '/runs', '{"workflow":"nope"}', 422, /It has script, echo/],
    ['nested too deep', 'post', '/runs', nested(201), 400, /input: is nested deeper than the limit of 200/],
    // The parser would say that this is not JSON, so the message shows that it never got to see it.
    [
      'that only opens',
      'post',
      '/runs',
      `{"input":${'['.repeat(2e6)}`,
      400,
      /^input: is nested deeper than the limit of 200/,
    ],
    ['with too many values', 'patch', '', `[${'0,'.repeat(250_000)}0]`, 413, /limit of 250,000 values/],
    [
      'with a long list of wrong items',
      'post',
      '/run-batches',
      `{"runs":[${'{},'.repeat(900)}{}]}`,
      400,
      /^runs.0.workflow: is required$/,
    ],
    [
      'with an input just too large',
      'post',
      '/runs',
      `{"workflow":"echo","input":"${'x'.repeat(4 << 20)}"}`,
      413,
      /input is larger than the limit of 4 MiB/,
    ],
    ['far too large', 'post', '/runs', `"${'x'.repeat(20 << 20)}"`, 413, /limit of 4\.1 MiB/],
    [
      'with a size in a deploy',
      'post',
      '/deployments',
      '{"artifactId":"art_1","size":"micro"}',
      400,
      /size: .*worker-size set/,
    ],
    [
      'with a misspelt dryRun',
      'put',
      '/worker-size?dryrun=true',
      '{"size":"small-1x"}',
      400,
      /dryrun: is not a known field/,
    ],
    ['with dryRun on a route that has none', 'post', '/stop?dryRun=true', '', 400, /dryRun: is not a known field/],
    ['with too many workers', 'patch', '', '{"maxReplicas":101}', 400, /maxReplicas: .*limit of 100/],
    ['with too many runs per worker', 'patch', '', '{"concurrency":1001}', 400, /concurrency: .*limit of 1000/],
    ['with min above max', 'patch', '', '{"minReplicas":2}', 400, /minReplicas: 2 is above maxReplicas/],
    ['with a limit of zero', 'get', '/workers?limit=0', undefined, 400, /limit/],
    ['with a broken path', 'get', '/%zz', undefined, 400, /not a valid url/],
    ['to no route', 'get', '/nothing', undefined, 404, /The route GET/],
  ])('%s is refused with the cause, and changes nothing', async (_, method, path, body, status, detail) => {
    const before = await agent.call('getEnvironment');
    const answer = await http(site)
      [method](agent.path + path)
      .type('json')
      .send(body);
    expect(answer.type).toBe('application/problem+json');
    expect(answer.body).toMatchObject({
      status,
      detail: expect.stringMatching(detail),
      requestId: expect.stringMatching(/^req_/),
    });
    expect([await agent.call('getEnvironment'), (await agent.call('listRuns')).items]).toEqual([before, []]);
  });

  test('that is not UTF-8, or not marked as JSON, is refused', async () => {
    const post = (type, body) =>
      fetch(`${site.url}${agent.path}/runs`, {
        method: 'POST',
        body,
        headers: { authorization: `Bearer ${site.token}`, 'content-type': type },
      });
    expect(await (await post('application/json', Buffer.from('{"workflow":"\xe9"}', 'latin1'))).text()).toContain(
      'is not UTF-8',
    );
    expect((await post('text/plain', '{"workflow":"echo"}')).status).toBe(415);
  });

  test('to an environment with nothing deployed says how to deploy', async () => {
    expect(await agent.in('staging').refusal('submitRun', { body: { workflow: 'echo' } })).toMatchObject({
      code: 'NOT_DEPLOYED',
      fixes: [{ command: 'berthage deploy --env staging' }],
    });
  });
});

describe('an archive', () => {
  test.each([
    ['with a path that climbs out', archive(MANIFEST, { path: 'a/../../evil' }), 400, /leads out of the archive/],
    ['with an absolute path', archive(MANIFEST, { path: '/evil' }), 400, /leads out of the archive/],
    [
      'with a symbolic link',
      archive(MANIFEST, { path: 'link', type: 'SymbolicLink', linkpath: 'worker.js' }),
      400,
      /"link" is a link/,
    ],
    [
      'with a hard link',
      archive(MANIFEST, { path: 'link', type: 'Link', linkpath: 'berthage.yaml' }),
      400,
      /"link" is a link/,
    ],
    ['with a device', archive(MANIFEST, { path: 'fifo', type: 'FIFO' }), 400, /only files and folders/],
    ['with a file where a folder is', archive(MANIFEST, { path: 'a' }, { path: 'a/b' }), 400, /holds "a" twice/],
    ['with two manifests', archive(MANIFEST, { ...MANIFEST, path: './berthage.yaml' }), 400, /twice/],
    ['that unpacks to too much', archive(MANIFEST, { path: 'huge', size: 2 ** 31 }), 413, /limit of 1 GiB/],
    ['that is not gzip', tar(MANIFEST), 400, /not a whole gzip file/],
    ['that is not tar', gzipSync('x'.repeat(2000)), 400, /not a whole tar file/],
    ['that is compressed twice', gzipSync(archive(MANIFEST)), 400, /compressed twice/],
    ['that is cut short', archive(MANIFEST).subarray(0, 60), 400, /not a whole gzip file/],
    ['whose last file is cut short', gzipSync(tar(MANIFEST, { path: 'a', size: 9000 })), 400, /not a whole tar file/],
    ['that is empty', Buffer.alloc(0), 400, /archive: /],
    ['with a manifest of brackets', archive(BRACKETS_MANIFEST), 400, /limit of 600 YAML tokens/],
    ['with a name that is too long', archive(MANIFEST, { path: `a/${'€'.repeat(86)}` }), 400, /not a usable file name/],
    ['with no manifest', archive({ path: 'worker.js' }), 400, /has no berthage.yaml/],
    [
      'with a size in its manifest',
      archive({ ...MANIFEST, text: 'command: x\nresources:\n  memory: 2Gi' }),
      400,
      /resources: .*worker-size set/,
    ],
  ])('%s is refused, and nothing is stored', (_, ...refusal) => expectArchiveRefused(agent, ...refusal));
});

test('the OpenAPI document has every operation, and each of its references resolves', async () => {
  const { body: document, text } = await http(site).get('/openapi.json').expect(200);
  const ids = Object.values(document.paths).flatMap((methods) =>
    Object.values(methods).map(({ operationId }) => operationId),
  );
  expect(ids.sort()).toEqual(Object.keys(operations).sort());
  const references = [...text.matchAll(/"\$ref":"([^"]*)"/g)].map(([, reference]) =>
    reference.replace('#/components/schemas/', ''),
  );
  expect(references).toContain('Run');
  expect(references.filter((name) => !(name in document.components.schemas))).toEqual([]);
  const { 200: preview, 201: made } =
    document.paths['/v1/projects/{projectId}/environments/{environment}/rollback'].post.responses;
  expect([preview, made].map(({ content }) => content['application/json'].schema.$ref.replace(/.*\//, ''))).toEqual([
    'ChangeReport',
    'Deployment',
  ]);
  expect(document.components.schemas.Run.properties.status).toEqual({
    type: 'string',
    examples: expect.arrayContaining(['queued']),
  });
  await http(site).get('/docs').expect(200).expect('content-type', /html/);
});

test('a list is paged without gaps or repeats, and times are right whatever the zone of the database', async () => {
  const before = Date.now();
  const ids = [];
  for (let run = 0; run < 5; run++)
    ids.unshift((await agent.call('submitRun', { body: { workflow: 'echo' }, query: { wait: 60 } })).id);
  const first = await agent.call('listRuns', {
    query: { limit: 3, workflow: 'echo', from: new Date(before).toISOString() },
  });
  const second = await agent.call('listRuns', { query: { limit: 3, cursor: first.nextCursor } });
  expect([[...first.items, ...second.items].map(({ id }) => id), second.nextCursor]).toEqual([ids, null]);
  const { createdAt, attempts } = await agent.get(ids[0]);
  for (const time of [createdAt, attempts[0].endedAt])
    expect(Date.parse(time) >= before && Date.parse(time) <= Date.now() + 1).toBe(true);
});

test('paging goes on from a row that has been deleted', async () => {
  const own = await Agent.create(site);
  const names = ['A', 'A_B', 'B'.repeat(100), 'c'];
  for (const name of names) await own.call('setProjectSecret', { name, body: { value: 'value' } });
  const deleted = [];
  for (let cursor; cursor !== null;) {
    const { items, nextCursor } = await own.call('listProjectSecrets', { query: { limit: 1, cursor } });
    await own.call('deleteProjectSecret', { name: items[0].name });
    deleted.push(items[0].name);
    cursor = nextCursor;
  }
  expect(deleted).toEqual(names);
});

test('projects and environments are filtered by when they were made', async () => {
  const { createdAt } = await (await Agent.create(site)).call('getProject');
  // A member's lists hold one organization, so they fit on a page.
  const { client } = await quickMember(site, agent.project.split('/')[0], 'viewer');
  const has = async (name, query) =>
    (await client.call(name, { query })).items.some(({ id, projectId = id }) => projectId === agent.projectId);
  for (const name of ['listProjects', 'listAllEnvironments'])
    expect([await has(name, { to: createdAt }), await has(name, { from: createdAt })]).toEqual([true, false]);
});
