// The server itself runs in the guest here, where it is slow. So each test has one worker, and leaves the main story to the contract.
import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Installation } from '../support/installation';
import { startPostgres, startRedis } from '../support/services/services';
import { agentIn } from './contract';
import { ControlPlane, KUBERNETES_SERVICE_ADDRESS } from './control-plane';
import { Guest, NODE_IMAGE, PATIENT, SERVER_IMAGE } from './guest';
import { joinNode } from './kubelet';

const guest = new Guest();
beforeAll(async () => {
  await guest.boot();
  await guest.startDocker('node');
  await guest.buildServerImage(readFileSync('deploy/Dockerfile', 'utf8'));
});
afterAll(() => guest.dispose());

/** The server that the guest has on its forwarded port. */
function placeWith(token) {
  const site = Object.assign(new Installation(), { token, url: `http://127.0.0.1:${guest.ports.server}` });
  site.client = site.clientFor(token);
  onTestFinished(() => rmSync(site.folder, { recursive: true }));
  return { site, guest };
}

const lines = (settings) =>
  Object.entries(settings)
    .map((pair) => `${pair.join('=')}\n`)
    .join('');

test('the compose file starts a server that runs a worker, and keeps it from the database', async () => {
  const compose = (args) => guest.sh(`cd /opt/compose; docker-compose ${args}`);
  await guest.write('/opt/compose/docker-compose.yml', readFileSync('docker-compose.yml'));
  await guest.write('/opt/compose/berthage.env', lines({ ...PATIENT, BERTHAGE_WORKER_IMAGE: NODE_IMAGE }));
  const images = {
    BERTHAGE_IMAGE: SERVER_IMAGE,
    POSTGRES_IMAGE: 'localhost/services:test',
    REDIS_IMAGE: 'localhost/services:test',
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
  await guest.sh('docker load -i /opt/services.tar');
  onTestFinished(() => guest.sh('docker ps -q | xargs -r docker kill'));
  await compose('up --wait --no-build --pull never || { docker-compose logs; false; }');

  const place = placeWith(await compose('exec -T server cat /data/admin-token'));

  const addressOf = (service, network) =>
    guest.sh(`docker inspect -f '{{(index .NetworkSettings.Networks "${network}").IPAddress}}' berthage-${service}-1`);
  const probe = (address, port) => ({
    name: 'probe',
    does: 'shell',
    amount: `nc -w 3 ${address} ${port} -e true && echo open || echo closed`,
  });
  const { agent } = await agentIn(place);
  expect(await agent.deploy()).toMatchObject({ error: null, status: 'active' });
  const { output } = await agent.run([
    probe(await addressOf('server', 'berthage-workers'), 4820),
    probe(await addressOf('postgres', 'berthage_data'), 5432),
    probe(await addressOf('redis', 'berthage_data'), 6379),
  ]);
  expect(output.map((text) => /open|closed/.exec(text)[0])).toEqual(['open', 'closed', 'closed']);
});

test('the chart starts an api and a controller that run a worker', async () => {
  const plane = new ControlPlane();
  const [postgres, redis] = await Promise.all([startPostgres(), startRedis(), plane.start()]);
  onTestFinished(() => Promise.all([plane.dispose(), postgres.dispose(), redis.dispose()]));
  await guest.sh(`docker save ${SERVER_IMAGE} | ctr -n k8s.io images import -; systemctl stop docker.socket docker`);
  await joinNode(guest, plane);

  // The guest has no kube-proxy and no DNS, so Services are routed by hand.
  const route = (from, port, to) =>
    guest.sh(`iptables -t nat -I PREROUTING -d ${from} -p tcp --dport ${port} -j DNAT --to ${to}`);
  const apiAddress = '192.0.2.1';
  await route(KUBERNETES_SERVICE_ADDRESS, 443, new URL(guest.expose('kubernetes', plane.url)).host);
  const stringData = {
    DATABASE_URL: guest.expose('postgres', postgres.url),
    REDIS_URL: guest.expose('redis', redis.url),
    BERTHAGE_SECRET_KEY: randomBytes(32).toString('base64'),
    BERTHAGE_ADMIN_TOKEN: `bth_pk_${randomBytes(16).toString('hex')}`,
  };
  await plane.kubectl('create namespace system');
  await plane.kubectl('create -n system -f -', {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'berthage' },
    stringData,
  });
  const resources = { requests: { cpu: '10m' } };
  await plane.installChart({
    api: { replicas: 1, resources },
    controller: { replicas: 0, resources },
    workers: { image: NODE_IMAGE, apiUrl: `http://${apiAddress}:4820` },
    settings: PATIENT,
  });
  // One after the other: on a shared emulated processor, their connections to the database time out.
  await plane.kubectl('rollout status -n system deployment/berthage-api');
  await plane.kubectl('scale -n system deployment/berthage-controller --replicas 1');
  await plane.kubectl('rollout status -n system deployment/berthage-controller');
  const [{ endpoints, ports }] = await plane.items('endpointslices -n system');
  const api = `${endpoints[0].addresses[0]}:${ports[0].port}`;
  await route(apiAddress, 4820, api);
  await route('10.0.2.15', guest.ports.server, api);
  await guest.sh('iptables -t nat -A POSTROUTING -m conntrack --ctstate DNAT -j MASQUERADE');

  const { agent } = await agentIn(placeWith(stringData.BERTHAGE_ADMIN_TOKEN));
  expect(await agent.deploy()).toMatchObject({ error: null, status: 'active' });
  const limit = { name: 'limit', does: 'shell', amount: 'cat /sys/fs/cgroup/memory.max' };
  expect(await agent.run([limit])).toMatchObject({ status: 'completed', output: [`${256 * 2 ** 20}\n`] });
});
