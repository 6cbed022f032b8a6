import { z } from 'zod';
import { Resources, text } from './common';
import { PriceMicros } from './sizes';

/** Each node type is packed by itself, on the server's event loop. */
const MAX_PAIRS = 1000;

const CpuMillis = z.int32().min(0);
const MemoryMib = z
  .number()
  .min(0)
  .max(2 ** 31);
const Amounts = z.strictObject({ cpuMillis: CpuMillis, memoryMib: MemoryMib });
const Count = z.int().min(0).max(100_000);

export const NodeType = z
  .strictObject({
    name: text(253),
    cpuMillis: CpuMillis.min(1).meta({ description: 'Allocatable, never the nominal capacity.' }),
    memoryMib: MemoryMib.min(1).meta({ description: 'Allocatable, never the nominal capacity.' }),
    maxPods: z.int().min(1).max(10_000).default(110),
    other: z
      .strictObject({ cpuMillis: CpuMillis.default(0), memoryMib: MemoryMib.default(0), pods: Count.default(0) })
      .prefault({})
      .meta({ description: 'What daemons and other pods request on each node.' }),
    count: z.int().min(1).max(5000).optional().meta({ description: 'How many the cluster has today.' }),
    priceMicrosPerHour: PriceMicros.optional(),
  })
  .meta({ id: 'NodeType' });
export type NodeType = z.infer<typeof NodeType>;

const WorkerGroup = z.strictObject({
  size: z.union([
    z.string().max(200),
    z
      .strictObject({
        cpuMillis: CpuMillis.min(1),
        memoryMib: MemoryMib.min(1),
        memoryRequestMib: MemoryMib.min(1).optional(),
      })
      .refine(({ memoryMib, memoryRequestMib = 0 }) => memoryRequestMib <= memoryMib, {
        path: ['memoryRequestMib'],
        error: 'must not be above memoryMib',
      }),
  ]),
  count: Count.min(1).meta({ description: 'The most workers of one environment. The rollout worker is added.' }),
});

const PodGroup = z
  .strictObject({ name: text(253), count: Count.min(1).default(1), request: Amounts, limit: Amounts.optional() })
  .refine(
    ({ request, limit = request }) => request.cpuMillis <= limit.cpuMillis && request.memoryMib <= limit.memoryMib,
    {
      path: ['limit'],
      error: 'must not be below the request',
    },
  );

export const EstimateRequest = z
  .strictObject({
    nodeTypes: z.array(NodeType).min(1).max(50),
    workers: z.array(WorkerGroup).max(100).optional().meta({
      description: 'Without it, every running environment of the installation, which only an operator may ask for.',
    }),
    pods: z.array(PodGroup).max(20).default([]).meta({ description: 'Other pods that need a place.' }),
    overhead: Amounts.partial().default({}).meta({ description: 'What the sandbox adds to each worker.' }),
    rollout: z.boolean().default(true).meta({ description: 'Count one more worker for each environment.' }),
    spareNodes: z.int().min(0).max(100).default(1).meta({ description: 'How many nodes may be lost.' }),
    controlPlane: z.boolean().default(true).meta({ description: 'Berthage itself runs in the cluster.' }),
    databases: z.boolean().default(false).meta({ description: 'PostgreSQL and Redis run in the cluster.' }),
    grantedQuota: Amounts.optional().meta({
      description: 'For the installation, the quota of all projects by default.',
    }),
  })
  .refine(({ nodeTypes, workers = [], pods }) => nodeTypes.length * (workers.length + pods.length) <= MAX_PAIRS, {
    path: ['nodeTypes'],
    error: `times the groups of workers and pods must be at most ${MAX_PAIRS}: ask about fewer types at a time`,
  });
export type EstimateRequest = z.infer<typeof EstimateRequest>;

export const QosClass = z.enum(['guaranteed', 'burstable', 'best_effort']);
export type QosClass = z.infer<typeof QosClass>;

export const LimitedBy = z.enum(['memory', 'cpu', 'pods']);
export type LimitedBy = z.infer<typeof LimitedBy>;

const Oversell = z.object({ cpu: z.number().nullable(), memory: z.number().nullable() }).nullable().meta({
  description: 'Granted quota over what is left for workers once the spare nodes are lost. Above 1 is oversold.',
});
export type Oversell = z.infer<typeof Oversell>;

const Figures = z.object({ cpuMillis: z.int(), memoryMib: z.number() });

export const Estimate = z
  .object({
    pods: z.array(
      z.object({
        name: z.string(),
        kind: z.enum(['worker', 'control_plane', 'other']),
        count: z.int(),
        request: Figures.meta({ description: 'Of one pod, with its overhead.' }),
        limit: Figures.nullable(),
        qosClass: QosClass,
      }),
    ),
    requested: Resources,
    grantedQuota: Resources.nullable(),
    spareNodes: z.int(),
    nodeTypes: z.array(
      z.object({
        name: z.string(),
        nodes: z.int().nullable().meta({ description: 'With the spare ones. Null if some pod fits no such node.' }),
        leastNodes: z
          .int()
          .nullable()
          .meta({ description: 'Fewer cannot do. Equal to `nodes` if that is proved best.' }),
        limitedBy: LimitedBy,
        reason: z.string().nullable(),
        costMicrosPerHour: z.int().nullable(),
        oversell: Oversell,
      }),
    ),
    best: z
      .string()
      .nullable()
      .meta({ description: 'The cheapest type; without prices, the one with the least memory in all.' }),
    cluster: z
      .object({ nodes: z.int(), fits: z.boolean(), fitsAfterLoss: z.boolean(), oversell: Oversell })
      .nullable()
      .meta({ description: 'The nodes that have a `count`, taken together.' }),
  })
  .meta({ id: 'Estimate' });
export type Estimate = z.infer<typeof Estimate>;
