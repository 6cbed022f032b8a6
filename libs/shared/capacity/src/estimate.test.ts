import { EstimateRequest } from '@berthage/contracts';
import { expect, test } from 'vitest';
import { estimateNodes, mixOf } from './estimate';

function estimate(fields) {
  const request = EstimateRequest.parse({ controlPlane: false, ...fields });
  return estimateNodes(request, mixOf(request.workers, []));
}

function seeded(seed) {
  let state = seed;
  return (least, most) =>
    least + Math.floor(((state = (state * 48_271) % 2_147_483_647) / 2_147_483_647) * (most - least + 1));
}

/** Tries each pod on each node. Pods and nodes are [cpu, memory, pods]. */
function placeable([pod, ...rest], nodes) {
  if (pod === undefined) return true;
  return nodes.some((node, at) => {
    const left = node.map((room, dimension) => room - pod[dimension]);
    const isRepeat = nodes.findIndex((other) => other.join() === node.join()) < at;
    return !isRepeat && left.every((room) => room >= 0) && placeable(rest, nodes.with(at, left));
  });
}

function randomCase(between) {
  const workers = Array.from({ length: between(2, 4) }, () => ({
    size: { cpuMillis: 100 * between(1, 18), memoryMib: 128 * between(1, 18) },
    count: between(1, 2),
  }));
  const overhead = { cpuMillis: 50, memoryMib: between(0, 60) };
  const pods = workers.flatMap(({ size, count }) =>
    Array.from({ length: count + 1 }, () => [size.cpuMillis + 50, size.memoryMib + overhead.memoryMib, 1]),
  );
  const nodeType = (name) => ({
    name,
    cpuMillis: 100 * between(20, 45),
    memoryMib: 128 * between(20, 45),
    maxPods: between(3, 8),
    other: { cpuMillis: 100, memoryMib: 100, pods: 1 },
  });
  return { workers, overhead, pods, nodeType };
}

const roomOf = ({ cpuMillis, memoryMib, maxPods }) => [cpuMillis - 100, memoryMib - 100, maxPods - 1];

test('the count of nodes is that of brute force, on 400 small mixes', () => {
  const between = seeded(20_251);
  for (let round = 0; round < 400; round++) {
    const { workers, overhead, pods, nodeType } = randomCase(between);
    const type = nodeType('a');
    let fewest = 1;
    while (!placeable(pods, Array(fewest).fill(roomOf(type)))) fewest++;
    const [{ nodes, leastNodes }] = estimate({ workers, overhead, nodeTypes: [type] }).nodeTypes;
    expect({ round, nodes, leastNodes }).toEqual({ round, nodes: fewest + 1, leastNodes: fewest + 1 });
  }
});

test('whether a mixed cluster holds the mix, with any one node lost, is as brute force finds', () => {
  const between = seeded(77_003);
  const outcomes = new Set();
  for (let round = 0; round < 300; round++) {
    const { workers, overhead, pods, nodeType } = randomCase(between);
    const nodeTypes = ['a', 'b', 'c', 'd'].map((name) => ({ ...nodeType(name), count: 1 }));
    const nodes = nodeTypes.map(roomOf);
    const fits = placeable(pods, nodes);
    const fitsAfterLoss = nodes.every((_, lost) => placeable(pods, nodes.toSpliced(lost, 1)));
    expect({ round, ...estimate({ workers, overhead, nodeTypes }).cluster }).toMatchObject({
      round,
      fits,
      fitsAfterLoss,
    });
    outcomes.add(`${fits} ${fitsAfterLoss}`);
  }
  expect(outcomes.size).toBe(3);
});

test('a large mix is packed within 7% of what its volume alone takes', () => {
  const workers = [
    { size: { cpuMillis: 2000, memoryMib: 1024 }, count: 40_000 },
    { size: { cpuMillis: 500, memoryMib: 8192 }, count: 30_000 },
    { size: { cpuMillis: 250, memoryMib: 256 }, count: 100_000 },
  ];
  const [{ nodes, leastNodes }] = estimate({
    workers,
    nodeTypes: [{ name: 'a', cpuMillis: 15_900, memoryMib: 40_000 }],
  }).nodeTypes;
  expect(leastNodes).toBe(Math.ceil((40_001 * 1024 + 30_001 * 8192 + 100_001 * 256) / 40_000) + 1);
  expect(nodes).toBeLessThan(leastNodes * 1.07);
});

test('the best type is the cheapest that every pod fits, and the own pods take their place', () => {
  const node = (name, memoryMib, priceMicrosPerHour) => ({ name, cpuMillis: 8000, memoryMib, priceMicrosPerHour });
  const result = estimate({
    workers: [{ size: { cpuMillis: 1000, memoryMib: 4096 }, count: 5 }],
    nodeTypes: [node('tiny', 4000, 1), node('mid', 15_000, 100), node('large', 30_000, 210)],
    controlPlane: true,
    databases: true,
  });
  expect(result.requested).toEqual({ cpuMillis: 6000 + 1500 + 1250, memoryMib: 6 * 4096 + 2048 + 2304 });
  expect(result.nodeTypes).toMatchObject([
    { nodes: null, reason: '1/4Gi does not fit: it requests 4Gi of memory, and 4000Mi is allocatable' },
    { nodes: 3, costMicrosPerHour: 300, limitedBy: 'memory' },
    { nodes: 3, costMicrosPerHour: 630, limitedBy: 'cpu' },
  ]);
  expect(result.best).toBe('mid');
});

test('a question too large to answer at once is refused', () => {
  const nodeTypes = Array(11).fill({ name: 'a', cpuMillis: 1000, memoryMib: 1000 });
  expect(() => estimate({ nodeTypes, workers: Array(100).fill({ size: 'micro', count: 1 }) })).toThrow('fewer types');
});
