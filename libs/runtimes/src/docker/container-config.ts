import { cpuLimitOf, type Size } from '@berthage/contracts';
import { CONTAINER_UID, type ContainerSpec, LABELS, SCRATCH } from '../containers/engine';
import { MIB } from '../process/files';

export interface DockerOptions {
  /** As in DOCKER_HOST. */
  host: string;
  installationId: string;
  network: string;
  maxWorkerProcesses: number;
}

/** `MemorySwap` is memory and swap together, so this allows no swap. Docker refuses to raise `Memory` without it. */
export function memoryConfig({ memoryMib, memoryRequestMib }: Size): object {
  return { Memory: memoryMib * MIB, MemorySwap: memoryMib * MIB, MemoryReservation: memoryRequestMib * MIB };
}

/** The body of `POST /containers/create`. Docker refuses a CPU limit above the host's count. */
export function containerConfig(
  { id, projectId, image, script, env, size }: ContainerSpec,
  { installationId, network, maxWorkerProcesses }: DockerOptions,
  hostCpus: number,
): object {
  return {
    Image: image,
    ...(script !== undefined && { Entrypoint: ['/bin/sh', '-c'], Cmd: [script] }),
    Env: Object.entries({ HOME: SCRATCH, ...env }).map(([name, value]) => `${name}=${value}`),
    User: `${CONTAINER_UID}:${CONTAINER_UID}`,
    Healthcheck: { Test: ['NONE'] },
    Labels: {
      [LABELS.installation]: installationId,
      [LABELS.project]: projectId,
      [LABELS.worker]: id,
      [LABELS.memoryMib]: String(size.memoryMib),
    },
    HostConfig: {
      // A container's first process ignores the signals that it has no handler for, its own abort included.
      Init: true,
      ...memoryConfig(size),
      CpuShares: Math.max(2, Math.round((size.cpuMillis * 1024) / 1000)),
      NanoCpus: Math.min(cpuLimitOf(size), hostCpus * 1000) * 1e6,
      PidsLimit: maxWorkerProcesses,
      CapDrop: ['ALL'],
      SecurityOpt: ['no-new-privileges'],
      NetworkMode: network,
      LogConfig: { Type: 'json-file', Config: { 'max-size': '8m', 'max-file': '2' } },
    },
  };
}
