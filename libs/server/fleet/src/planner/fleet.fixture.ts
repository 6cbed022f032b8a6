import type { Size, Verdict } from '@berthage/contracts';
import type { Backlog, FleetState, Goal, LiveWorker, RecentExit } from './fleet-state';

export const NOW = 10_000_000;
export const GRACES = { drainGraceMs: 5000, unsafeDrainGraceMs: 300_000 };

export function size(memoryMib: number): Size {
  const numbers = { cpuMillis: 1000, memoryMib, memoryRequestMib: memoryMib, priceMicrosPerHour: null };
  return { name: `mib-${memoryMib}`, label: `${memoryMib} MiB`, ...numbers };
}

export function goal(id: string, memoryMib: number, artifactId = 'art_1'): Goal {
  return { id, artifactId, size: size(memoryMib), createdAt: NOW - 60_000, graces: GRACES };
}

export const OLD = goal('dep_old', 1024);
export const NEW = goal('dep_new', 2048);

export function worker(id: string, of: Goal, more: Partial<LiveWorker> = {}): LiveWorker {
  const since = NOW - 20_000;
  return {
    id,
    deploymentId: of.id,
    artifactId: of.artifactId,
    size: of.size,
    placement: null,
    status: 'ready',
    createdAt: since,
    launchedAt: since,
    hasRegistered: more.status !== 'starting',
    readyAt: more.status === 'starting' ? null : since,
    crowdedSince: null,
    isPassingOver: false,
    stopAfter: null,
    killAfter: null,
    stopRequestedAt: null,
    runs: 0,
    unsafeCalls: 0,
    holdsEndedRunSince: null,
    lastBusyAt: null,
    ...more,
  };
}

export function backlog(queued: number, more: Partial<Backlog> = {}): Backlog {
  return { artifactId: null, size: null, maxSharing: null, queued, waitingSince: NOW, escalated: false, ...more };
}

export function exited(of: Goal, verdict: Verdict, more: Partial<RecentExit> = {}, evidence = 'it died'): RecentExit {
  const exit = { verdict, evidence, exitCode: 1, signal: null, lastLogLines: ['last words'] };
  return { deploymentId: of.id, placement: null, exitedAt: NOW, wasReady: false, runsAtExit: 0, exit, ...more };
}

export function fleet(minReplicas: number, maxReplicas: number, more: Partial<FleetState> = {}): FleetState {
  const plenty = { cpuMillis: 1_000_000, memoryMib: 1_000_000 };
  return {
    now: NOW,
    timing: {
      readyTimeoutMs: 60_000,
      placeWaitMs: 10_000,
      rolloutWaitMs: 3_600_000,
      scaleDownAfterMs: 60_000,
      cancelGraceMs: 5000,
    },
    settings: { minReplicas, maxReplicas, concurrency: 10, spareWorker: false, ...GRACES },
    rollingOut: null,
    active: OLD,
    workers: [],
    recentExits: [],
    backlog: [],
    roomToRun: plenty,
    roomToReserve: plenty,
    apiUpSince: 0,
    ...more,
  };
}
