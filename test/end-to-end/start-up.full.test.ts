import { expect, test } from 'vitest';
import { cleanEnv, runCli } from '../support/cli';
import { newAgent, useInstallation } from '../support/fixtures';

const site = useInstallation({ env: { BERTHAGE_READY_TIMEOUT_MS: '500' } });

test('a worker that never serves fails its rollout, and is killed', async () => {
  const { agent } = await newAgent(site);
  const { error } = await agent.deploy({ 'berthage.yaml': 'command: sleep 600' });
  expect(error).toMatchObject({ code: 'STARTUP_TIMED_OUT', message: expect.stringContaining('serve()') });
  await agent.settlesAt(0);
});

test('a server that cannot start says why in one line', async () => {
  // The tests' PostgreSQL does without fsync, of which a server warns.
  const quiet = { BERTHAGE_LOG_LEVEL: 'error' };
  const boot = async (args, env) =>
    (
      await runCli(`server --data-dir ${site.folder}/unused ${args}`, {
        env: cleanEnv(site.folder, { ...quiet, ...env }),
      })
    ).stderr;
  const database = { DATABASE_URL: site.databaseUrl };
  expect(await boot('--port 0', { BERTHAGE_LEASE_MS: '15s' })).toBe(
    'BERTHAGE_LEASE_MS must be a whole number of at least 1000, not "15s".\n',
  );
  expect(await boot('--role api', {})).toMatch(/^--role api needs DATABASE_URL and REDIS_URL.*\n$/);
  expect(await boot(`--port ${site.controller.port}`, database)).toMatch(/^Port \d+ is in use.*\n$/);
  expect(await boot('--port 0', { DATABASE_URL: `${site.databaseUrl}_none` })).toMatch(
    /^The database at DATABASE_URL cannot be used: .*does not exist\. Create it.*\n$/,
  );
  const noEngine = {
    BERTHAGE_RUNTIME: 'docker',
    BERTHAGE_WORKER_API_URL: site.url,
    DOCKER_HOST: `unix://${site.folder}/none`,
  };
  expect(await boot('--port 0', { ...database, ...noEngine, REDIS_URL: process.env.TEST_REDIS_URL })).toMatch(
    /^Cannot use Docker at .*ENOENT.*\n$/,
  );

  await site.sql(
    "INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at) VALUES ('x', 'x', '99990101000000_later', now())",
  );
  expect(await boot('--port 0', database)).toMatch(/^The database is from a newer Berthage/);
});
