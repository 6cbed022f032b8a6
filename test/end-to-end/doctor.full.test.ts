import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { emptyDatabase } from '../support/databases';
import { doctor, like } from '../support/doctor';
import { host, newAgent, useInstallation } from '../support/fixtures';
import { Installation } from '../support/installation';
import { redisCommand, startRedis } from '../support/services/services';
import { freePort, until } from '../support/wait';

// As in production: TLS, a role that is no superuser, and a password for each service.
const site = useInstallation({ ownPostgres: { tls: true }, ownRedis: { password: true } });

const onHost = (env) => doctor(site, ['--data-dir', site.controller.dataDir], { ...site.controller.env, ...env });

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
    schema: like(/^ok: public, as the role test_/),
    connections: like(/^ok: .* up to 30 connections, and there is room for 13 /),
    passwords: like(/^ok/),
    migrations: 'ok: All are applied',
    secret_key: like(/^ok/),
    redis: like(/^ok: Redis \d/),
    limits: like(host.hasCgroups ? /cgroup-v\d/ : /^warning: watchdog/),
    confinement: like(host.sandboxes ? /^ok/ : /^warning/),
    server: like(/^ok: Berthage .* is ready$/),
    login: like(/^ok: admin/),
  });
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
    passwords: like(/^failed: Any worker can use Redis at 127.0.0.1:\d+, with no password$/),
    disk: like(/^warning: .* one worker may write/),
    limits: like(/^warning: watchdog/),
  });
});

test('it says that a second controller with another data folder would be refused', async () => {
  const elsewhere = ['--data-dir', join(site.folder, 'rival')];
  expect(await doctor(site, elsewhere, site.controller.env)).toMatchObject({
    healthy: false,
    controller: like(/^failed: A controller with another data folder than .*rival is active/),
  });
  expect(await doctor(site, [...elsewhere, '--role', 'api'], site.controller.env)).not.toHaveProperty('controller');
});

test('it says that an API process is not enough, while no controller is at work', async () => {
  const apiOnly = await Installation.start({ roles: ['api'] });
  onTestFinished(() => apiOnly.dispose());
  expect(await doctor(apiOnly, [])).toMatchObject({
    healthy: false,
    server: like(/^failed: .* answers, but no controller is at work/),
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
  expect(await doctor(site, ['--data-dir', dataDir], { DATABASE_URL })).toMatchObject({
    database: like(/^failed: .* in LATIN1/),
    migrations: like(/^ok: The database is new/),
    passwords: like(/^failed: Any worker can use PostgreSQL at 127.0.0.1:\d+, with no password$/),
  });
  expect(existsSync(dataDir)).toBe(false);
});

test('it and the boot name every bad setting at once', async () => {
  const env = {
    BERTHAGE_LEASE_MS: 'soon',
    BERTHAGE_RUNTIME: 'podman',
    BERTHAGE_SECRET_KEY: 'short',
    DATABASE_URL: 'postgres://app:hunter2@127.0.0.1/app?sslmode=verify',
    OTEL_TRACES_EXPORTER: 'zipkin',
  };
  const names = (lines) => lines.map((line) => line.split(' ')[0]).sort();
  const [boot, checked] = await Promise.all([
    site.cli('server --port 0', { env }),
    site.cli('doctor --json --role all', { env }),
  ]);
  expect(boot.code).toBe(1);
  expect(names(boot.stderr.trim().split('\n'))).toEqual(Object.keys(env));
  const failures = JSON.parse(checked.stdout).checks.filter(({ status }) => status === 'failed');
  expect(names(failures.map(({ detail }) => detail))).toEqual(Object.keys(env));
  expect(boot.stderr + checked.stdout).not.toContain('hunter2');
});
