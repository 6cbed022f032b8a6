// The server itself runs in the guest here, where it is slow, so one test has the whole story.
import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { startPostgres, startRedis } from '../support/services/services';
import { playStory } from './contract';
import { KUBERNETES_SERVICE_ADDRESS } from './control-plane';
import { HOST_ADDRESS, PATIENT, PRIVATE_REGISTRY, SERVER_IMAGE } from './guest';
import { NODE_ADDRESS, rollOut, setCpuWeight, startServices } from './kubelet';
import { enforcePolicies } from './network-policies';
import { deployPythonAgent, siteInGuest } from './python-agent';

export function chartTests(guest, plane) {
  test('the story plays with a Python agent, on a private image, by the name of the Service and within its NetworkPolicy', async () => {
    const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
    onTestFinished(() => Promise.all([postgres.dispose(), redis.dispose()]));
    await startServices(guest, plane);
    onTestFinished(await enforcePolicies(guest, plane));
    const { host, user, password } = PRIVATE_REGISTRY;
    await guest.sh('systemctl start private-registry');
    await expect(guest.sh(`ctr images pull --plain-http ${host}/python:test`)).rejects.toThrow(/authorization|401/);

    const settings = {
      DATABASE_URL: guest.expose('postgres', postgres.url),
      REDIS_URL: guest.expose('redis', redis.url),
      BERTHAGE_SECRET_KEY: randomBytes(32).toString('base64'),
      BERTHAGE_ADMIN_TOKEN: `bth_pk_${randomBytes(16).toString('hex')}`,
    };
    const literals = Object.entries(settings).map((pair) => `--from-literal=${pair.join('=')}`);
    await plane.kubectl('create namespace agents');
    await plane.kubectl(`create secret generic berthage -n agents ${literals.join(' ')}`);
    await plane.kubectl(
      `create secret docker-registry registry -n agents --docker-server ${host} --docker-username ${user} --docker-password ${password}`,
    );
    // An install asks for a whole processor, which is all that the node has.
    const resources = { requests: { cpu: '0' } };
    const index = { to: [{ ipBlock: { cidr: `${HOST_ADDRESS}/32` } }], ports: [{ port: guest.portOf('index') }] };
    await plane.helm('install story --namespace agents', {
      image: SERVER_IMAGE,
      existingSecret: 'berthage',
      api: { replicas: 1, resources },
      controller: { replicas: 0, resources },
      workers: { image: `${host}/python:test`, imagePullSecrets: [{ name: 'registry' }], egress: [index] },
      settings: { ...PATIENT, BERTHAGE_KUBERNETES_SCRATCH_REQUEST_MIB: 256 },
    });
    await plane.kubectl(
      `expose service story -n agents --name outside --external-ip ${NODE_ADDRESS} --port ${guest.ports.server} --target-port http`,
    );
    // One after the other: on a shared emulated processor, their connections to the database time out.
    const api = await rollOut(guest, plane, 'agents', 'story-api');
    await plane.kubectl('scale -n agents deployment/story-controller --replicas 1');
    const controller = await rollOut(guest, plane, 'agents', 'story-controller');

    const deployed = await deployPythonAgent(siteInGuest(guest, settings.BERTHAGE_ADMIN_TOKEN), guest);
    // Under emulation the servers' polling takes all the CPU that it is given, and each worker would need minutes to start.
    // This comes after the install, beside which so small a weight would starve them.
    for (const pod of [api, controller]) await setCpuWeight(guest, pod, 5);
    await playInCluster(guest, plane, deployed);
  }, 5_400_000);
}

async function playInCluster(guest, plane, { agent, run, expectToReach }) {
  const [controller] = await plane.items('pods -n agents -l app.kubernetes.io/component=controller');
  // The kubelet reaches the controller's port, and the controller reaches the last two.
  await expectToReach({
    'story.agents.svc:4820': true,
    [`${HOST_ADDRESS}:${guest.portOf('index')}`]: true,
    [`${controller.status.podIP}:4820`]: false,
    [`${HOST_ADDRESS}:${guest.portOf('postgres')}`]: false,
    [`${KUBERNETES_SERVICE_ADDRESS}:443`]: false,
  });
  await playStory(agent, () => run('triage', { logsMib: 320 }), { searchedMib: 320, matches: 20 });
}
