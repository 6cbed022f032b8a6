import { DIMENSIONS, howManyFit, type Space, without } from './fit';
import { maxOf, sumOf } from './peaks';

const MAX_SEARCH_DEPTH = 1500;

/** Equal pods, or equal nodes. */
export interface Batch {
  space: Space;
  count: number;
}

export function totalOf(batches: readonly Batch[]): Space {
  const total = { memoryMib: 0, cpuMillis: 0, pods: 0 };
  for (const { space, count } of batches) {
    total.memoryMib += count * space.memoryMib;
    total.cpuMillis += count * space.cpuMillis;
    total.pods += count * space.pods;
  }
  return total;
}

/**
 * The fewest nodes that were found to hold the pods, each of which must fit a node by itself. `least` is a lower bound,
 * so if it equals `nodes`, no packing can be better.
 */
export function fewestNodes(
  room: Space,
  pods: readonly Batch[],
  searchSteps: number,
): { nodes: number; least: number } {
  const sorted = largestFirst(pods, room);
  const total = totalOf(sorted);
  const least = Math.max(
    maxOf(DIMENSIONS, (dimension) => (total[dimension] > 0 ? Math.ceil(total[dimension] / room[dimension]) : 0)),
    maxOf(sorted, ({ space, count }) => Math.ceil(count / howManyFit(room, space))),
  );
  const search = new Search(sorted, searchSteps);
  for (let nodes = packGreedily([{ space: room, count: Infinity }], sorted); ; nodes--) {
    const oneFewer = nodes > least && search.fits([{ space: room, count: nodes - 1 }]);
    if (oneFewer !== true) return { nodes, least: oneFewer === false ? nodes : least };
  }
}

/** Whether the pods fit on the nodes. The answer is also false if no way was found within `searchSteps`. */
export function fitsOnNodes(nodes: readonly Batch[], pods: readonly Batch[], searchSteps: number): boolean {
  const sorted = largestFirst(pods, totalOf(nodes));
  return packGreedily(nodes, sorted) < Infinity || new Search(sorted, searchSteps).fits(nodes) === true;
}

function largestFirst(pods: readonly Batch[], room: Space): Batch[] {
  const merged = new Map<string, Batch>();
  for (const { space, count } of pods) {
    const key = DIMENSIONS.map((dimension) => space[dimension]).join();
    if (count > 0) merged.set(key, { space, count: count + (merged.get(key)?.count ?? 0) });
  }
  const bulk = ({ space }: Batch): number =>
    maxOf(DIMENSIONS, (dimension) => space[dimension] / (room[dimension] || 1));
  return [...merged.values()].sort((a, b) => bulk(b) - bulk(a));
}

/** How many of each batch to put on one node. */
type Filling = (room: Space, left: readonly Batch[]) => number[];

const byBulk: Filling = (room, left) => {
  let free = room;
  return left.map(({ space, count }) => {
    const taken = Math.min(count, howManyFit(free, space));
    free = without(free, space, taken);
    return taken;
  });
};

/** Gives the node its share of each batch first, so that pods heavy on CPU lie beside those heavy on memory. */
const byShare: Filling = (room, left) => {
  const total = totalOf(left);
  const nodes = Math.max(1, ...DIMENSIONS.map((dimension) => total[dimension] / (room[dimension] || 1)));
  const shares = byBulk(
    room,
    left.map(({ space, count }) => ({ space, count: Math.min(count, Math.round(count / nodes)) })),
  );
  const free = without(room, totalOf(left.map(({ space }, at) => ({ space, count: shares[at] ?? 0 }))));
  const rest = byBulk(
    free,
    left.map(({ space, count }, at) => ({ space, count: count - (shares[at] ?? 0) })),
  );
  return shares.map((share, at) => share + (rest[at] ?? 0));
};

/** The nodes used, or Infinity if they ran out. A filling is repeated while it lasts, so the number of pods costs nothing. */
function packGreedily(nodes: readonly Batch[], pods: readonly Batch[]): number {
  const pack = (fill: Filling): number => {
    let left = pods;
    let used = 0;
    for (const { space, count } of nodes) {
      for (let unused = count; unused > 0;) {
        const taken = fill(space, left);
        if (taken.every((some) => some === 0)) break;
        const repeats = Math.min(unused, ...left.map((pod, at) => Math.floor(pod.count / (taken[at] ?? 0))));
        left = left
          .map((pod, at) => ({ space: pod.space, count: pod.count - repeats * (taken[at] ?? 0) }))
          .filter((pod) => pod.count > 0);
        used += repeats;
        unused -= repeats;
      }
    }
    return left.length === 0 ? used : Infinity;
  };
  return Math.min(pack(byBulk), pack(byShare));
}

/** Tries every way to fill one node after another. All calls on one instance share its budget of steps. */
class Search {
  constructor(
    private readonly pods: readonly Batch[],
    private steps: number,
  ) {}

  /** Whether the pods fit on these nodes. Undefined if the budget ran out first. */
  fits(batches: readonly Batch[]): boolean | undefined {
    if (sumOf(batches, ({ count }) => count) * (this.pods.length + 1) > MAX_SEARCH_DEPTH) return undefined;
    const nodes = batches.flatMap(({ space, count }) => Array.from({ length: count }, () => ({ space, count: 1 })));
    const roomFrom = nodes.map((_, at) => totalOf(nodes.slice(at)));
    const left = this.pods.map((pod) => ({ ...pod }));
    const deadEnds = new Set<string>();

    const fitsFrom = (node: number): boolean => {
      const [need, room, first] = [totalOf(left), roomFrom[node], nodes[node]];
      if (need.pods === 0) return true;
      if (!room || !first || DIMENSIONS.some((dimension) => need[dimension] > room[dimension])) return false;
      const state = `${node}:${left.map(({ count }) => count).join()}`;
      if (deadEnds.has(state)) return false;
      deadEnds.add(state);
      return fill(node, 0, first.space);
    };
    const fill = (node: number, batch: number, free: Space): boolean => {
      const pod = left[batch];
      // Leaving room for a pod that is still to be placed never helps.
      if (!pod)
        return left.every(({ space, count }) => count === 0 || howManyFit(free, space) === 0) && fitsFrom(node + 1);
      for (let taken = Math.min(pod.count, howManyFit(free, pod.space)); taken >= 0 && --this.steps > 0; taken--) {
        pod.count -= taken;
        if (fill(node, batch + 1, without(free, pod.space, taken))) return true;
        pod.count += taken;
      }
      return false;
    };
    return fitsFrom(0) || (this.steps > 0 ? false : undefined);
  }
}
