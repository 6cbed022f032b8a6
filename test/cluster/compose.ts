// The server itself runs in the guest here, where it is slow. So this has one worker, and leaves the main story to the contract.
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { onTestFinished, test } from 'vitest';
import { PATIENT, REGISTRY, SERVER_IMAGE } from './guest';
import { deployPythonAgent, siteInGuest } from './python-agent';

const lines = (settings) =>
  Object.entries(settings)
    .map((pair) => `${pair.join('=')}\n`)
    .join('');

export function composeTests(guest) {
  test('the compose file starts a server that runs a Python agent, and keeps it from the database', async () => {
    await guest.buildServerImage();
    const compose = (args) => guest.sh(`cd /opt/compose; docker-compose ${args}`);
    await guest.write('/opt/compose/docker-compose.yml', readFileSync('docker-compose.yml'));
    await guest.write(
      '/opt/compose/berthage.env',
      lines({ ...PATIENT, BERTHAGE_WORKER_IMAGE: `${REGISTRY}/python:test` }),
    );
    const images = {
      BERTHAGE_IMAGE: SERVER_IMAGE,
      POSTGRES_IMAGE: `${REGISTRY}/services:test`,
      REDIS_IMAGE: `${REGISTRY}/services:test`,
    };
    const own = {
      POSTGRES_PASSWORD: `${randomBytes(8).toString('hex')}@/:`,
      BERTHAGE_LISTEN: `0.0.0.0:${guest.ports.server}`,
    };
    await guest.write('/opt/compose/.env', lines({ ...images, ...own }));
    // At the file's own pace, the checks would take half of an emulated processor.
    const slowly = { healthcheck: { interval: '40s' } };
    await guest.write(
      '/opt/compose/docker-compose.override.yml',
      JSON.stringify({ services: { server: slowly, postgres: slowly, redis: slowly } }),
    );
    onTestFinished(() => guest.sh('docker ps -q | xargs -r docker kill'));
    await compose('up --wait --no-build || { docker-compose logs; false; }');

    const site = siteInGuest(guest, await compose('exec -T server cat /data/admin-token'));

    const addressOf = (service) =>
      guest.sh(
        `docker inspect -f '{{(index .NetworkSettings.Networks "berthage_data").IPAddress}}' berthage-${service}-1`,
      );
    const { expectToReach } = await deployPythonAgent(site, guest);
    await expectToReach({
      'server:4820': true,
      [`${await addressOf('postgres')}:5432`]: false,
      [`${await addressOf('redis')}:6379`]: false,
    });
  }, 2_400_000);
}
