import assert from 'node:assert/strict';
import { ANYWHERE, laneOf } from '@berthage/workers';
import { environmentOf, exit, isSettled, isUnsafe, note } from './world';
import type { Run, Step, Worker, World } from './world';

const HEAVY_CODE_MIB = 300;

/** One tick in the life of a worker: the SDK, with the server's answers to its claims and writes. */
export function work(world: World, worker: Worker) {
  if (worker.exitsAt !== null) {
    if (world.now >= worker.exitsAt) exit(world, worker, 'planned', 'it was stopped');
    return;
  }
  if (worker.status === 'starting' && !boot(world, worker)) return;
  if (worker.status === 'ready') claim(world, worker);
  for (const run of worker.held) advance(world, worker, run);

  const open = worker.held.flatMap((run) => run.open?.step ?? []);
  const usedMib = open.reduce((total, { memoryMib }) => total + memoryMib, 0);
  if (usedMib > worker.size.memoryMib) return exit(world, worker, 'oom', 'it passed its ceiling');
  if (open.some(({ crashes }) => crashes)) return exit(world, worker, 'crashed', 'a step aborted it');
  // The start of a safe step is sent without waiting, so it is lost if the worker dies at once.
  for (const step of open) step.status = 'running';
  const isCrowded = worker.leaks || usedMib > 0.8 * worker.size.memoryMib;
  worker.crowdedSince = isCrowded ? (worker.crowdedSince ?? world.now) : null;
}

function boot(world: World, worker: Worker) {
  const { artifactId, size } = worker;
  if (world.now < worker.bootsAt || artifactId.startsWith('silent')) return false;
  if (artifactId.startsWith('crashing')) exit(world, worker, 'crashed', 'it threw while loading');
  else if (artifactId.startsWith('heavy') && size.memoryMib < HEAVY_CODE_MIB)
    exit(world, worker, 'oom', 'it could not load');
  else Object.assign(worker, { status: 'ready', readyAt: world.now });
  return worker.status === 'ready';
}

function claim(world: World, worker: Worker) {
  const placement = worker.placement ?? ANYWHERE;
  if (worker.lastBusyAt !== null && (worker.crowdedSince !== null || placement.maxSharing === 1)) return;
  const slots =
    Math.min(environmentOf(world).settings.concurrency, placement.maxSharing ?? Infinity) - worker.held.length;
  const queued = slots > 0 ? world.runs.filter(({ status }) => status === 'queued') : [];
  if (queued.length === 0) return;

  queued.sort((a, b) => a.waitingSince - b.waitingSince);
  const lanes = new Set([laneOf({ ...placement, artifactId: worker.artifactId }), laneOf(placement)]);
  for (const run of [...lanes].flatMap((lane) => queued.filter((one) => laneOf(one) === lane)).slice(0, slots)) {
    Object.assign(run, { status: 'running', artifactId: worker.artifactId });
    worker.held.push(run);
    worker.lastBusyAt = world.now;
  }
}

function advance(world: World, worker: Worker, run: Run) {
  if (run.open) {
    if (--run.open.ticksLeft > 0) return;
    const { step } = run.open;
    run.open = null;
    settle(worker, run, step, 'completed');
    assert.equal((run.begunOn ??= worker.artifactId), worker.artifactId, `${run.id} went on with other code`);
  }
  if (run.status === 'cancelled') return letGo(world, worker, run, 'cancelled');
  if (!run.catchesUnknown && run.steps.some(({ status }) => status === 'unknown_outcome'))
    return letGo(world, worker, run, 'failed');
  const step = run.steps.find((candidate) => !isSettled(candidate));
  if (step === undefined) return letGo(world, worker, run, 'completed');
  if (run.isLeaving || worker.status === 'draining') return letGo(world, worker, run, 'queued');

  if (step.status === 'awaiting_check') {
    if (world.random.chance(0.5)) return settle(worker, run, step, 'completed');
    if (step.policy === 'unknown_outcome') return settle(worker, run, step, 'unknown_outcome');
    if (step.policy === 'hold') {
      step.status = 'held';
      return letGo(world, worker, run, 'held');
    }
  }
  if (isUnsafe(step) && worker.placement?.maxSharing !== 1 && (run.suspect || run.soloTools.includes(step.name))) {
    note(world, 'isolate', run.id);
    Object.assign(run, { suspect: true, maxSharing: 1 });
    return letGo(world, worker, run, 'queued');
  }

  step.calls++;
  assert(!isUnsafe(step) || step.calls === 1, `${run.id} repeated an unsafe call to ${step.name}`);
  if (isUnsafe(step) || step.hasCheck || run.incidentId !== null) step.status = 'running';
  run.open = { step, ticksLeft: step.ticks };
}

function settle(worker: Worker, run: Run, step: Step, status: Step['status']) {
  step.status = status;
  run.pressureKills = 0;
  run.isLeaving ||= run.maxSharing !== (worker.placement?.maxSharing ?? null);
  if (run.status !== 'running' || !run.suspect || run.steps.some((one) => !isSettled(one) && one.interruptions > 0))
    return;
  run.isLeaving ||= run.maxSharing !== run.ownSharing;
  Object.assign(run, { suspect: false, maxSharing: run.ownSharing });
}

function letGo(world: World, worker: Worker, run: Run, status: Run['status']) {
  Object.assign(run, { status, isLeaving: false, waitingSince: world.now });
  const hasBegun = run.steps.some((step) => step.status !== 'unrecorded');
  if (status === 'queued' && !hasBegun && !run.isExperiment) run.artifactId = null;
  worker.held = worker.held.filter((other) => other !== run);
  worker.lastBusyAt = world.now;
}
