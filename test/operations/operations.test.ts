import { readFileSync } from 'node:fs';
import supertest from 'supertest';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { firstIdAt } from '../../libs/server/platform/src/ids';
import { deployedAgent, newAgent, useInstallation } from '../support/fixtures';
import { testsInStep } from '../support/in-step';
import { times, until } from '../support/wait';
import { expectTrace, logLines, scrape, useCollector } from './support';

const { exported, env } = await useCollector();
const site = useInstallation({
  env: { ...env, BERTHAGE_LEESE_MS: '1', BERTHAGE_DELIVERY_KEEP_DAYS: '1', BERTHAGE_SANDBOX: 'none' },
});

test('the log reports a misspelt setting, with the nearest name', () => {
  expect(logLines(site.controller)).toContainEqual({
    level: 'warn',
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    msg: 'BERTHAGE_LEESE_MS is not a setting, and has no effect. Did you mean BERTHAGE_LEASE_MS? Correct the name, or unset it.',
  });
});

describe('/metrics', () => {
  test('has exactly the metrics that the manual lists, and all that its alert rules name', async () => {
    const read = async () => (await supertest(site.url).get('/metrics')).text;
    await read();
    await site.call('me');
    const text = await until(read, (seen) => seen.includes('job_duration') && seen.includes('request_duration'));
    const served = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
    const listed = [...readFileSync('docs/reference/metrics.md', 'utf8').matchAll(/^\| `((?:berthage|process)_\w+)/gm)];
    expect(listed.map(([, name]) => name).sort()).toEqual(served.sort());

    const [, yaml] = /```yaml\n([^`]*)/.exec(readFileSync('docs/guides/production.md', 'utf8'));
    const selectors = parse(yaml).groups[0].rules.flatMap(({ expr }) => [
      ...expr.matchAll(/(berthage_\w+)(?:\{(\w+)=)?/g),
    ]);
    expect(selectors.length).toBeGreaterThan(0);
    for (const [, name, label] of selectors) expect(text).toContain(label ? `\n${name}{${label}="` : `\n${name}`);
  });

  test('times requests by their operation, except those that wait on purpose', async () => {
    await scrape(site.controller);
    await supertest(site.url).get('/v1/runs/run_none?wait=1');
    await Promise.all(times(2, () => site.call('listPlans')));
    const name = 'berthage_process_request_duration_seconds';
    const samples = await until(
      () => scrape(site.controller),
      (seen) => seen[`${name}_count{operation="listPlans"}`] === 2,
    );
    expect(samples[`${name}_bucket{operation="listPlans",le="+Inf"}`]).toBe(2);
    expect(samples[`${name}_sum{operation="listPlans"}`]).toBeGreaterThan(0);
    expect(samples[`${name}_count{operation="getRun"}`]).toBeUndefined();
  });

  test('is not served through a proxy while it has no token', async () => {
    await supertest(site.url).get('/metrics').set('x-forwarded-for', '203.0.113.9').expect(401);
  });
});

test('the log tells once of a proxy that the server has not been told of', async () => {
  const headers = {
    'x-forwarded-for': '203.0.113.9',
    origin: 'https://berthage.example.com',
    'sec-fetch-site': 'same-origin',
  };
  await Promise.all(times(2, () => supertest(site.url).get('/healthz').set(headers)));
  await until(() => site.controller.log.includes('BERTHAGE_PUBLIC_URL'));
  expect(site.controller.log.match(/BERTHAGE_(TRUSTED_PROXIES|PUBLIC_URL)/g)).toEqual([
    'BERTHAGE_TRUSTED_PROXIES',
    'BERTHAGE_PUBLIC_URL',
  ]);
});

test('operators are warned of workers without a sandbox once there is a second organization', async () => {
  expect(site.controller.stdout).not.toContain('organizations share');
  expect((await site.cli('admin warnings')).stdout).toBe('There are no warnings.\n');
  await site.call('createOrg', { body: { slug: 'second' } });
  expect((await site.cli('admin warnings')).stdout).toMatch(
    /^2 organizations share this host.*because BERTHAGE_SANDBOX is none.*\nFix: Unset BERTHAGE_SANDBOX\.\n$/,
  );
});

test("a trace goes from the caller's traceparent through the request to the controller's job", () =>
  expectTrace(site, exported));

describe('after a kill and a restart', () => {
  const testInStep = testsInStep();

  testInStep('every run goes on, though its worker was killed along with the server', async (together) => {
    const { agent, world } = await deployedAgent(site);
    const runIds = await Promise.all(times(3, () => agent.submit([{ name: 'one' }, { name: 'two', gate: 'go' }])));
    await world.reached('two', 3);
    const [{ pid }] = await agent.settlesAt(1);
    await together(() => site.controller.kill());
    process.kill(pid, 'SIGKILL');
    world.open('go');
    await together(() => site.controller.start());
    expect((await agent.allEnded(runIds)).map(({ status }) => status)).toEqual(times(3, () => 'completed'));
    expect(world.of('one')).toHaveLength(3);
  });

  testInStep('the boot lines warn that organizations share unconfined workers', async (together) => {
    await site.call('createOrg', { body: { slug: 'another' } });
    await together(() => site.controller.kill());
    await together(() => site.controller.start());
    await until(() =>
      /Warning: \d organizations share this host.* Unset BERTHAGE_SANDBOX/.test(site.controller.stdout),
    );
  });

  testInStep(
    'what has expired goes, as do old deliveries and audit entries, and their younger twins stay',
    async (together) => {
      const { agent } = await newAgent(site);
      await together(() => site.controller.kill());
      const [{ user, org, environment }] = await site.sql(
        'SELECT user_id AS user, org_id AS org, (SELECT min(id) FROM environments) AS environment FROM roles',
      );
      const insert = (table, row) =>
        site.sql(
          `INSERT INTO ${table} (${Object.keys(row)}) VALUES (${Object.keys(row).map((_, at) => `$${at + 1}`)})`,
          Object.values(row),
        );
      await insert('webhooks', { id: 'hook', project_id: agent.projectId, url: site.url, sealed_secret: '' });
      const daysAgo = (days) => new Date(Date.now() - days * 86_400_000);
      const key = (name) => ({
        id: name,
        kind: 'personal_key',
        name,
        token_hash: name,
        hint: '',
        user_id: user,
        created_by: user,
      });
      const delivery = (id) => ({ id, webhook_id: 'hook', body: '{}' });
      // Each has its table, the days that it is kept, and its row for a name and a time.
      const kinds = [
        ['idempotency_keys', 1, (name, at) => ({ credential_id: '', key: name, fingerprint: '', created_at: at })],
        ['credentials', 30, (name, at) => ({ ...key(name), expires_at: at })],
        ['credentials', 30, (name, at) => ({ ...key(name), revoked_at: at })],
        [
          'invitations',
          0,
          (id, at) => ({
            id,
            org_id: org,
            email: '',
            role: 'viewer',
            token_hash: id,
            created_by: user,
            expires_at: at,
          }),
        ],
        ['user_links', 0, (name, at) => ({ token_hash: name, purpose: 'sign_in', user_id: user, expires_at: at })],
        [
          'device_logins',
          0,
          (name, at) => ({ user_code: name, device_code_hash: name, key_name: '', address: '', expires_at: at }),
        ],
        [
          'workflow_placements',
          0,
          (name, at) => ({ environment_id: environment, workflow: name, size: {}, expires_at: at }),
        ],
        ['throttles', 0, (name, at) => ({ key: name, tries: 1, ends_at: at })],
        [
          'webhook_deliveries',
          1,
          (id, at) => ({ ...delivery(id), status: 'delivered', next_attempt_at: null, created_at: at }),
        ],
        ['webhook_deliveries', 7, (id, at) => ({ ...delivery(id), next_attempt_at: daysAgo(-1), created_at: at })],
        [
          'audit_entries',
          400,
          (name, at) => ({
            id: firstIdAt('aud', at),
            actor: '',
            address: '',
            request_id: '',
            action: 'x',
            target: name,
            created_at: at,
          }),
        ],
      ];
      for (const [at, [table, days, row]] of kinds.entries()) {
        await insert(table, row(`older-${at}-`, daysAgo(days + 0.1)));
        await insert(table, row(`younger-${at}-`, daysAgo(days - 0.1)));
      }
      await together(() => site.controller.start());

      const count = async (table, name) =>
        (await site.sql(`SELECT FROM ${table} WHERE ${table}::text LIKE '%${name}%'`)).length;
      for (const [table] of kinds) await until(async () => (await count(table, 'older-')) === 0);
      for (const [at, [table]] of kinds.entries())
        expect([table, await count(table, `younger-${at}-`)]).toEqual([table, 1]);
    },
  );
});
