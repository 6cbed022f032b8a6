import {
  cpuLimitOf,
  cpuQuantity,
  type Estimate,
  type EstimateRequest,
  InputError,
  memoryQuantity,
  type NodeType,
  type Oversell,
  type Resources,
  type Size,
} from '@berthage/contracts';
import { DIMENSIONS, fitOnNode, LIMIT_NAMES, qosClassOf, type Space, without } from './fit';
import { type Batch, fewestNodes, fitsOnNodes, totalOf } from './packing';
import { sumOf } from './peaks';

type Pod = Estimate['pods'][number];

/**
 * The budget of the exact search, for all node types together. It is small because the search runs on the server's
 * event loop.
 */
const SEARCH_STEPS = 100_000;

/** What the Helm chart asks for by default. To count others, switch these off and pass yours as `pods`. */
const CONTROL_PLANE = [
  { name: 'berthage api', count: 2, request: { cpuMillis: 500, memoryMib: 512 } },
  { name: 'berthage controller', count: 2, request: { cpuMillis: 250, memoryMib: 512 } },
];
const DATABASES = [
  { name: 'postgresql', count: 1, request: { cpuMillis: 1000, memoryMib: 2048 } },
  { name: 'redis', count: 1, request: { cpuMillis: 250, memoryMib: 256 } },
];

/** Workers of one size. `rollouts` is how many environments they belong to, each of which may start one more. */
export interface WorkerMix {
  size: Pick<Size, 'name' | 'cpuMillis' | 'memoryMib' | 'memoryRequestMib'>;
  count: number;
  rollouts: number;
}

/** Looks up the sizes that are given by name. */
export function mixOf(workers: NonNullable<EstimateRequest['workers']>, catalogue: readonly Size[]): WorkerMix[] {
  return workers.map(({ size: given, count }) => {
    if (typeof given !== 'string')
      return {
        size: { name: null, ...given, memoryRequestMib: given.memoryRequestMib ?? given.memoryMib },
        count,
        rollouts: 1,
      };
    const size = catalogue.find(({ name }) => name === given);
    if (size) return { size, count, rollouts: 1 };
    const names = catalogue.map(({ name }) => name).join(', ');
    throw new InputError(`There is no size ${JSON.stringify(given)}. The sizes are ${names}.`);
  });
}

/** How many nodes of each type the mix needs, and whether the nodes that exist hold it. */
export function estimateNodes(request: Omit<EstimateRequest, 'workers'>, mix: readonly WorkerMix[]): Estimate {
  const { spareNodes, grantedQuota } = request;
  const pods = podsOf(request, mix);
  const notWorkers = totalOf(pods.filter(({ kind }) => kind !== 'worker').map(batchOf));
  const oversellOn = (nodes: readonly Batch[]): Oversell => {
    if (grantedQuota === undefined) return null;
    const room = without(totalOf(nodes), notWorkers);
    const ratio = (of: keyof Resources): number | null =>
      room[of] > 0 ? Math.round((100 * grantedQuota[of]) / room[of]) / 100 : null;
    return { cpu: ratio('cpuMillis'), memory: ratio('memoryMib') };
  };

  const batches = pods.map(batchOf);
  const total = totalOf(batches);
  const steps = SEARCH_STEPS / request.nodeTypes.length;
  const nodeTypes = request.nodeTypes.map((type): Estimate['nodeTypes'][number] => {
    const { name, priceMicrosPerHour: price } = type;
    for (const pod of pods) {
      const { limitedBy, reason } = fitOnNode(allocatableOf(type), type.other, batchOf(pod).space);
      if (reason === null) continue;
      const none = { nodes: null, leastNodes: null, costMicrosPerHour: null, oversell: null };
      return { name, ...none, limitedBy, reason: `${pod.name} does not fit: ${reason}` };
    }
    const room = roomOf(type);
    const packed = fewestNodes(room, batches, steps);
    const nodes = packed.nodes + spareNodes;
    const [fullest = 'memoryMib'] = DIMENSIONS.toSorted(
      (a, b) => total[b] / (room[b] || 1) - total[a] / (room[a] || 1),
    );
    return {
      name,
      nodes,
      leastNodes: packed.least + spareNodes,
      limitedBy: LIMIT_NAMES[fullest],
      reason: null,
      costMicrosPerHour: price === undefined ? null : price * nodes,
      oversell: oversellOn([{ space: room, count: packed.nodes }]),
    };
  });

  const cluster = request.nodeTypes.flatMap((type) => (type.count ? { space: roomOf(type), count: type.count } : []));
  const losses = worstLosses(cluster, spareNodes);
  return {
    pods,
    requested: wholeResources(total),
    grantedQuota: grantedQuota ? wholeResources(grantedQuota) : null,
    spareNodes,
    nodeTypes,
    best: bestOf(request.nodeTypes, nodeTypes),
    cluster:
      cluster.length === 0
        ? null
        : {
            nodes: sumOf(cluster, ({ count }) => count),
            fits: fitsOnNodes(cluster, batches, steps),
            fitsAfterLoss: losses.every((survivors) => fitsOnNodes(survivors, batches, steps)),
            oversell: oversellOn(losses[0] ?? []),
          },
  };
}

