import { expect, test } from 'vitest';
import { cpuQuantity, memoryQuantity } from './manifests';
import { progressOf } from './pod-progress';

test('quantities are in canonical form', () => {
  expect([256, 1024, 1536, 1024 ** 2].map(memoryQuantity)).toEqual(['256Mi', '1Gi', '1536Mi', '1Ti']);
  expect([250, 1000, 1500, 1e6].map(cpuQuantity)).toEqual(['250m', '1', '1500m', '1k']);
});

const inState = (state) => ({ containerStatuses: [{ name: 'worker', image: 'agent:1', state }] });
const KILLED = inState({ terminated: { exitCode: 137, reason: 'Error' } });
const ended = (verdict) => ({ phase: 'ended', ending: { interruption: verdict && { verdict } } });

test.each([
  ['a kill waits for the pod to say why', { phase: 'Running', ...KILLED }, { phase: 'running' }],
  ['a stop is no interruption', { phase: 'Failed', reason: 'DeadlineExceeded', ...KILLED }, ended(undefined)],
  ['a node that turns a pod away is pressure', { phase: 'Failed', reason: 'OutOfmemory' }, ended('host_pressure')],
  [
    "a full scratch volume is the worker's own doing",
    { phase: 'Failed', reason: 'Evicted', message: 'Usage of EmptyDir volume "scratch" exceeds the limit "4Gi". ' },
    ended('crashed'),
  ],
  [
    'a failed pull may clear',
    inState({ waiting: { reason: 'ImagePullBackOff' } }),
    { phase: 'pending', isFinal: false },
  ],
  ['a bad name will not', inState({ waiting: { reason: 'InvalidImageName' } }), { phase: 'pending', isFinal: true }],
])('%s', (_, status, progress) => {
  expect(progressOf({ metadata: {}, spec: {}, status }, 4096)).toMatchObject(progress);
});
