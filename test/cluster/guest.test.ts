// One guest serves all of these in turn, since it is slow to boot. Choose one with `-t`.
import { afterAll, beforeAll, describe } from 'vitest';
import { chartTests } from './chart';
import { composeTests } from './compose';
import { ControlPlane } from './control-plane';
import { dockerTests, testcontainersTests } from './docker';
import { Guest } from './guest';
import { joinNode, leaveCluster } from './kubelet';
import { kubernetesTests } from './kubernetes';
import { processTests } from './process';

const guest = new Guest();
beforeAll(() => guest.boot());
afterAll(() => guest.dispose());

describe('on a node', () => {
  const plane = new ControlPlane();
  beforeAll(async () => {
    await plane.start();
    await joinNode(guest, plane);
  });
  afterAll(() => Promise.all([leaveCluster(guest), plane.dispose()]));

  describe('kubernetes', () => kubernetesTests(guest, plane));
  describe('chart', () => chartTests(guest, plane));
});

describe('process', () => processTests(guest));

describe('on an engine', () => {
  beforeAll(() => guest.startDocker());
  afterAll(() => guest.stopDocker());

  describe('docker', () => dockerTests(guest));
  describe('compose', () => composeTests(guest));
  describe('testcontainers', () => testcontainersTests(guest));
});
