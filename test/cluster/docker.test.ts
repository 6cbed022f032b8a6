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

const containers = (workerId, flags) => guest.sh(`docker ps -q ${flags} --filter label=berthage.worker=${workerId}`);
const place = {
  site,
  guest,
  enforcement: 'docker',
  remainsOf: (workerId) => containers(workerId, '--all'),
  hasEnded: async (workerId) => (await containers(workerId, '')) === '',
};
runtimeContract(place);
imageContract(place);
