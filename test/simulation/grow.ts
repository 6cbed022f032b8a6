import assert from 'node:assert/strict';
import { findSize } from '@berthage/catalogue';
import { projectNeed } from '@berthage/deployments';
import { planGrowth } from '../../libs/server/fleet/src/growth/plan-growth';
import { occupiedBy, projectOf, roomToRun } from './observe';
import { environmentOf, note, type Worker, type World } from './world';

const SHRINK_AFTER_MS = 3000;
const CHANCE_OF_DYING = 0.15;
const MAX_STEPS_IN_A_TICK = 4;

export const RUNTIMES = [
  { growsAtShare: 0.88, canShrink: true },
  { growsAtShare: 0.75, canShrink: false },
];

/** The `ResizeWorker` job, as often as it gets to run in one tick. The controller may die after each thing that it does. */
export function resize(world: World, worker: Worker, usedMib: number) {
  worker.readings = [...worker.readings, { at: world.now, usedMib }].filter(
    ({ at }) => world.now - at <= SHRINK_AFTER_MS,
  );
  if (worker.size === occupiedBy(worker) && usedMib < 0.75 * worker.limitMib && !worker.leaks) return;
  for (let steps = 0; steps < MAX_STEPS_IN_A_TICK; steps++) {
    const step = planGrowth(observeGrowth(world, worker, usedMib));
    const goesOn = step !== undefined && take(world, worker, step);
    assert(worker.limitMib <= occupiedBy(worker).memoryMib, `${worker.id} has a limit that the quota does not cover`);
    if (!goesOn) return;
  }
}

function observeGrowth(world: World, worker: Worker, usedMib: number) {
  const { status, size, placement, grownSize, reservedSize, limitMib, held, crowdedSince, lastBusyAt } = worker;
  const project = projectOf(world);
  const since = world.now - SHRINK_AFTER_MS;
  const peakMib = Math.max(...worker.readings.map((reading) => reading.usedMib));
  return {
    project,
    environment: project.environments[0],
    roomToRunMib: roomToRun(world, project).memoryMib,
    roomOnHostMib: null,
    runtime: world.runtime,
    worker: {
      ...{ status, ownSize: size, grownSize, reservedSize, limitMib, usedMib, runs: held.length },
      canGrow: !held.some(({ isExperiment }) => isExperiment),
      hasReservation: Boolean(placement?.size),
      holdsUpQueue: crowdedSince !== null && world.runs.some((run) => run.status === 'queued'),
    },
    lately:
      worker.resizedAt > since
        ? null
        : { peakMib, neededMib: peakMib, wasIdle: held.length === 0 && lastBusyAt < since },
    followsReplacement: false,
  };
}

/** Says whether the controller goes on to plan again. */
function take(world: World, worker: Worker, { kind, size }) {
  note(world, `growth ${kind}`, `${worker.id} ${size?.name ?? ''}`);
  const dies = () => {
    if (!world.random.chance(CHANCE_OF_DYING)) return false;
    note(world, `controller dies after ${kind}`, worker.id);
    return true;
  };
  if (kind === 'replace') worker.status = 'draining';
  if (kind === 'replace' || kind === 'refuse') return false;
  if (kind === 'reserve') reserve(world, worker, size);
  if (kind === 'reserve' && dies()) return false;
  worker.limitMib = size.memoryMib;
  if (dies()) return false;
  const grownSize = size.memoryMib === worker.size.memoryMib ? null : size;
  Object.assign(worker, { grownSize, reservedSize: null, resizedAt: world.now });
  return true;
}

function reserve(world: World, worker: Worker, size) {
  const { quota, catalogue } = world.project;
  const { escalationSize, rollingOut } = environmentOf(world);
  const before = projectNeed(projectOf(world));
  Object.assign(worker, { reservedSize: size, resizedAt: world.now });
  const after = projectNeed(projectOf(world));

  assert(size.memoryMib <= findSize(catalogue, escalationSize)?.memoryMib, `${worker.id} grows past the ceiling`);
  assert(after.memoryMib <= Math.max(quota.memoryMib, before.memoryMib), `${worker.id} reserves past the quota`);
  assert.equal(after.cpuMillis, before.cpuMillis, `${worker.id} reserves CPU to grow`);
  const liveMib = world.workers.reduce((total, live) => total + occupiedBy(live).memoryMib, 0);
  assert(liveMib <= Math.max(quota.memoryMib, after.memoryMib), `${worker.id} takes the live workers past the quota`);
  if (rollingOut) note(world, 'growth in a rollout');
  if (world.workers.some((other) => other !== worker && other.reservedSize)) note(world, 'growths at once');
}
