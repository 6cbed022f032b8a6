import { eachDimension, estimateNodes, maxOf, mixOf } from '@berthage/capacity';
import {
  countOf,
  describeFieldErrors,
  type Estimate,
  EstimateRequest,
  fieldErrors,
  type NodeType,
  type Resources,
} from '@berthage/contracts';
import type { Context } from '../context';
import { Failure, UsageFailure } from '../failure';
import { estimateView } from '../views/estimate';
import { fromFlags, print } from './files';
import type { NodeFlag, PodFlag, WorkersFlag } from './flags';
import { DEFAULT_MAX_PODS, type KnownNode, type NodeOptions, nodesIn, otherRequests } from './node-options';

interface EstimateOptions
  extends NodeOptions, Pick<EstimateRequest, 'spareNodes' | 'rollout' | 'controlPlane' | 'databases'> {
  workers?: WorkersFlag[];
  installation?: true;
  node?: NodeFlag[];
  pod?: PodFlag[];
  quota?: Resources;
}

/** The server is asked only for the installation's environments, or for the figures of a size that is given by name. */
export async function estimate(context: Context, options: EstimateOptions): Promise<void> {
  const { workers = [], installation, pod: pods, spareNodes, rollout, controlPlane, databases } = options;
  if (workers.length === 0 && !installation && !pods)
    throw new UsageFailure('Say what to place: --workers or --installation.');
  const { nodeTypes, warnings } = await nodeTypesOf(context, options);
  const parsed = EstimateRequest.safeParse({
    nodeTypes,
    workers: installation ? undefined : workers,
    pods,
    overhead: { cpuMillis: options.overheadCpu, memoryMib: options.overheadMemory },
    grantedQuota: options.quota,
    spareNodes,
    rollout,
    controlPlane,
    databases,
  });
  if (!parsed.success) throw new UsageFailure(describeFieldErrors(fieldErrors(parsed.error, { isDeploy: false })));

  const body = parsed.data;
  const needsServer = installation ?? workers.some(({ size }) => typeof size === 'string');
  const result: Estimate = needsServer
    ? await context.client.call('estimateCapacity', { body })
    : fromFlags(() => estimateNodes(body, mixOf(workers, [])));
  print(context, result, estimateView, warnings);
  if (result.best === null && !result.cluster?.fits) context.markFailed();
}

async function nodeTypesOf(
  context: Context,
  options: EstimateOptions,
): Promise<{ nodeTypes: NodeType[]; warnings: string[] }> {
  const maxPods = options.maxPods ?? DEFAULT_MAX_PODS;
  const given = (options.node ?? []).map((node) => ({ ...node, maxPods, other: otherRequests(options) }));
  if (options.nodes === undefined) {
    if (given.length === 0) throw new UsageFailure('Give the nodes: --node CPU/MEMORY, or --nodes FILE.');
    return { nodeTypes: given, warnings: [] };
  }

  const { nodes, warnings } = await nodesIn(context.invocation, options.nodes, options);
  const kinds = new Map<string, KnownNode[]>();
  for (const node of nodes.filter(({ closed }) => closed === undefined)) {
    // Nodes of one kind differ by a few KiB.
    const { cpuMillis, memoryMib } = node.allocatable;
    const kind = node.instanceType ?? `${cpuMillis / 1000}/${Math.floor(memoryMib / 128) / 8}Gi`;
    kinds.set(kind, [...(kinds.get(kind) ?? []), node]);
  }
  const closed = nodes.filter((node) => node.closed !== undefined);
  const why = closed
    .slice(0, 5)
    .map((node) => `${node.name} (${node.closed ?? ''})`)
    .join(', ');
  if (kinds.size + given.length === 0)
    throw new Failure(`No node takes workers: ${why}. --tolerate KEY allows a taint.`);
  if (closed.length > 0)
    warnings.push(`Left out ${countOf(closed.length, 'node')}: ${why}${closed.length > 5 ? ', …' : ''}.`);
  if (options.otherMemory === undefined && nodes.some(({ other }) => other.memoryMib > 0))
    warnings.push(
      'All that the nodes run today counts as other pods. If workers are among them, give the daemons alone with --other-memory, --other-cpu and --other-pods.',
    );

  const read = [...kinds].map(([name, same]): NodeType => {
    const { pods, ...allocatable } = eachDimension((of) => Math.min(...same.map((node) => node.allocatable[of])));
    const other = eachDimension((of) => maxOf(same, (node) => node.other[of]));
    return { name, ...allocatable, maxPods: pods, other, count: same.length };
  });
  return { nodeTypes: [...read, ...given], warnings };
}
