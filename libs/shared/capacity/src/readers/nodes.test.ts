import { expect, test } from 'vitest';
import { readNodes, whyClosed } from './nodes';

const read = (text) => readNodes(Buffer.from(text));
const described = (name, taints = '<none>', unschedulable = false) => `Name:               ${name}
Roles:              <none>
Labels:             kubernetes.io/os=linux
                    node.kubernetes.io/instance-type=m7.xlarge
Taints:             ${taints}
Unschedulable:      ${unschedulable}
Capacity:
  cpu:                4
  memory:             16Gi
  pods:               58
Allocatable:
  cpu:                3920m
  memory:             14680576Ki
  pods:               58
System Info:
  Machine ID:         0
Non-terminated Pods:          (3 in total)
  Namespace    Name    CPU Requests  CPU Limits  Memory Requests
  kube-system  memory  100m (2%)     0 (0%)      70Mi (0%)
Allocated resources:
  (Total limits may be over 100 percent, i.e., overcommitted.)
  Resource           Requests     Limits
  --------           --------     ------
  cpu                350m (8%)    2 (51%)
  memory             440Mi (3%)   2Gi (14%)
Events:              <none>
`;
const NODE = {
  name: 'n1',
  instanceType: 'm7.xlarge',
  allocatable: { cpuMillis: 3920, memoryMib: 14_336.5, pods: 58 },
  requested: { cpuMillis: 350, memoryMib: 440, pods: 3 },
  unschedulable: false,
  taints: [],
};
const CLEAN = described('n1');

test.each([
  ['nothing unusual', CLEAN],
  [
    'a prompt, a fence and Windows line ends',
    `Mon 10:04\n\`\`\`\n$ kubectl describe node\n${CLEAN}\`\`\``.replaceAll('\n', '\r\n'),
  ],
  ['tabs', CLEAN.replace(/^ +/gm, '\t').replace(/: +/g, ':\t')],
  ['indents of one space', CLEAN.replace(/^ +/gm, ' ')],
  ['all of it indented', CLEAN.replace(/^/gm, '    ')],
  ['non-breaking spaces', CLEAN.replaceAll(' ', '\u00a0')],
  ['memory in bytes', CLEAN.replace('14680576Ki', '15032909824')],
  ['UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['the same node twice', CLEAN + CLEAN],
])('a description with %s gives what is allocatable and requested', (_, text) => {
  expect(read(text)).toEqual([NODE]);
});

test('taints and cordons close a node, unless they only express a preference or are tolerated', () => {
  const nodes = read(
    described('a', 'spot:PreferNoSchedule\n                    gpu=true:NoSchedule') +
      described('b', '<none>', true) +
      described('c', 'spot:PreferNoSchedule'),
  );
  expect(nodes.map((node) => whyClosed(node, []))).toEqual([
    'it has the taint gpu=true:NoSchedule',
    'it is unschedulable',
    undefined,
  ]);
  expect(whyClosed(nodes[0], ['gpu'])).toBeUndefined();
});

test('JSON may be a List, a NodeList or one Node, and holds no requests', () => {
  const node = {
    metadata: { name: 'n1', labels: { 'node.kubernetes.io/instance-type': 'm7.xlarge' } },
    spec: { taints: [{ key: 'gpu', effect: 'NoExecute' }] },
    status: { capacity: { cpu: '4' }, allocatable: { cpu: '3920m', memory: '14680576Ki', pods: '58' } },
  };
  const kinded = { kind: 'Node', ...node };
  for (const json of [{ kind: 'List', items: [kinded] }, { kind: 'NodeList', items: [node] }, kinded])
    expect(read(`$ kubectl get nodes -o json\n${JSON.stringify(json, null, 4)}\n`)).toEqual([
      { ...NODE, requested: undefined, taints: ['gpu:NoExecute'] },
    ]);
});

test.each([
  [CLEAN.slice(0, CLEAN.indexOf('Allocatable:')), /n1 has no "Allocatable:"/],
  [
    CLEAN.slice(0, CLEAN.indexOf('  memory             440')),
    /no memory under Allocated resources. Is the output cut short/,
  ],
  [CLEAN.replace('14680576Ki', 'lots'), /"lots", which is not a quantity/],
  ['NAME STATUS ROLES\nn1 Ready <none>', /holds no node/],
  ['{"kind":"List","items":[{"kind":"Pod","metadata":{}}]}', /holds no node/],
  ['{"kind":"List","items":[', /cut short/],
])('a file of nodes is refused with the cause (%#)', (text, message) => {
  expect(() => read(text)).toThrow(message);
});
