import type { RecoveryPolicy, RunStatus, Size, Verdict } from '@berthage/contracts';
import { environmentIn, type ProjectState } from '@berthage/deployments';
import type { RecoveryState } from '@berthage/runs';
import type { LiveWorker, RecentExit } from '../../libs/server/fleet/src/planner/fleet-state';
import type { Random } from '../support/random';

export const ENVIRONMENT = 'production';
export const TICK_MS = 1000;
export const TIMING = {
  readyTimeoutMs: 6000,
  placeWaitMs: 3000,
  rolloutWaitMs: 3_600_000,
  scaleDownAfterMs: 5000,
  cancelGraceMs: 2000,
};

/** An artifact's id begins with how its workers start: `heavy` code needs more than Micro to load. */
export type Code = 'good' | 'heavy' | 'crashing' | 'silent';

export interface Step {
  index: number;
  name: string;
  policy: RecoveryPolicy | null;
  hasCheck: boolean;
  ticks: number;
  memoryMib: number;
  crashes: boolean;
  /** Set for a sleep, for which the run leaves its worker. */
  sleepMs?: number;
  /** What the journal says. */
  status:
    'unrecorded' | 'running' | 'waiting' | 'interrupted' | 'awaiting_check' | 'held' | 'completed' | 'unknown_outcome';
  position: number | null;
  attempt: number;
  interruptions: number;
  cutOffError: string | null;
  /** How often the outside world has seen it. */
  calls: number;
}

/** A workflow whose steps follow one another. */
export interface Run extends RecoveryState {
  id: string;
  status: RunStatus;
  errorCode: string | null;
  attempt: number;
  workerId: string | null;
  artifactId: string | null;
  /** What it states. */
  memoryMib: number | null;
  isExperiment: boolean;
  incidentId: string | null;
  waitingSince: number;
  abortedAt: number | null;
  catchesUnknown: boolean;
  steps: Step[];
  /** What its worker is doing with it. */
  open: { step: Step; ticksLeft: number } | null;
  isLeaving: boolean;
  begunOn?: string;
  /** The deaths in which it was alone and that it caused, or that struck from outside. */
  deathsAlone: number;
}

export interface Worker extends Omit<
  LiveWorker,
  'runs' | 'unsafeCalls' | 'holdsEndedRunSince' | 'artifactId' | 'isPassingOver'
> {
  artifactId: string;
  held: Run[];
  passingOverSince?: number | null;
  bootsAt: number;
  /** Once it is asked to stop, when it will be gone. */
  exitsAt: number | null;
  leaks: boolean;
  /** The limit that the runtime enforces, and a size that is reserved for it and not yet confirmed. */
  limitMib: number;
  reservedSize: Size | null;
  resizedAt: number;
  readings: { at: number; usedMib: number }[];
  heapCeiling: string | null;
}

export interface Exit extends RecentExit {
  worker: Worker;
}

export interface World {
  random: Random;
  now: number;
  project: ProjectState;
  /** Set if the workers' SDK can grow. */
  runtime?: { growsAtShare: number; canShrink: boolean };
  /** Its workers take runs by memory, as those on the 0.1.0 SDK do not. */
  takesByMemory?: boolean;
  workers: Worker[];
  /** Newest first. */
  exits: Exit[];
  runs: Run[];
  nextId: number;
  /** How often each kind of thing has happened, so that a test can see what the histories reached. */
  counts: Record<string, number>;
  trace?: string[];
  /** Each call on the store of runs, with its answer and the state that it left. */
  transcript?: object[];
}

export function environmentOf(world: World) {
  return environmentIn(world.project, ENVIRONMENT);
}

export function note(world: World, kind: string, detail = '') {
  world.counts[kind] = (world.counts[kind] ?? 0) + 1;
  world.trace?.push(`${world.now / TICK_MS} ${kind} ${detail}`);
}

/** Padded, so that ids sort in the order in which they were made, as real ones do. */
export function newId(world: World, prefix: string) {
  return `${prefix}_${String(world.nextId++).padStart(4, '0')}`;
}

export function isSettled({ status }: Step) {
  return status === 'completed' || status === 'unknown_outcome';
}

export function hasEnded({ status }: Run) {
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

export function newStep(fields: Partial<Step> = {}): Step {
  const work = { name: 'think', policy: null, hasCheck: false, ticks: 1, memoryMib: 0, crashes: false };
  const journal = { index: 0, position: null, attempt: 0, interruptions: 0, cutOffError: null };
  return { ...work, ...journal, status: 'unrecorded', calls: 0, ...fields };
}

/** The runtime's report of an exit. The worker's runs stay on it until they are recovered. */
export function exit(world: World, worker: Worker, verdict: Verdict, evidence: string) {
  note(world, `exit ${verdict}`, `${worker.id}: ${evidence}`);
  world.workers = world.workers.filter((other) => other !== worker);
  world.exits.unshift({
    worker,
    deploymentId: worker.deploymentId,
    placement: worker.placement,
    exitedAt: world.now,
    wasReady: worker.readyAt !== null,
    runsAtExit: null,
    exit: { verdict, evidence, exitCode: null, signal: null, lastLogLines: [] },
  });
  const [only, ...others] = worker.held;
  if (only && others.length === 0 && verdict !== 'planned' && verdict !== 'host_pressure') only.deathsAlone++;
}
