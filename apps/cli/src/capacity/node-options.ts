import { readNodes, type Space, whyClosed } from '@berthage/capacity';
import type { Invocation } from '../invocation';
import { readWith } from './files';

export const DEFAULT_MAX_PODS = 110;

export interface NodeOptions {
  nodes?: string;
  tolerate?: string[];
  otherMemory?: number;
  otherCpu?: number;
  otherPods?: number;
  maxPods?: number;
  overheadMemory?: number;
  overheadCpu?: number;
}

export interface KnownNode {
  name: string;
  instanceType: string | undefined;
  allocatable: Space;
  other: Space;
  /** Why it takes no worker. */
  closed: string | undefined;
}

/** A flag overrides what a file says. */
export function otherRequests({ otherMemory, otherCpu, otherPods }: NodeOptions, requested?: Space): Space {
  return {
    memoryMib: otherMemory ?? requested?.memoryMib ?? 0,
    cpuMillis: otherCpu ?? requested?.cpuMillis ?? 0,
    pods: otherPods ?? requested?.pods ?? 0,
  };
}

export async function nodesIn(
  invocation: Invocation,
  path: string,
  options: NodeOptions,
): Promise<{ nodes: KnownNode[]; warnings: string[] }> {
  const read = await readWith(invocation, path, readNodes);
  const nodes = read.map((node) => ({
    name: node.name,
    instanceType: node.instanceType,
    allocatable: { ...node.allocatable, pods: options.maxPods ?? node.allocatable.pods },
    other: otherRequests(options, node.requested),
    closed: whyClosed(node, options.tolerate ?? []),
  }));
  const isUnknown = options.otherMemory === undefined && read.some(({ requested }) => requested === undefined);
  const unknown =
    'The file does not say what other pods request, so nodes count as empty. --other-memory and --other-cpu say it.';
  return { nodes, warnings: isUnknown ? [unknown] : [] };
}
