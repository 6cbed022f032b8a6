// Stands in for the statements of libs/server/runs/src/lifecycle, so that thousands of histories take seconds. The decisions are
// the server's own. test/lifecycle plays each history's transcript against the real statements, which must agree with these.
import type { AttemptWrite, RunError } from '@berthage/contracts';
import type { Death, InterruptedRun, Settlement } from '@berthage/runs';
import { ANYWHERE, laneOf, type Placement } from '@berthage/workers';
import { planWrite } from '../../libs/server/runs/src/lifecycle/plan-write';
import { admit, isPassingOver } from './admit';
import { environmentOf, hasEnded, newId, type Run, type Step, type Worker, type World } from './world';

/** What the database would hold of a run. */
export function storedState(run: Run) {
  const { steps, isExperiment, catchesUnknown, open, isLeaving, begunOn, deathsAlone, abortedAt, ...columns } = run;
  return {
    ...columns,
    waitingSince: run.status === 'queued' || run.status === 'held' ? run.waitingSince : null,
    steps: journalOf(run).map(({ index, status, position, attempt, interruptions, cutOffError }) => ({
      index,
      status,
      position,
      attempt,
      interruptions,
      cutOffError,
    })),
  };
}

function transcribe(world: World, runs: Run[], entry: object) {
  world.transcript?.push({ ...entry, now: world.now, runs: runs.map(storedState) });
}

const workerRow = ({ id, status, artifactId, placement, crowdedSince }: Worker) => ({
  id,
  status,
  artifactId,
  placement,
  isCrowded: crowdedSince !== null,
});

const journalOf = (run: Run) => run.steps.filter(({ status }) => status !== 'unrecorded');

export const nextPosition = (run: Run) => run.steps.filter(({ position }) => position !== null).length + 1;

export function submit(world: World, steps: Step[], fields: Partial<Run> = {}) {
  const run: Run = {
    id: newId(world, 'run'),
    status: 'queued',
    errorCode: null,
    attempt: 0,
    workerId: null,
    artifactId: null,
    size: null,
    maxSharing: null,
    ownSharing: fields.maxSharing ?? null,
    suspect: false,
    sentBack: false,
    maxOpenSteps: null,
    escalated: false,
    soloTools: [],
    oomKills: 0,
    otherDeaths: 0,
    deathsWithoutProgress: 0,
    memoryMib: null,
    isExperiment: false,
    incidentId: null,
    waitingSince: world.now,
    abortedAt: null,
    catchesUnknown: true,
    steps: steps.map((step, index) => Object.assign(step, { index })),
    open: null,
    isLeaving: false,
    deathsAlone: 0,
    ...fields,
  };
  world.runs.push(run);
  transcribe(world, [run], { kind: 'submit', isExperiment: run.isExperiment });
  return run;
}

export function claim(world: World, worker: Worker) {
  const queued = world.runs.filter(({ status }) => status === 'queued');
  if (queued.length === 0 && !isPassingOver(worker)) return;
  const { concurrency } = environmentOf(world).settings;
  const placement = worker.placement ?? ANYWHERE;
  const isSpent = worker.lastBusyAt !== null && (worker.crowdedSince !== null || placement.maxSharing === 1);
  const room = Math.min(concurrency, placement.maxSharing ?? Infinity) - worker.held.length;

  const claimed: Run[] = [];
  if (worker.status === 'ready' && !isSpent && room > 0) {
    queued.sort((a, b) => a.waitingSince - b.waitingSince);
    const lanes = new Set([laneOf({ ...placement, artifactId: worker.artifactId }), laneOf(placement)]);
    const due = [...lanes].flatMap((lane) => queued.filter((run) => laneOf(run) === lane));
    claimed.push(...(world.takesByMemory ? admit(world, worker, due, room) : due.slice(0, room)));
  }
  for (const run of claimed) {
    Object.assign(run, {
      status: 'running',
      attempt: run.attempt + 1,
      workerId: worker.id,
      artifactId: worker.artifactId,
    });
    worker.held.push(run);
    worker.lastBusyAt = world.now;
  }
  transcribe(world, claimed, {
    kind: 'claim',
    worker: workerRow(worker),
    concurrency,
    sizeMib: world.takesByMemory ? worker.size.memoryMib : null,
    passingOver: world.transcript && world.workers.filter(isPassingOver).map(({ id }) => id),
  });
}

