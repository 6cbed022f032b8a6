import { beforeAll, expect, test } from 'vitest';
import { like } from '../support/doctor';
import { PASSWORD, redisCommand, sql, startPgBouncer, startPostgres, startRedis } from '../support/services/services';
import { freePort } from '../support/wait';
import { newRole, OWNER, useNewHost, useServices } from './support';

const keep = useServices();
const host = useNewHost();
let postgres, sound;
// Each service listens for the end of this process.
process.setMaxListeners(30);

const urlWith = async (grants) => (await newRole(postgres, grants)).url;
const redisWith = async (...settings) => (await keep(startRedis({ password: true, settings }))).url;

beforeAll(async () => {
  postgres = await keep(startPostgres({ tls: true, fsync: true, settings: ['max_connections=40'] }));
  sound = { DATABASE_URL: await urlWith(OWNER), REDIS_URL: await redisWith() };
});

async function throughPooler(...settings) {
  const role = await newRole(postgres, OWNER);
  return (await keep(startPgBouncer(postgres, [role.name], settings))).inFrontOf(role.url);
}

async function asRedisUser(...rules) {
  await redisCommand(sound.REDIS_URL, 'ACL', 'SETUSER', 'limited', 'reset', 'on', `>${PASSWORD}`, ...rules);
  return sound.REDIS_URL.replace('//', '//limited');
}

/** Each row has the check, what it says, a function that gives the URL, and whether the boot refuses for the same reason. */
const POSTGRES = [
  ['database', /^ok: PostgreSQL \d+, with TLS$/, () => sound.DATABASE_URL],
  ['database', /^failed: .*password authentication failed/, () => sound.DATABASE_URL.replace(PASSWORD, 'wrong')],
  ['database', /^failed: .*no encryption/, () => `${sound.DATABASE_URL}?sslmode=disable`],
  ['database', /^failed: .*certificate/, () => `${sound.DATABASE_URL}?sslmode=verify-full`],
  ['database_url', /^warning: .*does not verify/, () => `${sound.DATABASE_URL}?sslmode=require`],
  ['database', /^failed: .*permission denied for database/, () => urlWith('REVOKE ALL ON DATABASE $ROLE FROM PUBLIC')],
  [
    'database',
    /^failed: .*is a standby/,
    async () => {
      const standby = await keep(startPostgres({ tls: true, standbyOf: postgres.url }));
      return sound.DATABASE_URL.replace(postgres.port, standby.port);
    },
    true,
  ],
  [
    'database',
    /^failed: .*read-only/,
    () => urlWith(`${OWNER}; ALTER ROLE $ROLE SET default_transaction_read_only = on`),
  ],
  ['schema', /^failed: .*may not create tables in the schema public/, () => urlWith()],
  [
    'schema',
    /^failed: .*no schema that it may use/,
    () => urlWith(`${OWNER}; ALTER ROLE $ROLE SET search_path = none_such`),
  ],
  ['schema', /^failed: .*another application's tables.*users/, () => urlWith(`${OWNER}; CREATE TABLE users ()`), true],
  [
    'connections',
    /^failed: .*the role's CONNECTION LIMIT allows 12/,
    () => urlWith(`${OWNER}; ALTER ROLE $ROLE CONNECTION LIMIT 12`),
  ],
  ['pooler', /^failed: .*served 4 at once/, () => throughPooler('pool_mode = session', 'default_pool_size = 4')],
  [
    'database',
    /^failed: .*transaction mode/,
    () =>
      throughPooler('pool_mode = transaction', 'server_round_robin = 1', 'min_pool_size = 3', 'default_pool_size = 3'),
  ],
  ['database', /^failed: .*transaction mode/, () => throughPooler('pool_mode = statement', 'default_pool_size = 2')],
];

const REDIS = [
  [/^ok: Redis \d/, () => sound.REDIS_URL],
  [/^failed: .*WRONGPASS/, () => sound.REDIS_URL.replace(PASSWORD, 'wrong')],
  [/^failed: .*NOAUTH/, () => sound.REDIS_URL.replace(`:${PASSWORD}@`, '')],
  [/^failed: .*DB index is out of range/, () => `${sound.REDIS_URL}/99`],
  [/^failed: /, () => sound.REDIS_URL.replace('redis:', 'rediss:')],
  [/^failed: .*ECONNREFUSED/, async () => `redis://127.0.0.1:${await freePort()}`],
  [/^failed: .*is a replica/, () => redisWith('--replicaof', '127.0.0.1', new URL(sound.REDIS_URL).port)],
  [/^failed: .*OOM/, () => redisWith('--maxmemory', '1')],
  [/^failed: .*NOREPLICAS/, () => redisWith('--min-replicas-to-write', '1')],
  [/^warning: .*evicts by volatile-lru/, () => redisWith('--maxmemory-policy', 'volatile-lru')],
  [/^failed: .*NOPERM/, () => asRedisUser('~*', '&*', '+@all', '-@scripting')],
  [/^failed: .*NOPERM/, () => asRedisUser('~other:*', '&*', '+@all')],
  [/^failed: .*NOPERM/, () => asRedisUser('~*', '+@all')],
  [/^ok: Redis/, () => asRedisUser('~berthage:*', '&berthage:*', '+@all', '-@dangerous')],
  [/^ok: Valkey \d/, async () => (await keep(startRedis({ program: 'valkey-server', password: true }))).url],
];

// The two are checked apart, so one run of the doctor can try a row of each.
const ROWS = POSTGRES.map(([check, pattern, ...rest], at) => [check, pattern, ...REDIS[at], ...rest]);

test.each(ROWS)('%s %s, and redis %s', async (check, pattern, ofRedis, redisUrl, databaseUrl, stopsBoot) => {
  const env = { DATABASE_URL: await databaseUrl(), REDIS_URL: await redisUrl() };
  const checks = await host.doctor(env);
  expect(checks).toMatchObject({ [check]: like(pattern), redis: like(ofRedis) });
  expect(JSON.stringify(checks)).not.toContain(PASSWORD);
  if (stopsBoot) expect(await host.refusal(env)).toContain(checks[check].replace('failed: ', ''));
});

test('a small max_connections fails, and the setting that the doctor advises fits', async () => {
  const small = await keep(startPostgres({ tls: true, settings: ['max_connections=25'] }));
  const env = { ...sound, DATABASE_URL: (await newRole(small, OWNER)).url };
  expect((await host.doctor(env)).connections).toMatch(/^failed: .*30 connections, and max_connections allows 22$/);
  expect((await host.doctor({ ...env, BERTHAGE_DATABASE_CONNECTIONS: '22' })).connections).toMatch(/^ok/);
});

test('without Redis, a role that may not make the schema of the job queue fails', async () => {
  const DATABASE_URL = await urlWith('CREATE SCHEMA AUTHORIZATION $ROLE');
  expect(await host.doctor({ DATABASE_URL }, 'all')).toMatchObject({
    schema: like(/^failed: Without Redis the job queue needs a schema/),
    passwords: like(/^ok/),
  });
});

test('a rule that trusts only connections without TLS is found', async () => {
  const lax = await keep(startPostgres({ tls: true, hba: ['hostnossl all all 127.0.0.1/32 trust'] }));
  await sql(lax.url, 'CREATE DATABASE lax');
  const checks = await host.doctor({ ...sound, DATABASE_URL: await lax.handOver('lax') }, 'all');
  expect(checks.passwords).toMatch(/^failed: Any worker can use PostgreSQL at localhost:\d+, with no password$/);
});
