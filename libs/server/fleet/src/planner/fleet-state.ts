import type {
  DeploymentError,
  DrainGraces,
  EnvironmentSettings,
  Resources,
  Size,
  WorkerExit,
} from '@berthage/contracts';
import type { Placement } from '@berthage/workers';

// Times are milliseconds since the epoch.

/** A deployment that the environment's workers are to run. */
export interface Goal {
  id: string;
  artifactId: string;
  size: Size;
  createdAt: number;
  /** The environment's graces, or this rollout's own. */
  graces: DrainGraces;
}

export interface LiveWorker {
  id: string;
  deploymentId: string | null;
  artifactId: string | null;
  /** The size that it started with. */
  size: Size;
  grownSize?: Size | null;
  /** Its SDK can grow, and the environment has a ceiling above its size. */
  mayGrow?: boolean;
  /** Its heap limit, which is fixed at its start, was not set from the ceiling that it has now. */
  hasStaleHeapLimit?: boolean;
  /** Null for a main worker. */
  placement: Placement | null;
  status: 'starting' | 'ready' | 'draining';
  createdAt: number;
  launchedAt: number | null;
  hasRegistered: boolean;
  readyAt: number | null;
  crowdedSince: number | null;
  /** It has a free slot, and leaves runs in the queue for lack of memory. */
  isPassingOver: boolean;
  stopAfter: number | null;
  killAfter: number | null;
  stopRequestedAt: number | null;
  runs: number;
  unsafeCalls: number;
  holdsEndedRunSince: number | null;
  lastBusyAt: number | null;
}

export interface RecentExit {
  deploymentId: string | null;
  placement: Placement | null;
  exitedAt: number;
  wasReady: boolean;
  /** Null until its runs have been recovered. */
  runsAtExit: number | null;
  exit: WorkerExit;
}

export interface Backlog extends Placement {
  queued: number;
  waitingSince: number;
  escalated: boolean;
}

export interface Timing {
  readyTimeoutMs: number;
  placeWaitMs: number;
  rolloutWaitMs: number;
  scaleDownAfterMs: number;
  cancelGraceMs: number;
}

/** All that the planner knows of one environment. */
export interface FleetState {
  now: number;
  timing: Timing;
  settings: EnvironmentSettings;
  /** `settings.spareWorker` is on only because another kill for memory is expected. */
  isSpareUnasked?: boolean;
  rollingOut: Goal | null;
  active: Goal | null;
  workers: readonly LiveWorker[];
  /** Newest first. */
  recentExits: readonly RecentExit[];
  backlog: readonly Backlog[];
  /** What more the project's live workers may take, and what more it may reserve for workers above their environment's size. */
  roomToRun: Resources;
  roomToReserve: Resources;
  /** Null while no api process is up, when no worker could report that it is ready. */
  apiUpSince: number | null;
}

export interface Start {
  kind: 'start';
  deploymentId: string;
  artifactId: string;
  size: Size;
  placement: Placement | null;
  reservation: Resources;
  /** An experiment is to show how a size behaves, so its worker does not grow. */
  isForExperiment?: boolean;
  reason: string;
}

/** Without graces the worker hands each run over at its next step boundary, and nothing is cut. */
export interface Drain {
  kind: 'drain';
  workerId: string;
  graces: DrainGraces | null;
  reason: string;
}

export interface Stop {
  kind: 'stop';
  workerId: string;
  isIdle: boolean;
  /** The worker still has time to exit by itself, so it is sent no signal yet. */
  isCleaningUp?: boolean;
  reason: string;
}

export type Action =
  | Start
  | Drain
  | Stop
  | { kind: 'give_up'; workerId: string; reason: string }
  | { kind: 'park' | 'unpark'; workerId: string; reason: string }
  /** The spare worker becomes a main worker, or a side worker with this placement. */
  | { kind: 'assign_spare'; workerId: string; placement: Placement | null; reason: string }
  | { kind: 'activate'; reason: string }
  | { kind: 'fail'; error: DeploymentError; reason: string }
  | { kind: 'skip_escalation'; placement: Placement; reason: string };

/**
 * A worker that the planner would start if there were a place for it. An `essential` one serves ordinary runs, a `waiting`
 * one may take over a side worker's place, and an `extra` one only adds speed.
 */
export interface StartRequest {
  start: Start;
  priority: 'essential' | 'waiting' | 'extra';
  since: number;
}

export function drain({ id }: Pick<LiveWorker, 'id'>, graces: DrainGraces | null, reason: string): Drain {
  return { kind: 'drain', workerId: id, graces, reason };
}

/** The workers that serve ordinary runs, or will once they are ready. */
export function mainWorkers({ workers }: FleetState): LiveWorker[] {
  return workers.filter(({ placement, status }) => placement === null && status !== 'draining');
}
