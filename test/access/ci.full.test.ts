import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { generateKeyPair, UnsecuredJWT } from 'jose';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { agentFolder } from '../support/agent';
import { BIN, cleanEnv } from '../support/cli';
import { http, newAgent, useInstallation } from '../support/fixtures';
import { CiIssuer } from '../support/issuers';

const GITHUB = 'https://token.actions.githubusercontent.com';
const [issuer, silent] = [await CiIssuer.start(), await CiIssuer.start()];
const site = useInstallation({ env: { BERTHAGE_CI_ISSUERS: [issuer.url, silent.url, GITHUB].join(', ') } });
afterAll(() => [issuer, silent].forEach((one) => one.close()));

const conditions = { repository_id: '74', repository_owner_id: '65', ref: ['refs/heads/main', 'refs/heads/next'] };
const newTrust = (agent, fields) =>
  agent.call('createTrust', {
    body: { name: 'ci', issuer: issuer.url, claims: conditions, scopes: ['deploy'], ...fields },
  });
const exchange = (trustId, idToken) => http(site).post('/v1/auth/exchange-token').send({ trustId, idToken });

test('the example workflow deploys to preview and promotes to production, with no stored secret', async () => {
  const { agent } = await newAgent(site);
  const trustFor = async (env, ...more) => {
    const claims = ['repository_id=74', 'repository_owner_id=65', ...more].map((claim) => `--claim ${claim}`).join(' ');
    const { stdout } = await agent.cli(
      `trust create ${env} --issuer ${issuer.url} --scopes deploy --env ${env} ${claims}`,
    );
    return /--trust (\S+)/.exec(stdout)[1];
  };
  const values = {
    'vars.PREVIEW_TRUST': await trustFor('preview'),
    'vars.PRODUCTION_TRUST': await trustFor('production', 'environment=production'),
  };
  const cwd = agentFolder(site, { '.gitignore': 'node_modules\n' });
  mkdirSync(join(cwd, 'node_modules/.bin'), { recursive: true });
  symlinkSync(BIN, join(cwd, 'node_modules/.bin/berthage'));

  const { jobs } = parse(readFileSync('examples/ci/github-actions.yml', 'utf8'));
  const output = join(site.folder, 'output');
  const runJob = ({ steps }) => {
    const { run, env } = steps.at(-1);
    const given = Object.entries(env).map(([name, value]) => [name, values[/\{\{ (\S+) \}\}/.exec(value)[1]]]);
    const job = { ...issuer.jobVariables, ...Object.fromEntries(given), BERTHAGE_URL: site.url, GITHUB_OUTPUT: output };
    const offline = { npm_config_offline: 'true', npm_config_update_notifier: 'false' };
    return promisify(execFile)('bash', ['-ec', run], {
      cwd,
      env: cleanEnv(mkdtempSync(join(site.folder, 'runner-')), { ...job, ...offline }),
    });
  };
  await runJob(jobs.preview);
  const deploymentId = (values['needs.preview.outputs.deployment'] = /id=(\S+)/.exec(readFileSync(output, 'utf8'))[1]);
  await expect(runJob(jobs.production)).rejects.toMatchObject({
    code: 4,
    stderr: expect.stringContaining('environment is missing'),
  });
  issuer.jobClaims.environment = jobs.production.environment;
  await runJob(jobs.production);

  const { artifactId } = await agent.call('getDeployment', { deploymentId });
  expect((await agent.call('listDeployments')).items).toMatchObject([
    { environment: 'production', reason: 'promote', status: 'active', artifactId },
    { environment: 'preview', status: 'active' },
  ]);
  const { items } = await agent.call('listProjectAuditEntries', { query: { action: 'exchange_token' } });
  expect(items).toMatchObject(['production', 'preview'].map((actor) => ({ actor, after: { ref: 'refs/heads/main' } })));
});

test('only a token that the issuer signed for this trust, and for the right job, is exchanged', async () => {
  const { agent } = await newAgent(site);
  const { id } = await newTrust(agent);
  const forged = (await generateKeyPair('RS256')).privateKey;
  for (const [idToken, cause] of [
    [await issuer.sign({ aud: id, repository_id: '75' }), 'repository_id is "75"'],
    [await issuer.sign({ aud: id, repository_owner_id: ['65'] }), 'repository_owner_id'],
    [await issuer.sign({ aud: id, ref: 'refs/heads/main2' }), 'ref'],
    [await issuer.sign({ aud: 'someone else' }), '"aud"'],
    [await issuer.sign({ aud: id, iss: silent.url }), '"iss"'],
    [await issuer.sign({ aud: id, exp: 1 }), '"exp"'],
    [await issuer.sign({ aud: id, exp: undefined }), '"exp"'],
    [await issuer.sign({ aud: id }, forged), 'signature'],
    [new UnsecuredJWT({ ...issuer.jobClaims, iss: issuer.url, aud: id }).encode(), '"alg"'],
    ['not a token', 'refused'],
  ])
    expect((await exchange(id, idToken)).body).toMatchObject({ status: 401, detail: expect.stringContaining(cause) });

  const idToken = await issuer.sign({ aud: id, ref: 'refs/heads/next' });
  const { token, expiresAt, createdAt } = (await exchange(id, idToken).expect(201)).body;
  expect(Date.parse(expiresAt) - Date.parse(createdAt)).toBeLessThan(16 * 60_000);
  expect((await exchange(id, idToken).expect(401)).body.detail).toContain('already been exchanged');

  expect((await agent.cli('trust list')).stdout).toContain('ref=refs/heads/main|refs/heads/next');
  await agent.cli('trust delete ci');
  await http(site, token).get('/v1/me').expect(401);
});

test('a token can be piped in, and an issuer that is down is said to be', async () => {
  const { agent } = await newAgent(site);
  const { id } = await newTrust(agent, { audience: 'fixed', scopes: ['read'] });
  const { stdout } = await site.cli(`auth login --trust ${id}`, { input: `${await issuer.sign({ aud: 'fixed' })}\n` });
  expect(stdout).toContain(`Service token: ci\nProject: ${agent.project}\nScopes: read`);

  const trust = await newTrust(agent, { issuer: silent.url });
  silent.server.removeAllListeners('request').on('request', (_, response) => response.writeHead(502).end());
  expect((await exchange(trust.id, await silent.sign({ aud: trust.id }))).body.code).toBe('UNAVAILABLE');
});

test.each([
  [{ issuer: GITHUB, claims: { sub: 'repo:acme/agent:ref:refs/heads/main' } }, 'claims.repository_id: is required'],
  [{ issuer: GITHUB, claims: { repository_id: 'acme/agent', repository_owner_id: '65' } }, 'must be the number'],
  [{ claims: { aud: 'x' } }, 'must say whose jobs are meant'],
  [{ issuer: 'https://issuer.example.com' }, 'BERTHAGE_CI_ISSUERS'],
])('a trust with %j is refused', async (fields, cause) => {
  const { agent } = await newAgent(site);
  await expect(newTrust(agent, fields)).rejects.toThrow(cause);
});