function podsOf(request: Omit<EstimateRequest, 'workers'>, mix: readonly WorkerMix[]): Pod[] {
  const { cpuMillis = 0, memoryMib = 0 } = request.overhead;
  const workers = mix.map(({ size, count, rollouts }): Pod => {
    const limit = { cpuMillis: cpuLimitOf(size), memoryMib: size.memoryMib };
    return {
      name: size.name ?? `${cpuQuantity(size.cpuMillis)}/${memoryQuantity(size.memoryMib)}`,
      kind: 'worker',
      count: count + (request.rollout ? rollouts : 0),
      request: { cpuMillis: size.cpuMillis + cpuMillis, memoryMib: size.memoryRequestMib + memoryMib },
      limit,
      qosClass: qosClassOf({ cpuMillis: size.cpuMillis, memoryMib: size.memoryRequestMib }, limit),
    };
  });
  const others = (kind: Pod['kind'], groups: EstimateRequest['pods']): Pod[] =>
    groups.map(({ limit = null, ...pod }) => ({ ...pod, kind, limit, qosClass: qosClassOf(pod.request, limit) }));
  return [
    ...workers,
    ...others('control_plane', [
      ...(request.controlPlane ? CONTROL_PLANE : []),
      ...(request.databases ? DATABASES : []),
    ]),
    ...others('other', request.pods),
  ];
}

function batchOf({ request, count }: Pod): Batch {
  return { space: { ...request, pods: 1 }, count };
}

function allocatableOf({ cpuMillis, memoryMib, maxPods }: NodeType): Space {
  return { cpuMillis, memoryMib, pods: maxPods };
}

function roomOf(type: NodeType): Space {
  return without(allocatableOf(type), type.other);
}

function wholeResources({ cpuMillis, memoryMib }: Resources): Resources {
  return { cpuMillis, memoryMib: Math.ceil(memoryMib) };
}

/** What may be left of the cluster once `lost` nodes are gone: first those of one type, then those with most memory. */
function worstLosses(cluster: readonly Batch[], lost: number): Batch[][] {
  const byMemory = cluster.toSorted((a, b) => b.space.memoryMib - a.space.memoryMib);
  return byMemory.map((first) => {
    let toLose = lost;
    return [first, ...byMemory.filter((type) => type !== first)].map(({ space, count }) => {
      const gone = Math.min(count, toLose);
      toLose -= gone;
      return { space, count: count - gone };
    });
  });
}

function bestOf(types: readonly NodeType[], results: Estimate['nodeTypes']): string | null {
  const usable = types.flatMap((type, at) => {
    const nodes = results[at]?.nodes ?? null;
    return nodes === null ? [] : { type, nodes };
  });
  const arePriced = usable.every(({ type }) => type.priceMicrosPerHour !== undefined);
  const outlay = ({ type, nodes }: (typeof usable)[number]): number =>
    nodes * (arePriced ? (type.priceMicrosPerHour ?? 0) : type.memoryMib);
  return usable.sort((a, b) => outlay(a) - outlay(b))[0]?.type.name ?? null;
}
