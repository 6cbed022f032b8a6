import { afterAll, expect, test } from 'vitest';
import { charges, endReasons, useInstallation } from '../support/fixtures';
import { until } from '../support/wait';
import { agentIn, CONTRACT_SETTINGS, imageContract, runtimeContract } from './contract';
import { NODE_IMAGE, PATIENT } from './guest';

/** The servers run on this machine, with the settings and the rights that the chart gives them. */
export function kubernetesTests(guest, plane) {
  // The controller is killed before it has removed the last workers.
  afterAll(() => plane.kubectl('delete pods -A -l berthage.worker --force'));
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

  test('kubectl drain needs no force, waits for an unsafe call, and costs no run anything', async () => {
    const { agent, world } = await agentIn(place, { minReplicas: 1, maxReplicas: 1, unsafeDrainGraceMs: 45_000 });
    await agent.deploy();
    const payment = await agent.submit([{ name: 'charge', policy: 'default', gate: 'charge' }, { name: 'after' }]);
    const search = await agent.submit([{ name: 'slow', gate: 'evicted' }]);
    const [[{ workerId }]] = [await world.reached('charge'), await world.reached('slow')];

    const drained = plane.kubectl('drain localhost --delete-emptydir-data');
    await until(async () => (await agent.workers('draining')).length === 1);
    const [{ metadata }] = await plane.items(`pods -A -l berthage.worker=${workerId}`);
    expect(metadata.deletionGracePeriodSeconds).toBe(47);
    world.open('charge');
    // The search never ends on this worker, which is killed when its grace is over.
    expect(await drained).toContain('node/localhost drained');
    await plane.kubectl('uncordon localhost');
    world.open('evicted');

    const runs = await agent.allEnded([payment, search]);
    expect(runs.map((run) => [run.status, charges(run)])).toEqual([
      ['completed', 0],
      ['completed', 0],
    ]);
    expect(endReasons(runs[1])).toEqual(['host_pressure', 'finished']);
    expect(['charge', 'after'].map((name) => world.of(name).map((effect) => effect.workerId === workerId))).toEqual([
      [true],
      [false],
    ]);
  });
}
