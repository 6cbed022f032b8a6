// One guest is the node for all of these, since it is slow to boot. Choose a test with `-t`.
import { afterAll, beforeAll, describe } from 'vitest';
import { chartTests } from './chart';
import { ControlPlane } from './control-plane';
import { Guest } from './guest';
import { joinNode } from './kubelet';
import { kubernetesTests } from './kubernetes';

const guest = new Guest();
const plane = new ControlPlane();
beforeAll(async () => {
  await Promise.all([guest.boot(), plane.start()]);
  await joinNode(guest, plane);
});
afterAll(() => Promise.all([guest.dispose(), plane.dispose()]));

describe('kubernetes', () => kubernetesTests(guest, plane));
describe('chart', () => chartTests(guest, plane));
