import { cpuLimitOf, type Resources } from '@berthage/contracts';
import { MIB } from '../files';
import type { Controller } from './locate';

const GIB = 1024 * MIB;
const CPU_PERIOD_MICROS = 100_000;

export interface CgroupWrite {
  controller: Controller;
  file: string;
  value: string | number;
  /** Missing on some kernels, or refused where a parent is already stricter. */
  optional?: true;
}

/** The order matters under v1: the limit with swap may never be below the one without. */
export function memoryLimitWrites(version: 1 | 2, bytes: number): CgroupWrite[] {
  return version === 1
    ? [
        { controller: 'memory', file: 'memory.limit_in_bytes', value: bytes },
        { controller: 'memory', file: 'memory.memsw.limit_in_bytes', value: bytes, optional: true },
        { controller: 'memory', file: 'memory.swappiness', value: 0, optional: true },
      ]
    : [
        { controller: 'memory', file: 'memory.max', value: bytes },
        { controller: 'memory', file: 'memory.swap.max', value: 0, optional: true },
      ];
}

/** CPU is guaranteed by weight. */
export function workerLimitWrites(
  version: 1 | 2,
  { cpuMillis, memoryMib }: Resources,
  maxProcesses: number,
): CgroupWrite[] {
  const quota = (cpuLimitOf({ cpuMillis }) * CPU_PERIOD_MICROS) / 1000;
  const cpu: CgroupWrite[] =
    version === 1
      ? [
          { controller: 'cpu', file: 'cpu.shares', value: Math.round((cpuMillis * 1024) / 1000) },
          { controller: 'cpu', file: 'cpu.cfs_period_us', value: CPU_PERIOD_MICROS, optional: true },
          { controller: 'cpu', file: 'cpu.cfs_quota_us', value: quota, optional: true },
        ]
      : [
          { controller: 'cpu', file: 'cpu.weight', value: Math.min(10_000, Math.round(cpuMillis / 10)) },
          { controller: 'cpu', file: 'cpu.max', value: `${quota} ${CPU_PERIOD_MICROS}`, optional: true },
        ];
  const killWhole: CgroupWrite[] =
    version === 2 ? [{ controller: 'memory', file: 'memory.oom.group', value: 1, optional: true }] : [];
  return [
    ...memoryLimitWrites(version, memoryMib * MIB),
    ...killWhole,
    ...cpu,
    { controller: 'pids', file: 'pids.max', value: maxProcesses },
  ];
}

export type PoolLimit = { hardBytes: number; softBytes: number | null } | { hardBytes: null; why: string };

/** What all workers may use together. A service ceiling of 12 GiB gives a soft limit of 10 GiB and a hard one of 11. */
export function poolLimit(serviceCeilingBytes: number | null, chosenMib: number | undefined): PoolLimit {
  if (chosenMib !== undefined) return { hardBytes: chosenMib * MIB, softBytes: null };
  if (serviceCeilingBytes === null) return { hardBytes: null, why: 'the service has no memory ceiling' };
  const softBytes = serviceCeilingBytes - 2 * GIB;
  if (softBytes < GIB)
    return { hardBytes: null, why: `the service's ceiling of ${serviceCeilingBytes} bytes would leave it under 1 GiB` };
  return { hardBytes: serviceCeilingBytes - GIB, softBytes };
}
