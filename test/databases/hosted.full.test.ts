import { join } from 'node:path';
import { expect, test } from 'vitest';
import { doctor, like } from '../support/doctor';
import { useInstallation } from '../support/fixtures';
import { sql, startPostgres } from '../support/services/services';
import { expectToWork, newRole, useServices } from './support';

const OWN_SCHEMA = 'CREATE SCHEMA AUTHORIZATION $ROLE; GRANT CREATE ON DATABASE $ROLE TO $ROLE';
const UNUSUAL_DEFAULTS = ["datestyle = 'SQL, DMY'", 'default_transaction_isolation = serializable'];

const keep = useServices();
let postgres, role;

// The URL has no parameters, and the server demands TLS. Without Redis, the job queue has to get there too.
const site = useInstallation(async () => {
  postgres = await keep(startPostgres({ tls: true }));
  const defaults = UNUSUAL_DEFAULTS.map((setting) => `ALTER ROLE $ROLE SET ${setting}`);
  role = await newRole(postgres, [OWN_SCHEMA, 'CREATE TABLE public.users (theirs text)', ...defaults].join(';'));
  return { env: { DATABASE_URL: role.url, REDIS_URL: '', BERTHAGE_DATABASE_CONNECTIONS: '10' } };
});

test('with TLS, a schema of its own and ten connections, it runs, backs up and restores', async () => {
  await sql(postgres.url, `ALTER ROLE ${role.name} CONNECTION LIMIT 10`);
  const { agent, runIds } = await expectToWork(site);
  const { createdAt } = await agent.get(runIds[0]);
  expect(Math.abs(Date.parse(createdAt) - Date.now())).toBeLessThan(3600_000);
  expect(site.controller.log).not.toMatch(/too many connections|job queue failed/);

  await sql(postgres.url, `ALTER ROLE ${role.name} CONNECTION LIMIT 20`);
  const { env, dataDir } = site.controller;
  const file = join(site.folder, 'backup.gz');
  const [checks, backup] = await Promise.all([
    doctor(site, ['--data-dir', dataDir], env),
    site.cli(['backup', file], { env }),
  ]);
  expect(checks).toMatchObject({
    healthy: true,
    schema: `ok: ${role.name}, as the role ${role.name}`,
    connections: like(/^ok: .* up to 10 connections, and there is room for 2 /),
  });
  expect(backup).toMatchObject({ code: 0 });

  const other = await newRole(postgres, OWN_SCHEMA);
  expect(await site.cli(['restore', file], { env: { ...env, DATABASE_URL: other.url } })).toMatchObject({ code: 0 });
  const runs = await sql(other.adminUrl, `SELECT id, created_at FROM ${other.name}.runs`);
  expect(runs.map(({ id }) => id).sort()).toEqual(runIds.toSorted());
  expect(runs.find(({ id }) => id === runIds[0]).created_at).toEqual(new Date(createdAt));
});
