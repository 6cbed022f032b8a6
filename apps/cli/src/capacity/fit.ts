import { fitOnNode, sumOf } from '@berthage/capacity';
import { countOf } from '@berthage/contracts';
import type { Context } from '../context';
import { UsageFailure } from '../failure';
import { plain, sections, table } from '../terminal/text';
import { print } from './files';
import { DEFAULT_MAX_PODS, type NodeOptions, nodesIn, otherRequests } from './node-options';

interface FitOptions extends NodeOptions {
  memory: number;
  cpu?: number;
  allocatableMemory?: number;
  allocatableCpu?: number;
}

function summary({
  workersPerNode,
  limitedBy,
  reason,
}: {
  workersPerNode: number;
  limitedBy: string;
  reason: string | null;
}): string {
  return reason === null
    ? `${countOf(workersPerNode, 'worker')} per node, limited by ${limitedBy === 'cpu' ? 'CPU' : limitedBy}.`
    : `No worker fits: ${plain(reason)}.`;
}

export async function fit(context: Context, options: FitOptions): Promise<void> {
  const { memory, cpu = 0, overheadMemory = 0, overheadCpu = 0, allocatableMemory, allocatableCpu } = options;
  const pod = { memoryMib: memory + overheadMemory, cpuMillis: cpu + overheadCpu, pods: 1 };

  if (options.nodes === undefined) {
    if (allocatableMemory === undefined)
      throw new UsageFailure('Give the node: --allocatable-memory, or --nodes FILE.');
    const allocatable = {
      memoryMib: allocatableMemory,
      cpuMillis: allocatableCpu ?? Infinity,
      pods: options.maxPods ?? DEFAULT_MAX_PODS,
    };
    const { workers, ...why } = fitOnNode(allocatable, otherRequests(options), pod);
    const warnings = cpu > 0 && allocatableCpu === undefined ? ['CPU was not checked: give --allocatable-cpu.'] : [];
    return print(context, { workersPerNode: workers, ...why, warnings }, summary, warnings);
  }

  const { nodes: known, warnings } = await nodesIn(context.invocation, options.nodes, options);
  const nodes = known.map(({ name, allocatable, other, closed }) => ({
    name,
    ...(closed ? { workers: 0, limitedBy: 'scheduling', reason: closed } : fitOnNode(allocatable, other, pod)),
  }));
  // The figure that holds for every node that takes workers at all.
  const isOpen = ({ limitedBy }: (typeof nodes)[number]): number => Number(limitedBy !== 'scheduling');
  const { workers, limitedBy, reason } = nodes.reduce((least, node) =>
    (isOpen(least) - isOpen(node) || node.workers - least.workers) < 0 ? node : least,
  );
  const totalWorkers = sumOf(nodes, (node) => node.workers);
  const body = { workersPerNode: workers, limitedBy, reason, totalWorkers, nodes, warnings };
  const rows = nodes.map((node) => [plain(node.name), String(node.workers), plain(node.reason ?? node.limitedBy)]);
  const total = `Room for ${countOf(totalWorkers, 'worker')} in all.`;
  print(
    context,
    body,
    () => sections(table(['NODE', 'WORKERS', 'LIMITED BY'], rows), totalWorkers > 0 ? total : summary(body)),
    warnings,
  );
}
