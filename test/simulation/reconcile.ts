import { laneOf } from '@berthage/workers';
import { activate, fail } from '../../libs/server/deployments/src/project.fixture';
import type { Action, Drain, Start } from '../../libs/server/fleet/src/planner/fleet-state';
import { planFleet } from '../../libs/server/fleet/src/planner/plan-fleet';
import { brokenBound } from '../../libs/server/fleet/src/planner/bounds.fixture';
import { heapCeilingFor, observe } from './observe';
import { skipEscalation } from './run-store';
import { ENVIRONMENT, exit, newId, note, TICK_MS, type Worker, type World } from './world';

const MAX_PASSES = 4;
const LEADS_ON = new Set(['drain', 'activate', 'fail', 'skip_escalation']);

/** One job of `ReconcileEnvironment`, with each plan checked before it is applied. Says whether it did anything. */
export function reconcile(world: World) {
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    const state = observe(world);
    if (pass === 0) world.transcript?.push({ kind: 'observe', now: world.now, runs: [], state });
    const actions = planFleet(state);
    if (actions.length === 0) return pass > 0;
    const broken = brokenBound(state, actions);
    // Processes are ended only after the whole plan is written.
    for (const action of actions.toSorted((a, b) => Number(a.kind === 'give_up') - Number(b.kind === 'give_up')))
      apply(world, action);
    if (broken) throw new Error(broken);
    if (!actions.some(({ kind }) => LEADS_ON.has(kind))) break;
  }
  return true;
}

function apply(world: World, action: Action) {
  if (action.kind === 'start') return start(world, action);
  const worker = world.workers.find(({ id }) => 'workerId' in action && id === action.workerId) as Worker;
  note(world, action.kind, `${'workerId' in action ? action.workerId : ''}: ${action.reason}`);
  switch (action.kind) {
    case 'drain':
      return drain(world, worker, action);
    case 'stop':
      worker.exitsAt ??= world.now + (action.isIdle ? world.random.between(0, 2) * TICK_MS : 0);
      return;
    case 'give_up':
      return exit(world, worker, 'lost', action.reason);
    case 'activate':
      world.project = activate(world.project, ENVIRONMENT);
      return;
    case 'fail':
      world.project = fail(world.project, ENVIRONMENT);
      return;
    case 'skip_escalation':
      return skipEscalation(world, action.placement);
  }
}

function start(world: World, { deploymentId, artifactId, size, placement, reason }: Start) {
  const id = newId(world, 'wrk');
  const lane = placement ? laneOf(placement) : '';
  note(
    world,
    placement ? 'start side' : 'start main',
    `${id} ${deploymentId} ${artifactId} ${size.label} ${lane}: ${reason}`,
  );
  world.workers.push({
    id,
    deploymentId,
    artifactId,
    size,
    placement,
    status: 'starting',
    createdAt: world.now,
    launchedAt: world.now,
    readyAt: null,
    crowdedSince: null,
    stopAfter: null,
    killAfter: null,
    lastBusyAt: null,
    held: [],
    bootsAt: world.now + world.random.between(1, 3) * TICK_MS,
    exitsAt: null,
    leaks: false,
    limitMib: size.memoryMib,
    grownSize: null,
    reservedSize: null,
    resizedAt: Infinity,
    readings: [],
    heapCeiling: heapCeilingFor(world, size),
  });
}

function drain({ now }: World, worker: Worker, { graces }: Drain) {
  worker.status = 'draining';
  if (graces === null) return;
  worker.stopAfter = Math.min(worker.stopAfter ?? Infinity, now + graces.drainGraceMs);
  worker.killAfter = Math.min(worker.killAfter ?? Infinity, now + graces.unsafeDrainGraceMs);
}
