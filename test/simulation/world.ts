import type { RecoveryPolicy, Verdict } from '@berthage/contracts';
import { environmentIn, type ProjectState } from '@berthage/deployments';
import type { Standing } from '@berthage/runs';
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
  name: string;
  policy: RecoveryPolicy | null;
  hasCheck: boolean;
  ticks: number;
  memoryMib: number;
  crashes: boolean;
  /** What the journal says. */
  status: 'unrecorded' | 'running' | 'interrupted' | 'awaiting_check' | 'held' | 'completed' | 'unknown_outcome';
  interruptions: number;
  /** How often the outside world has seen it. */
  calls: number;
}

/** A workflow whose steps follow one another. */
export interface Run extends Standing {
  id: string;
  status: 'queued' | 'running' | 'held' | 'completed' | 'failed' | 'cancelled';
  errorCode?: string;
  artifactId: string | null;
  isExperiment: boolean;
  incidentId: string | null;
  waitingSince: number;
  cancelledAt: number | null;
  catchesUnknown: boolean;
  steps: Step[];
  /** What its worker is doing with it. */
  open: { step: Step; ticksLeft: number } | null;
  isLeaving: boolean;
  begunOn?: string;
  /** The deaths in which it was alone and that it caused, or that struck from outside. */
  deathsAlone: number;
}

export interface Worker extends Omit<LiveWorker, 'runs' | 'unsafeCalls' | 'holdsEndedRunSince' | 'artifactId'> {
  artifactId: string;
  held: Run[];
  bootsAt: number;
  /** Once it is asked to stop, when it will be gone. */
  exitsAt: number | null;
  leaks: boolean;
}

export interface Exit extends RecentExit {
  worker: Worker;
}

export interface World {
  random: Random;
  now: number;
  project: ProjectState;
  workers: Worker[];
  /** Newest first. */
  exits: Exit[];
  runs: Run[];
  nextId: number;
  /** How often each kind of thing has happened, so that a test can see what the histories reached. */
  counts: Record<string, number>;
  trace?: string[];
}

export function environmentOf(world: World) {
  return environmentIn(world.project, ENVIRONMENT);
}

export function note(world: World, kind: string, detail = '') {
  world.counts[kind] = (world.counts[kind] ?? 0) + 1;
  world.trace?.push(`${world.now / TICK_MS} ${kind} ${detail}`);
}

export function isUnsafe({ policy }: Step) {
  return policy === 'unknown_outcome' || policy === 'hold';
}

export function isSettled({ status }: Step) {
  return status === 'completed' || status === 'unknown_outcome';
}

export function hasEnded({ status }: Run) {
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

export function newStep(fields: Partial<Step> = {}): Step {
  const work = { name: 'think', policy: null, hasCheck: false, ticks: 1, memoryMib: 0, crashes: false };
  return { ...work, status: 'unrecorded', interruptions: 0, calls: 0, ...fields };
}

export function submit(world: World, steps: Step[], fields: Partial<Run> = {}) {
  const run: Run = {
    id: `run_${world.nextId++}`,
    status: 'queued',
    artifactId: null,
    size: null,
    maxSharing: null,
    ownSharing: fields.maxSharing ?? null,
    suspect: false,
    escalated: false,
    soloTools: [],
    oomKills: 0,
    otherDeaths: 0,
    pressureKills: 0,
    isExperiment: false,
    incidentId: null,
    waitingSince: world.now,
    cancelledAt: null,
    catchesUnknown: true,
    steps,
    open: null,
    isLeaving: false,
    deathsAlone: 0,
    ...fields,
  };
  world.runs.push(run);
  return run;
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
