import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { endpointOf, operations } from '@berthage/contracts';
import { expect, test } from 'vitest';
import { Agent } from '../support/agent';
import { archive, expectArchiveRefused, MANIFEST, tar } from '../support/archives';
import { useInstallation } from '../support/fixtures';
import { sendPlain } from '../support/plain-http';
import { times } from '../support/wait';

const site = useInstallation({
  env: { BERTHAGE_MAX_ARTIFACT_BYTES: '1000000', BERTHAGE_MAX_ARTIFACT_FILES: '50' },
  worksLong: true,
});

test('a request with a hostile value in any parameter or field of any route never gets a 500', async () => {
  const own = await Agent.create(site);
  const { id: deploymentId, artifactId } = await own.deploy();
  const { id: runId } = await own.call('submitRun', { body: { workflow: 'echo' } });
  const ids = {
    org: 'default',
    name: 'spare',
    projectId: own.projectId,
    environment: 'production',
    deploymentId,
    runId,
    stepId: '0',
    incidentId: 'inc_1',
  };
  const valid = {
    workflow: 'echo',
    inputs: [1],
    artifactId,
    deploymentId,
    size: 'micro',
    maxSize: 'micro',
    name: 'spare',
    slug: 'spare',
    plan: 'default',
    cpuMillis: 4000,
    memoryMib: 4000,
    maxProjects: 1,
    outcome: 'failed',
    email: 'someone@example.com',
    password: 'a long enough password',
    token: 'unknown',
    keyName: 'key',
    role: 'viewer',
    scopes: ['read'],
    value: 'value',
    issuer: 'https://gitlab.com',
    claims: { project_id: '1', namespace_id: '2' },
    trustId: 'tru_1',
    idToken: 'none',
  };
  const hostile = [
    '',
    '\0',
    "'; --",
    '-1',
    '9999999999',
    '999999999999999',
    '0000-01-01T00:00:00Z',
    '9999-12-31T23:59:59-23:59',
    'x'.repeat(300),
    2 ** 31,
    -1,
    1e300,
    null,
    [],
    '\ud800',
  ];

  const failures = [];
  for (const [name, { access, query, body }] of Object.entries(operations)) {
    if (access === 'worker' || name.startsWith('delete') || name === 'followRun') continue;
    const { method, path } = endpointOf(name);
    const base =
      body?.shape &&
      Object.fromEntries(
        Object.entries(valid).filter(([field]) => body.shape[field] && !body.shape[field].safeParse(undefined).success),
      );
    const send = async (params, search, fields) => {
      const url = path.replace(/:(\w+)/g, (_, param) => encodeURIComponent(String(params[param]).toWellFormed()));
      const { status } = await sendPlain(
        method,
        `${site.url}${url}?${new URLSearchParams(search)}`,
        { authorization: `Bearer ${site.token}` },
        base && { ...base, ...fields },
      );
      if (status >= 500) failures.push([name, params, search, fields]);
    };
    for (const value of hostile) {
      await Promise.all([
        ...[...path.matchAll(/:(\w+)/g)].map(([, param]) => send({ ...ids, [param]: value }, {}, {})),
        ...Object.keys(query?.shape ?? {}).map((field) => send(ids, { [field]: value }, {})),
        ...Object.keys(body?.shape ?? {}).map((field) => send(ids, {}, { [field]: value })),
      ]);
    }
  }
  expect(failures).toEqual([]);
});

test.each([
  ['with too many files', archive(MANIFEST, ...times(50, (at) => ({ path: `f${at}` }))), 413, /limit of 50 files/],
  ['padded with nothing', gzipSync(Buffer.concat([tar(MANIFEST), Buffer.alloc(200 << 20)])), 400, /belongs to no file/],
  ['that is too large', gzipSync(randomBytes(1_100_000)), 413, /larger than the limit/],
])('an archive %s is refused, and nothing is stored', async (_, ...refusal) =>
  expectArchiveRefused(await Agent.create(site), ...refusal),
);
