import type { Advice, CatalogueSize, EnvironmentSettings, Resources } from '@berthage/contracts';
import type { Deployed, EnvironmentState } from '@berthage/deployments';
import type { ActivityTally, PeakTally, TimeTally } from '../usage/tallies.store';
import { HOUR_MS } from '../usage/window';
import { advise } from './advise';
import type { WorkerFacts } from './evidence';

const DAY_MS = 24 * HOUR_MS;

export function size(
  name: string,
  cpuMillis: number,
  memoryMib: number,
  more: Partial<CatalogueSize> = {},
): CatalogueSize {
  const usual = { label: name, memoryRequestMib: memoryMib, priceMicrosPerHour: null, offered: true, default: false };
  return { name, cpuMillis, memoryMib, ...usual, ...more };
}

export const SIZES = [
  size('micro', 250, 256),
  size('small-1x', 500, 512),
  size('small-2x', 1000, 1024, { default: true }),
  size('medium-1x', 1000, 2048),
  size('medium-2x', 2000, 4096),
];

export function peaks(runs: number, maxMib: number, more: Partial<PeakTally> = {}): PeakTally {
  const usual = { environmentId: 'env_a', workflow: 'w', runsOnWorker: 1, killed: false, baseMib: 20, isOwn: false };
  return { ...usual, runs, attempts: runs, maxMib, sumMib: runs * maxMib, ...more };
}

interface Story extends Partial<EnvironmentSettings> {
  on: string;
  peaks: PeakTally[];
  activity?: Partial<ActivityTally>;
  time?: Partial<TimeTally>;
  sizes?: CatalogueSize[];
  quota?: Resources;
  headroom?: string;
  ceiling?: string;
  facts?: WorkerFacts;
}

/** The advice for an environment whose one worker was busy for a day, on little CPU and with nothing queued. */
export function adviceOn({
  on,
  peaks,
  activity,
  time,
  sizes = SIZES,
  quota,
  headroom = '25',
  ceiling,
  facts = { features: [] },
  ...scale
}: Story): Advice {
  const running = sizes.find(({ name }) => name === on) as CatalogueSize;
  const settings = {
    minReplicas: 1,
    maxReplicas: 1,
    concurrency: 1,
    drainGraceMs: 0,
    unsafeDrainGraceMs: 0,
    spareWorker: false,
    ...scale,
  };
  const active = { id: 'dep_a', number: 1, size: running } as Partial<Deployed> as Deployed;
  const environment: EnvironmentState = {
    ...{
      id: 'env_a',
      name: 'production',
      hosting: 'managed',
      settings,
      legacyResources: null,
      escalationSize: ceiling ?? null,
    },
    ...{ ownSize: { name: on, pinned: false }, sideSizes: [], createdAtMs: 0 },
    ...{ rollingOut: null, active, lastActive: active, stopped: null, lastNumber: 1 },
  };
  const state = {
    id: 'prj_a',
    name: 'acme/agent',
    quota: quota ?? { cpuMillis: 16_000, memoryMib: 32_768 },
    catalogue: { sizes, maxWorkerMemoryMib: null },
    defaultSizeName: null,
    environments: [environment],
  };
  const runs = peaks.reduce((sum, row) => sum + row.runs, 0);
  const busyDay: ActivityTally = {
    ...{ environmentId: 'env_a', cpuMillis: running.cpuMillis, slots: settings.maxReplicas * settings.concurrency },
    ...{ workflow: 'w', hour: null },
    ...{ runs, attempts: runs, firstAttempts: runs, killedAttempts: 0, queueMs: 0, maxQueueMs: 0, backlogMs: 0 },
    savedWorkerMs: 0,
    ...{
      runMs: DAY_MS,
      toolMs: 0,
      stepMs: 0,
      cpuMeasuredMs: DAY_MS,
      cpuMs: DAY_MS / 10,
      throttledMs: 0,
      peakMemoryMib: 0,
    },
  };
  const names = {
    environmentId: 'env_a',
    projectId: 'prj_a',
    org: 'acme',
    project: 'agent',
    environment: 'production',
  };
  const kills = peaks.reduce((sum, row) => sum + (row.killed ? row.attempts / row.runsOnWorker : 0), 0);
  return advise(
    state,
    environment,
    {
      peaks,
      activity: [{ ...busyDay, ...activity }],
      time: [{ ...names, hour: null, size: running, workerMs: DAY_MS, kills, emptyKills: 0, ...time }],
    },
    facts,
    {
      span: { from: new Date(0), to: new Date(DAY_MS) },
      now: DAY_MS,
      headroom,
      limits: { maxReplicas: 100, maxConcurrency: 1000, scaleDownAfterMs: 60_000, shrinkAfterMs: 30_000 },
    },
  );
}