export function record(world: World, worker: Worker, run: Run, write: Omit<AttemptWrite, 'token'>) {
  const { status, attempt, suspect, soloTools, maxSharing, ownSharing } = run;
  const steps = journalOf(run);
  const plan = planWrite(
    {
      status,
      attempt,
      suspect,
      soloTools,
      maxSharing,
      ownSharing,
      steps,
      mustKeepItsCode: steps.length > 0 || run.isExperiment,
      workerIsReady: worker.status === 'ready',
      workerSharing: worker.placement?.maxSharing ?? null,
    },
    { ...write, steps: write.steps.filter((step) => step.status !== 'waiting') },
  );

  for (const { index, status, position = null } of plan.steps) {
    Object.assign(run.steps[index], { status, position, attempt });
    if (position !== null) run.deathsWithoutProgress = 0;
  }
  for (const { index } of plan.status === 'waiting' ? write.steps : [])
    Object.assign(run.steps[index], { status: 'waiting', attempt });
  Object.assign(run, plan.suspicion);
  if (plan.status) Object.assign(run, { status: plan.status, errorCode: plan.error?.code ?? null });
  if (plan.mayTakeNewerCode) run.artifactId = null;
  if (plan.endReason) {
    Object.assign(run, { workerId: null, waitingSince: world.now });
    worker.held = worker.held.filter((other) => other !== run);
    worker.lastBusyAt = world.now;
  }
  transcribe(world, [run], { kind: 'record', worker: workerRow(worker), write, plan });
  return plan;
}

export function wakeDueRuns(world: World) {
  for (const run of world.runs) {
    const step = run.status === 'waiting' && run.steps.find(({ status }) => status === 'waiting');
    if (!step || world.now < run.waitingSince + (step.sleepMs ?? 0)) continue;
    Object.assign(step, { status: 'completed', position: nextPosition(run) });
    Object.assign(run, { status: 'queued', waitingSince: world.now });
    transcribe(world, [run], { kind: 'wake' });
  }
}

/** Fails the run with `error`, or else cancels it. */
export function abort(world: World, run: Run, error: RunError | null) {
  Object.assign(run, { status: error ? 'failed' : 'cancelled', errorCode: error?.code ?? null, abortedAt: world.now });
  transcribe(world, [run], { kind: 'abort', error });
}

export function resolve(world: World, run: Run, step: Step, outcome: 'succeeded' | 'not_applied') {
  if (outcome === 'succeeded') {
    Object.assign(step, { status: 'completed', position: nextPosition(run) });
    Object.assign(run, { suspect: false, maxSharing: run.ownSharing });
  } else {
    step.status = 'interrupted';
  }
  Object.assign(run, { status: 'queued', waitingSince: world.now });
  transcribe(world, [run], { kind: 'resolve', index: step.index, outcome });
}

export function skipEscalation(world: World, placement: Placement) {
  const queued = world.runs.filter(({ status }) => status === 'queued');
  for (const run of queued)
    if (run.escalated && laneOf(run) === laneOf(placement)) Object.assign(run, { size: null, escalated: false });
  transcribe(world, queued, { kind: 'skipEscalation', placement });
}

export function interruptedRuns({ held }: Worker): InterruptedRun[] {
  return held
    .toSorted((a, b) => (a.id < b.id ? -1 : 1))
    .map((run) => ({
      id: run.id,
      size: run.size,
      maxSharing: run.maxSharing,
      ownSharing: run.ownSharing,
      suspect: run.suspect,
      attempt: run.attempt,
      sentBack: run.sentBack,
      maxOpenSteps: run.maxOpenSteps,
      escalated: run.escalated,
      soloTools: run.soloTools,
      oomKills: run.oomKills,
      otherDeaths: run.otherDeaths,
      deathsWithoutProgress: run.deathsWithoutProgress,
      isExperiment: run.isExperiment,
      incidentId: run.incidentId,
      hasEnded: hasEnded(run),
      hasHeldCall: run.steps.some(({ status }) => status === 'held'),
      openSteps: run.steps
        .filter(({ status }) => status === 'running')
        .map(({ index, name, policy, hasCheck }) => ({ index, name, policy, hasCheck })),
    }));
}

export function applySettlements(world: World, worker: Worker, death: Death, settlements: Settlement[]) {
  const interrupted = world.transcript && interruptedRuns(worker);
  for (const { steps, status, error, charged, ownMemoryMib, ...state } of settlements) {
    const run = worker.held.find(({ id }) => id === state.id) as Run;
    Object.assign(run, state, { workerId: null, waitingSince: world.now });
    run.incidentId = death.incidentId ?? run.incidentId;
    if (status !== 'unchanged') Object.assign(run, { status, errorCode: error?.code ?? null });
    for (const { index, status, cutOffError } of steps) {
      const step = run.steps[index];
      Object.assign(step, {
        status,
        position: status === 'unknown_outcome' ? nextPosition(run) : null,
        interruptions: step.interruptions + 1,
        cutOffError: cutOffError && JSON.stringify(cutOffError),
      });
    }
  }
  transcribe(world, worker.held, { kind: 'recover', workerId: worker.id, interrupted, death, settlements });
}
