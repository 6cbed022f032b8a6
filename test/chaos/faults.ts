import { setTimeout as pause } from 'node:timers/promises';
import { redisCommand } from '../support/services/services';

export const LEASE_MS = 3000;

function signal(pid, name) {
  try {
    return process.kill(pid, name);
  } catch {
    return false;
  }
}

/** Each fault mends what it broke, and answers false if it found nothing to hit. A pause is how long the fault lasts. */
export function faultsFor({ site, agent, postgres, redis, proxies, random }) {
  const upTo = (ms) => pause(random.between(0, ms));
  const someWorker = async () => random.pick((await agent.workers('ready').catch(() => [])).filter(({ pid }) => pid));

  const restart = async (server) => {
    await server.kill();
    await upTo(1000);
    await server.start();
  };
  const freeze = async (server) => {
    server.child.kill('SIGSTOP');
    await upTo(1.5 * LEASE_MS);
    server.child.kill('SIGCONT');
  };

  let hasSpare = false;
  const toWorkers = {
    async 'kill a worker'() {
      const worker = await someWorker();
      return worker !== undefined && signal(worker.pid, 'SIGKILL');
    },
    async 'freeze a worker'() {
      const worker = await someWorker();
      if (worker === undefined || !signal(worker.pid, 'SIGSTOP')) return false;
      await upTo(2 * LEASE_MS);
      signal(worker.pid, 'SIGCONT');
    },
    async 'drop replies'() {
      for (const proxy of proxies) proxy.dropsReply = () => random.chance(0.3);
      await upTo(1500);
      for (const proxy of proxies) proxy.dropsReply = () => false;
    },
    async 'switch the spare worker'() {
      const body = { spareWorker: (hasSpare = !hasSpare) };
      return agent.call('updateEnvironment', { body }).then(Boolean, () => false);
    },
    async resize() {
      const size = random.pick(['micro', 'small-1x', 'small-2x']);
      // The largest does not fit the quota, and must be refused whatever else is going on.
      return agent.call('setEnvironmentSize', { body: { size } }).then(Boolean, () => false);
    },
  };

  const toServers = {
    'kill an api': () => restart(random.pick(site.apis)),
    'freeze an api': () => freeze(random.pick(site.apis)),
    'kill the controller': () => restart(site.controller),
    'freeze the controller': () => freeze(site.controller),
    async 'restart PostgreSQL'() {
      await postgres.stop();
      await upTo(1000);
      await postgres.start();
    },
    async 'stop Redis'() {
      await redis.stop();
      await upTo(2000);
      await redis.start();
    },
    'flush Redis': () => redisCommand(redis.url, 'FLUSHALL'),
  };
  return { toWorkers, toServers };
}
