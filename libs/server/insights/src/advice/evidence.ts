import { ENOUGH_RUNS, maxOf, summarizePeaks, sumOf } from '@berthage/capacity';
import { cpuLimitOf, type Activity, type Peaks, type Setup } from '@berthage/contracts';
import { type Leak, needsMemory, type Shortage } from '@berthage/recovery';
import { toActivity } from '../usage/add-up';
import type { Tallies } from '../usage/tallies.store';
import { HOUR_MS } from '../usage/window';
import { MemoryModel } from './memory-model';

const THROTTLED_SHARE = 0.1;
const QUEUED_MS = 1000;
const QUEUED_SHARE = 0.25;
const WAITING_SHARE = 0.7;
const IDLE_SHARE = 0.05;

/** What is known of the environment's workers beside their usage. */
export interface WorkerFacts {
  /** The features of the latest worker's SDK. */
  features: readonly string[];
  /** The latest incident in which a worker of the present code and size was killed. */
  kill?: Pick<Shortage, 'cause' | 'autopsy'> | undefined;
  leak?: Pick<Leak, 'mibPerRun' | 'sites'> | undefined;
}

/** What the window shows about an environment as it is set up today. */
export interface Evidence {
  peaks: Peaks;
  activity: Activity;
  memory: MemoryModel;
  isEnough: boolean;
  mayShrink: boolean;
  /** The SDK measures each run, so workers take only as many as fit, and `concurrency` is only an upper bound. */
  takesByMemory: boolean;
  canGrow: boolean;
  failsToStart: boolean;
  kills: number;
  workerMs: number;
  /** An upper bound on the share of their life in which workers had a run. */
  busyShare: number;
  /** The CPU that a worker needs guaranteed. Undefined if none was reported. */
  cpuMillis: number | undefined;
  /** The highest CPU limit at which workers were throttled, or 0. */
  throttledAtMillis: number;
  /** Each of the following fields is set only if it is bad enough to be a finding. */
  killedAtMib?: number;
  throttledShare?: number;
  backlogMs?: number;
  waitingShare?: number;
  isIdle: boolean;
}

export function weighEvidence(
  tallies: Tallies,
  { size, concurrency, minReplicas, maxReplicas }: Setup,
  { features, kill, leak }: WorkerFacts,
  reachMib: number,
): Evidence {
  const canGrow = features.includes('grow');
  const [peaks, activity] = [summarizePeaks(tallies.peaks), toActivity(tallies.activity)];
  const { runMs, toolMs, stepMs, meanCpuMillis } = activity;
  const isEnough = peaks.count >= ENOUGH_RUNS;
  const workerMs = sumOf(tallies.time, (row) => row.workerMs);
  const busyShare = Math.min(1, runMs / (workerMs || 1));

  // Trouble that arose with less memory, CPU or room than the environment has today is left out, since it has been
  // dealt with.
  const emptyKillMib = maxOf(tallies.time, (row) => (row.emptyKills > 0 ? (row.size?.memoryMib ?? 0) : 0));
  const killedAtMib = Math.max(
    maxOf(tallies.peaks, (row) => (row.killed && row.runsOnWorker <= concurrency ? row.maxMib : 0)),
    // If no run died alone after a kill, no run's peak shows that kill, so it counts at the present size.
    kill && needsMemory(kill) ? size.memoryMib : 0,
  );
  const failsToStart = emptyKillMib >= size.memoryMib;
  const isStillShort = failsToStart || killedAtMib >= (canGrow ? reachMib : size.memoryMib);
  const throttledShareAt = (limit: number): number =>
    toActivity(tallies.activity.filter((row) => cpuLimitOf(row) === limit)).throttledShare ?? 0;
  const limits = [...new Set(tallies.activity.map(cpuLimitOf))];
  const throttledAtMillis = maxOf(limits, (limit) => (throttledShareAt(limit) >= THROTTLED_SHARE ? limit : 0));
  const roomy = tallies.activity.filter(({ slots }) => slots >= maxReplicas * concurrency);
  const backlogMs = sumOf(roomy, (row) => row.backlogMs);
  const meanBacklogMs = backlogMs / (sumOf(roomy, (row) => row.firstAttempts) || 1);
  const isQueued = meanBacklogMs >= QUEUED_MS && backlogMs >= QUEUED_SHARE * sumOf(roomy, (row) => row.runMs);

  const waitingShare = (toolMs + stepMs) / (runMs || 1);
  const isCpuLight = meanCpuMillis !== null && meanCpuMillis < Math.max(1000, size.cpuMillis) / 2;
  const isThrottled = throttledAtMillis >= cpuLimitOf(size);
  // The guarantee should cover a worker's average. Bursts are left to the limit, which is 2 vCPU on the smallest size too.
  const meanSharing = sumOf(tallies.peaks, (row) => row.attempts * row.runsOnWorker) / (activity.attempts || 1);
  const dutyCycle = Math.min(1, runMs / Math.max(1, meanSharing) / (workerMs || 1));
  const isPastBurst = (meanCpuMillis ?? 0) > cpuLimitOf({ cpuMillis: 0 });
  return {
    peaks,
    activity,
    memory: new MemoryModel(tallies.peaks, emptyKillMib, concurrency),
    isEnough,
    mayShrink: isEnough && kill === undefined && leak === undefined,
    takesByMemory: features.includes('memory'),
    canGrow,
    failsToStart,
    kills: sumOf(tallies.time, (row) => row.kills),
    workerMs,
    busyShare,
    cpuMillis: meanCpuMillis === null ? undefined : meanCpuMillis * (isPastBurst ? 1 : dutyCycle),
    killedAtMib: isStillShort ? Math.max(emptyKillMib, killedAtMib) : undefined,
    throttledAtMillis,
    throttledShare: isThrottled ? throttledShareAt(throttledAtMillis) : undefined,
    backlogMs: isEnough && isQueued ? meanBacklogMs : undefined,
    waitingShare: isEnough && isCpuLight && !isThrottled && waitingShare >= WAITING_SHARE ? waitingShare : undefined,
    isIdle: minReplicas > 0 && workerMs >= HOUR_MS && busyShare < IDLE_SHARE && !isQueued,
  };
}
