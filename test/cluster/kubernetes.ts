import { expect, test } from 'vitest';
import { charges, endReasons, useInstallation } from '../support/fixtures';
import { until } from '../support/wait';
import { agentIn, CONTRACT_SETTINGS, imageContract, runtimeContract } from './contract';
import { NODE_IMAGE, PATIENT } from './guest';

/** The servers run on this machine, with the settings and the rights that the chart gives them. */
export function kubernetesTests(guest, plane) {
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
    const paying = await agentIn(place);
    const stuck = await agentIn(place, { unsafeDrainGraceMs: 15_000 });
    await Promise.all([paying.agent.deploy(), stuck.agent.deploy()]);
    const payment = await paying.agent.submit([
      { name: 'charge', policy: 'default', gate: 'charge' },
      { name: 'after' },
    ]);
    const search = await stuck.agent.submit([{ name: 'slow', gate: 'evicted' }]);
    const [[charge]] = [await paying.world.reached('charge'), await stuck.world.reached('slow')];

    const drained = plane.kubectl('drain localhost --delete-emptydir-data');
    await until(async () => (await paying.agent.workers('draining')).length === 1);
    // The worker with the shorter grace is killed, and the other goes on waiting.
    const endOfSearch = await until(async () => endReasons(await stuck.agent.get(search))[0]);
    expect([endOfSearch, await place.hasEnded(charge.workerId)]).toEqual(['host_pressure', false]);
    paying.world.open('charge');
    expect(await drained).toContain('node/localhost drained');
    await plane.kubectl('uncordon localhost');
    stuck.world.open('evicted');

    const runs = [await paying.agent.ended(payment), await stuck.agent.ended(search)];
    expect(runs.map((run) => [run.status, charges(run)])).toEqual([
      ['completed', 0],
      ['completed', 0],
    ]);
    expect(paying.world.effects.map(({ name, workerId }) => [name, workerId === charge.workerId])).toEqual([
      ['charge', true],
      ['after', false],
    ]);
  });
}
