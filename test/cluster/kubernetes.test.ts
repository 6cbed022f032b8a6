import { afterAll, beforeAll, expect, test } from 'vitest';
import { charges, endReasons, useInstallation } from '../support/fixtures';
import { agentIn, CONTRACT_SETTINGS, imageContract, runtimeContract } from './contract';
import { ControlPlane } from './control-plane';
import { Guest, NODE_IMAGE, PATIENT } from './guest';
import { joinNode } from './kubelet';

const [guest, plane] = [new Guest(), new ControlPlane()];
beforeAll(async () => {
  await Promise.all([guest.boot(), plane.start()]);
  await joinNode(guest, plane);
});
afterAll(() => Promise.all([guest.dispose(), plane.dispose()]));

const site = useInstallation(async () => {
  const settings = await plane.installChart({
    api: { replicas: 0 },
    controller: { replicas: 0 },
    workers: { image: NODE_IMAGE },
  });
  return {
    roles: ['api', 'controller'],
    env: ([url]) => ({
      ...settings,
      ...PATIENT,
      ...CONTRACT_SETTINGS,
      BERTHAGE_WORKER_API_URL: guest.expose('api', url),
    }),
  };
});

const place = {
  site,
  guest,
  enforcement: 'kubernetes',
  growsAtShare: 0.75,
  remainsOf: async (workerId) =>
    (
      await plane.kubectl(
        `get pods,secrets -A -o name --field-selector metadata.name=${workerId.toLowerCase().replace('_', '-')}`,
      )
    ).trim(),
  hasEnded: async (workerId) =>
    (await plane.items(`pods -A -l berthage.worker=${workerId}`))[0].status.phase === 'Failed',
};
runtimeContract(place);
imageContract(place);

test('a drain of the node costs a run nothing', async () => {
  const { agent, world } = await agentIn(place);
  await agent.deploy();
  const runId = await agent.submit([{ name: 'slow', gate: 'evicted' }]);
  await world.reached('slow');
  await plane.kubectl(
    `drain localhost --force --pod-selector berthage.project=${agent.projectId} --delete-emptydir-data`,
  );
  await plane.kubectl('uncordon localhost');
  world.open('evicted');
  const run = await agent.ended(runId);
  expect([endReasons(run), charges(run)]).toEqual([['host_pressure', 'finished'], 0]);
});
