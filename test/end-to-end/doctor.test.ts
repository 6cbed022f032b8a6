import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { checkNode } from '../../apps/cli/src/doctor';
import { emptyDatabase } from '../support/databases';
import { host, newAgent, useInstallation } from '../support/fixtures';
import { redisCommand, startRedis } from '../support/services/services';
import { freePort, until } from '../support/wait';

const site = useInstallation();

async function doctor(args, env) {
  const { code, stdout } = await site.cli(['doctor', '--json', ...args], { env });
  const { healthy, checks } = JSON.parse(stdout);
  expect(code).toBe(healthy ? 0 : 1);
  for (const { status, fix } of checks) expect(fix === null).toBe(status === 'ok');
  return { healthy, ...Object.fromEntries(checks.map((check) => [check.name, `${check.status}: ${check.detail}`])) };
}
const onHost = (env) => doctor(['--data-dir', site.controller.dataDir], { ...site.controller.env, ...env });
const like = (pattern) => expect.stringMatching(pattern);

test('a sound installation is healthy', async () => {
  await until(
    () => site.call('readiness'),
    ({ jobs }) => jobs === 'consumed',
  );
  expect(await onHost()).toMatchObject({
    healthy: true,
    settings: like(/^ok/),
    data_folder: like(/^ok/),
    disk: like(/free for the data folder/),
    database: like(/^warning: PostgreSQL \d+, with fsync off/),
    migrations: 'ok: All are applied',
    secret_key: like(/^ok/),
    redis: like(/^ok: Redis \d/),
    limits: like(host.hasCgroups ? /cgroup-v\d/ : /^warning: watchdog/),
    confinement: like(host.sandboxes ? /^ok/ : /^warning/),
    server: like(/^ok: Berthage .* is ready$/),
    login: like(/^ok: admin/),
  });
});

test("on a user's machine it checks only Node, the server and the key", async () => {
  expect(await doctor([], { BERTHAGE_TOKEN: 'not-a-key-of-this-server' })).toEqual({
    healthy: false,
    node: `ok: ${process.versions.node}`,
    server: like(/is ready/),
    login: like(/^failed: The key from BERTHAGE_TOKEN does not work/),
  });
  const { stdout } = await site.cli('doctor', { env: { BERTHAGE_URL: `http://127.0.0.1:${await freePort()}` } });
  expect(stdout).toMatch(/failed +server +No Berthage server answers at .*ECONNREFUSED.*\n +Fix: Check the address/);
});

test('it names the wrong key for secrets, a Redis that evicts, and too little disk', async () => {
  const { agent } = await newAgent(site);
  await agent.call('setProjectSecret', { name: 'API_KEY', body: { value: 'a secret value' } });
  const redis = await startRedis();
  onTestFinished(() => redis.dispose());
  await redisCommand(redis.url, 'CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');

  const env = { BERTHAGE_SECRET_KEY: randomBytes(32).toString('hex'), BERTHAGE_SCRATCH_MIB: String(2 ** 30) };
  expect(await onHost({ ...env, REDIS_URL: redis.url, BERTHAGE_ENFORCEMENT: 'watchdog' })).toMatchObject({
    healthy: false,
    secret_key: like(/^failed: Secrets are encrypted under \w{12}/),
    redis: like(/^warning: .* evicts by allkeys-lru/),
    disk: like(/^warning: .* one worker may write/),
    limits: like(/^warning: watchdog/),
  });
});

test('it names each service that is away, without its password', async () => {
  const away = `:hunter2@127.0.0.1:${await freePort()}`;
  const found = await onHost({
    DATABASE_URL: `postgres://berthage${away}/berthage`,
    REDIS_URL: `redis://${away}`,
    BERTHAGE_RUNTIME: 'docker',
    DOCKER_HOST: `unix://${join(site.folder, 'none.sock')}`,
  });
  expect(found).toMatchObject({
    database: like(/^failed: .*ECONNREFUSED/),
    redis: like(/^failed: .*ECONNREFUSED/),
    runtime: like(/^failed: Cannot use Docker/),
  });
  expect(JSON.stringify(found)).not.toContain('hunter2');
});

test('before the first start it makes nothing, and names a database in the wrong encoding', async () => {
  const dataDir = join(site.folder, 'new');
  const DATABASE_URL = await emptyDatabase({ options: `ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0` });
  expect(await doctor(['--data-dir', dataDir], { DATABASE_URL })).toMatchObject({
    database: like(/^failed: .* in LATIN1/),
    migrations: like(/^ok: The database is new/),
  });
  expect(existsSync(dataDir)).toBe(false);
});

test('it names a bad setting', async () => {
  expect((await onHost({ BERTHAGE_LEASE_MS: 'soon' })).settings).toMatch(/^failed: .*BERTHAGE_LEASE_MS/);
});

test('it accepts the versions of Node that the package does', () => {
  expect(JSON.parse(readFileSync('package.json', 'utf8')).engines.node).toBe('^20.19 || ^22.13 || >=24');
  const versions = ['18.20.0', '20.18.3', '20.19.0', '21.7.0', '22.12.0', '22.13.0', '23.11.0', '24.0.0', '26.1.0'];
  expect(versions.filter((version) => checkNode(version).status === 'ok')).toEqual([
    '20.19.0',
    '22.13.0',
    '24.0.0',
    '26.1.0',
  ]);
});
