import { afterAll, beforeAll } from 'vitest';
import { useInstallation } from '../support/fixtures';
import { CONTRACT_SETTINGS, imageContract, runtimeContract } from './contract';
import { Guest, NODE_IMAGE, PATIENT } from './guest';

const guest = new Guest();
beforeAll(async () => {
  await guest.boot();
  await guest.startDocker('node');
});
afterAll(() => guest.dispose());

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

/** Asked of the engine, since each start of its CLI costs the guest seconds. */
async function containers(workerId, all) {
  const query = new URLSearchParams({ all, filters: JSON.stringify({ label: [`berthage.worker=${workerId}`] }) });
  const found = await (await fetch(`http://127.0.0.1:${guest.ports.docker}/containers/json?${query}`)).json();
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
