import { InputError, mibOf, millisOf, parseQuantity, type Quantity } from '@berthage/contracts';
import type { Space } from '../fit';
import { fieldOf, jsonIn, linesOf, listOf, quoted, startOfJson, textOf } from './pasted';

const INSTANCE_TYPE = 'node.kubernetes.io/instance-type';

export interface ClusterNode {
  name: string;
  instanceType: string | undefined;
  allocatable: Space;
  /** What the pods on the node request. Undefined if the file does not say. */
  requested: Space | undefined;
  unschedulable: boolean;
  /** Each taint is written as `key=value:Effect`. */
  taints: string[];
}

/** Reads `kubectl describe node` or `kubectl get nodes -o json`. */
export function readNodes(bytes: Uint8Array): ClusterNode[] {
  const text = textOf(bytes);
  const lines = linesOf(text);
  const isDescription = lines.some((line) => /^\s*(Allocatable|Capacity):\s*$/i.test(line));
  const nodes = isDescription || startOfJson(text) === -1 ? describedNodes(lines) : listedNodes(jsonIn(text));
  if (nodes.length === 0)
    throw new InputError(
      'It holds no node. Give the output of "kubectl describe nodes" or "kubectl get nodes -o json".',
    );
  // Output that was pasted twice is still one cluster.
  return [...new Map(nodes.map((node) => [node.name, node])).values()];
}

/** Why no worker would be put on the node. Undefined if one would. */
export function whyClosed({ unschedulable, taints }: ClusterNode, tolerated: readonly string[]): string | undefined {
  if (unschedulable) return 'it is unschedulable';
  const barring = taints.find(
    (taint) => /:No(Schedule|Execute)$/.test(taint) && !tolerated.includes(taint.split(/[=:]/)[0] ?? ''),
  );
  return barring && `it has the taint ${barring}`;
}

function spaceOf(node: string, part: string, figure: (resource: string) => unknown): Space {
  const read = (resource: string): Quantity => {
    const text = figure(resource);
    if (typeof text !== 'string' && typeof text !== 'number')
      throw new InputError(`The node ${node} has no ${resource} under ${part}. Is the output cut short?`);
    const quantity = parseQuantity(String(text));
    if (quantity === undefined || quantity.nanos < 0n)
      throw new InputError(
        `The ${resource} of the node ${node} under ${part} is ${quoted(String(text))}, which is not a quantity.`,
      );
    return quantity;
  };
  return {
    cpuMillis: Number(millisOf(read('cpu'))),
    memoryMib: mibOf(read('memory')),
    pods: Number(millisOf(read('pods')) / 1000n),
  };
}

function listedNodes(json: unknown): ClusterNode[] {
  const items = Array.isArray(json) ? json : (fieldOf(json, 'items') ?? [json]);
  const textAt = (value: unknown, ...path: string[]): string | undefined => {
    const found = fieldOf(value, ...path);
    return typeof found === 'string' ? found : undefined;
  };
  // The items of a NodeList have no kind of their own.
  const isNode = (item: unknown): boolean =>
    (fieldOf(item, 'kind') ?? (fieldOf(item, 'metadata') && 'Node')) === 'Node';
  return listOf(items)
    .filter(isNode)
    .map((item, at) => {
      const name = textAt(item, 'metadata', 'name') ?? `node-${at + 1}`;
      return {
        name,
        instanceType: textAt(item, 'metadata', 'labels', INSTANCE_TYPE),
        allocatable: spaceOf(name, 'status.allocatable', (resource) =>
          fieldOf(item, 'status', 'allocatable', resource),
        ),
        requested: undefined,
        unschedulable: fieldOf(item, 'spec', 'unschedulable') === true,
        taints: listOf(fieldOf(item, 'spec', 'taints')).map((taint) => {
          const value = textAt(taint, 'value');
          return `${textAt(taint, 'key') ?? ''}${value ? `=${value}` : ''}:${textAt(taint, 'effect') ?? ''}`;
        }),
      };
    });
}

/** The words under each heading of one node, a line at a time. The first line is what follows the heading itself. */
type Sections = Map<string, string[][]>;

function describedNodes(lines: readonly string[]): ClusterNode[] {
  // A paste may be indented as a whole.
  const margin = lines.find((line) => /^\s*(Allocatable|Capacity):/i.test(line))?.search(/\S/) ?? 0;
  const described: Sections[] = [];
  let section: string[][] = [];
  for (const line of lines) {
    const [, heading, rest = line] = (line.search(/\S/) <= margin && /^\s*([a-z][a-z -]*):(.*)$/i.exec(line)) || [];
    const key = heading?.toLowerCase();
    if (key !== undefined) {
      // Output that was cut down with grep may have no names.
      const last = described.at(-1);
      const sections = key === 'name' || !last || last.has(key) ? new Map<string, string[][]>() : last;
      if (sections !== last) described.push(sections);
      sections.set(key, (section = []));
    }
    section.push(rest.trim().split(/\s+/));
  }
  return described
    .filter((sections) => ['allocatable', 'capacity', 'roles'].some((key) => sections.has(key)))
    .map(toNode);
}

function toNode(sections: Sections, at: number): ClusterNode {
  const words = (heading: string): string[] => sections.get(heading)?.flat().filter(Boolean) ?? [];
  const figure = (heading: string, resource: string): string | undefined =>
    sections.get(heading)?.find(([key]) => key?.toLowerCase().replace(/:$/, '') === resource)?.[1];
  const name = words('name')[0] ?? `node-${at + 1}`;
  if (!sections.has('allocatable'))
    throw new InputError(
      `The node ${name} has no "Allocatable:" section. "Capacity:" will not do: pods cannot have all of that.`,
    );
  const pods = /^\((\d+)$/.exec(words('non-terminated pods')[0] ?? '')?.[1] ?? '0';
  return {
    name,
    instanceType: words('labels')
      .find((label) => label.startsWith(`${INSTANCE_TYPE}=`))
      ?.split('=')[1],
    allocatable: spaceOf(name, 'Allocatable', (resource) => figure('allocatable', resource)),
    requested: sections.has('allocated resources')
      ? spaceOf(name, 'Allocated resources', (resource) =>
          resource === 'pods' ? pods : figure('allocated resources', resource),
        )
      : undefined,
    unschedulable: words('unschedulable')[0]?.toLowerCase() === 'true',
    taints: words('taints').filter((taint) => taint.includes(':')),
  };
}
