import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { cleanEnv, runCli, runCliAlone } from '../support/cli';
import { doctor } from '../support/doctor';
import { deployedAgent } from '../support/fixtures';
import { unique } from '../support/installation';
import { PASSWORD, redisCommand, sql, startRedis } from '../support/services/services';
import { freePort, until } from '../support/wait';

/** Keeps what a file has started, and disposes of it at the file's end. */
export function useServices() {
  const services = [];
  afterAll(async () => {
    for (const service of services.reverse()) await service.dispose();
  });
  return async (starting) => {
    const service = await starting;
    services.push(service);
    return service;
  };
}

/** A new database on `postgres`, and a role that owns nothing. `grants` runs there as the superuser, with `$ROLE` for both names. */
export async function newRole(postgres, grants = '') {
  const name = `test_${unique()}`;
  await sql(postgres.url, `CREATE USER ${name} PASSWORD '${PASSWORD}'`);
  await sql(postgres.url, `CREATE DATABASE ${name}`);
  const adminUrl = postgres.url.replace(/postgres$/, name);
  await sql(adminUrl, grants.replaceAll('$ROLE', name));
  return { name, adminUrl, url: `postgres://${name}:${PASSWORD}@localhost:${postgres.port}/${name}` };
}

export const OWNER = 'ALTER DATABASE $ROLE OWNER TO $ROLE';

/** Redis in cluster mode, with one shard that serves every slot. */
export async function startRedisCluster(program = 'redis-server') {
  const settings = ['--cluster-enabled', 'yes', '--cluster-port', String(await freePort())];
  const redis = await startRedis({ program, password: true, settings });
  await redisCommand(redis.url, 'CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await until(async () => (await redisCommand(redis.url, 'CLUSTER', 'INFO')).includes('cluster_state:ok'));
  return redis;
}

/** The commands of a host on which no server has run yet. The doctor runs in this process, so nothing else may run meanwhile. */
export function useNewHost() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-host-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const dataDir = ['--data-dir', join(folder, 'data')];
  const cli = async (args, { env }) => {
    const BERTHAGE_URL = `http://127.0.0.1:${await freePort()}`;
    return (args[0] === 'doctor' ? runCliAlone : runCli)(args, {
      cwd: folder,
      env: cleanEnv(folder, { BERTHAGE_URL, ...env }),
    });
  };
  return {
    /** The api role leaves out the checks of the runtime, which take the longest. */
    doctor: (env, role = 'api') => doctor({ cli }, [...dataDir, '--role', role], env),
    /** What a server says that does not start. */
    async refusal(env) {
      const { code, stderr } = await cli(['server', '--port', '0', ...dataDir], { env });
      expect(code).toBe(1);
      return stderr;
    },
  };
}

/** Deploys an agent and finishes runs, with jobs that come through the queue. */
export async function expectToWork(site) {
  const { agent } = await deployedAgent(site);
  const runIds = await Promise.all(Array.from({ length: 20 }, () => agent.submit([{ name: 'one' }])));
  expect(new Set((await agent.allEnded(runIds)).map(({ status }) => status))).toEqual(new Set(['completed']));
  await until(
    () => site.call('readiness'),
    ({ jobs }) => jobs === 'consumed',
  );
  return { agent, runIds };
}
