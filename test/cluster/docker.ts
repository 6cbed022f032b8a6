import { expect, onTestFinished, test, vi } from 'vitest';
import { useInstallation } from '../support/fixtures';
import { redisCommand, sql, startPostgres, startRedis } from '../support/services/services';
import { CONTRACT_SETTINGS, imageContract, runtimeContract } from './contract';
import { NODE_IMAGE, PATIENT, REGISTRY } from './guest';

/** Asked of the engine, since each start of its CLI costs the guest seconds. */
async function listContainers(guest, query) {
  return (await fetch(`http://127.0.0.1:${guest.ports.docker}/containers/json?${query}`)).json();
}

/** The engine has no image at first, so the first worker's is pulled. */
export function dockerTests(guest) {
  const site = useInstallation(() => ({
    roles: ['api', 'controller'],
    workerApiUrl: ([url]) => guest.expose('api', url),
    env: {
      ...PATIENT,
      ...CONTRACT_SETTINGS,
      BERTHAGE_RUNTIME: 'docker',
      BERTHAGE_WORKER_IMAGE: NODE_IMAGE,
      DOCKER_HOST: `tcp://127.0.0.1:${guest.ports.docker}`,
    },
  }));

  async function containers(workerId, all) {
    const found = await listContainers(
      guest,
      new URLSearchParams({ all, filters: JSON.stringify({ label: [`berthage.worker=${workerId}`] }) }),
    );
    return found.map(({ Id }) => Id).join();
  }
  const place = {
    site,
    guest,
    enforcement: 'docker',
    growsAtShare: 0.75,
    remainsOf: (workerId) => containers(workerId, true),
    hasEnded: async (workerId) => (await containers(workerId, false)) === '',
  };
  runtimeContract(place);
  imageContract(place);
}

export function testcontainersTests(guest) {
  test("the tests' own PostgreSQL and Redis start on an engine, and come back after a crash", async () => {
    const services = `${REGISTRY}/services:test`;
    await guest.sh(`docker pull ${services}; docker tag ${services} postgres:17; docker tag ${services} redis:7`);
    vi.stubEnv('DOCKER_HOST', `tcp://127.0.0.1:${guest.ports.docker}`);
    vi.stubEnv('BERTHAGE_TEST_IN_DOCKER', '1');
    // Its image comes from Docker Hub.
    vi.stubEnv('TESTCONTAINERS_RYUK_DISABLED', 'true');
    // Docker Desktop does the same for the ports that its virtual machine publishes.
    const forwarded = new Set();
    const forwarding = setInterval(async () => {
      for (const { PublicPort: port } of (await listContainers(guest, '')).flatMap(({ Ports }) => Ports)) {
        if (port && !forwarded.has(port)) guest.forward(port);
        forwarded.add(port);
      }
    }, 3000);
    onTestFinished(() => {
      clearInterval(forwarding);
      vi.unstubAllEnvs();
    });

    const [postgres, redis] = [await startPostgres(), await startRedis()];
    await sql(postgres.url, 'CREATE TABLE kept AS SELECT 7 AS number');
    for (const service of [postgres, redis]) {
      await service.stop();
      await service.start();
    }
    expect(await sql(postgres.url, "SELECT number, current_setting('timezone') AS zone FROM kept")).toEqual([
      { number: 7, zone: 'Asia/Kathmandu' },
    ]);
    expect(await redisCommand(redis.url, 'PING')).toBe('PONG');
    await Promise.all([postgres.dispose(), redis.dispose()]);
    const left = await listContainers(guest, 'all=true');
    expect([forwarded.size, left.filter(({ Image }) => /^(postgres|redis):/.test(Image))]).toEqual([2, []]);
  });
}
