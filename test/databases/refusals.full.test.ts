import { beforeAll, expect, test } from 'vitest';
import { like } from '../support/doctor';
import { sql, startPgBouncer, startPostgres } from '../support/services/services';
import { newRole, OWNER, startRedisCluster, useNewHost, useServices } from './support';

const keep = useServices();
const host = useNewHost();
let env, role;

beforeAll(async () => {
  const [postgres, cluster] = await Promise.all([keep(startPostgres({ tls: true })), keep(startRedisCluster())]);
  role = await newRole(postgres, OWNER);
  // With one session in the pool, whatever Berthage left in it would reach the next client.
  const pooler = await keep(
    startPgBouncer(postgres, [role.name], ['pool_mode = transaction', 'default_pool_size = 1']),
  );
  env = { DATABASE_URL: pooler.inFrontOf(role.url), REDIS_URL: cluster.url };
});

test('the doctor and the boot name a transaction pooler and a Redis cluster, and leave nothing in the pool', async () => {
  const [checks, refusal] = [await host.doctor(env), await host.refusal(env)];
  expect(checks).toMatchObject({
    database: like(/^failed: .* pooler in transaction mode/),
    redis: like(/^failed: .* cluster mode/),
  });
  expect(refusal.trim().split('\n')).toEqual([like(/pooler in transaction mode/), like(/cluster mode/)]);
  expect(
    await sql(
      env.DATABASE_URL,
      `SELECT name FROM pg_settings WHERE source = 'session' AND name ~ '^(enable|jit|random)|timeout'`,
    ),
  ).toEqual([]);
  expect(await sql(role.adminUrl, `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`)).toEqual([]);
});
