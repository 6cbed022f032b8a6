import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { beforeAll, describe, expect, test } from 'vitest';
import { useInstallation } from '../support/fixtures';
import { PASSWORD, redisCommand, sql, startPgBouncer, startPostgres, startRedis } from '../support/services/services';
import { freePort, until } from '../support/wait';
import { expectToWork, newRole, OWNER, startRedisCluster, useServices } from './support';

const keep = useServices();
let postgres;

beforeAll(async () => {
  postgres = await keep(startPostgres({ tls: true }));
});

/** As a hosted service does, it passes on only the connections whose TLS greeting names the host. */
async function startSniRouter(name, port) {
  const server = createServer((client) =>
    client
      .on('error', () => undefined)
      .once('data', (greeting) => {
        if (!greeting.includes(name)) return client.destroy();
        const redis = connect(port, '127.0.0.1').on('error', () => client.destroy());
        redis.write(greeting);
        client.pipe(redis).pipe(client);
      }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: server.address().port, dispose: () => server.close() };
}

describe('behind PgBouncer in session mode, with a Redis that needs TLS and its name', () => {
  const site = useInstallation(async () => {
    const role = await newRole(postgres, OWNER);
    const pooler = await keep(startPgBouncer(postgres, [role.name], ['pool_mode = session', 'default_pool_size = 30']));
    const [{ cert, key }, port] = [postgres.authority.issue('redis', 'localhost'), await freePort()];
    const tls = `--tls-port ${port} --tls-cert-file ${cert} --tls-key-file ${key} --tls-auth-clients no`;
    await keep(startRedis({ password: true, settings: tls.split(' ') }));
    const router = await keep(startSniRouter('localhost', port));
    const REDIS_URL = `rediss://:${PASSWORD}@localhost:${router.port}`;
    return { env: { DATABASE_URL: pooler.inFrontOf(role.url), REDIS_URL, NODE_EXTRA_CA_CERTS: postgres.authority.ca } };
  });

  test('it works', async () => {
    await expectToWork(site);
    expect(site.controller.log).not.toMatch(/Redis|job queue/);
  });
});

describe('with a primary and a standby in the URL, on a Valkey cluster of one shard', () => {
  let primary, standby, valkey;
  const site = useInstallation(async () => {
    primary = await keep(startPostgres({ tls: true }));
    const { url } = await newRole(primary, OWNER);
    standby = await keep(startPostgres({ tls: true, standbyOf: primary.url }));
    valkey = await keep(startRedisCluster('valkey-server'));
    const hosts = `localhost:${standby.port},localhost:${primary.port}`;
    const DATABASE_URL = `${url.replace(/localhost:\d+/, hosts)}?target_session_attrs=read-write&sslmode=require`;
    return { redis: valkey, env: { DATABASE_URL, BERTHAGE_REDIS_PREFIX: '{berthage}' } };
  });

  test('it warns that it verifies nothing, follows a failover, and logs the errors of its queue', async () => {
    expect(site.controller.log).toContain("does not verify the server's certificate");
    const { agent, runIds } = await expectToWork(site);
    expect(site.controller.log).not.toMatch(/Redis|job queue/);
    const [{ lsn }] = await sql(primary.url, 'SELECT pg_current_wal_lsn() AS lsn');
    await until(async () => (await sql(standby.url, 'SELECT pg_last_wal_replay_lsn() >= $1 AS ok', [lsn]))[0].ok);
    await primary.stop();
    await sql(standby.url, 'SELECT pg_promote()');

    const runId = await until(() => agent.submit([{ name: 'one' }]).catch(() => false));
    expect((await agent.allEnded([runIds[0], runId])).map(({ status }) => status)).toEqual(['completed', 'completed']);

    await redisCommand(valkey.url, 'CONFIG', 'SET', 'maxmemory', '1');
    await until(() => /^(?=.*The job queue failed).*OOM/m.test(site.controller.log));
  });
});
