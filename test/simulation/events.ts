import type { RecoveryPolicy } from '@berthage/contracts';
import { fitsWithin, projectNeed, reservationFor, roomToReserve, withEnvironment } from '@berthage/deployments';
import { Problem } from '@berthage/platform';
import { runError } from '@berthage/runs';
import type { Change } from '../../libs/server/deployments/src/planning/transition';
import { begin, deploy, orRefusal, scale, setSize, SIZES } from '../../libs/server/deployments/src/project.fixture';
import { placeRun } from '../../libs/server/runs/src/submission/place-run';
import { projectOf } from './observe';
import { abort, resolve, submit } from './run-store';
import type { Random } from '../support/random';
import { type Code, ENVIRONMENT, environmentOf, exit, hasEnded, newStep, note, TICK_MS, type World } from './world';

const POLICIES: (RecoveryPolicy | null)[] = [null, null, 'idempotent_retry', 'unknown_outcome', 'hold'];
const CODE: Code[] = ['good', 'good', 'good', 'heavy', 'crashing', 'silent'];

/** Says whether the change was accepted. */
export function request(world: World, change: Change) {
  const next = orRefusal(() => begin(projectOf(world), change, world.now));
  note(world, next instanceof Problem ? 'refuse' : change.kind, world.trace && JSON.stringify(change));
  if (next instanceof Problem) return false;
  world.project = next;
  return true;
}

export function someScale(random: Random) {
  const maxReplicas = random.between(1, 4);
  return { maxReplicas, minReplicas: random.between(0, maxReplicas), concurrency: random.pick([1, 2, 3, 8]) };
}

function someSteps(random: Random) {
  const steps = Array.from({ length: random.between(1, 3) }, () => {
    const policy = random.pick(POLICIES);
    const ticks = random.pick([1, 1, 2, 4, 12]);
    return newStep({ name: policy ?? 'think', policy, hasCheck: policy !== null && random.chance(0.2), ticks });
  });
  if (random.chance(0.2)) random.pick(steps).memoryMib = random.pick([200, 450, 900, 1500, 5000]);
  if (random.chance(0.03)) random.pick(steps).crashes = true;
  if (random.chance(0.15))
    steps.splice(
      random.between(0, steps.length),
      0,
      newStep({ name: 'nap', sleepMs: random.pick([1, 4, 20]) * TICK_MS }),
    );
  return steps;
}

export function submitRuns(world: World) {
  const { random } = world;
  for (let left = random.pick([1, 1, 2, 8]); left > 0; left--) {
    const memoryMib = random.chance(0.1) ? random.pick([200, 700, 1500]) : null;
    const workflow = { memoryMib: null, isMeasured: world.takesByMemory === true };
    const placement = orRefusal(() => placeRun(world.project, environmentOf(world), memoryMib, workflow));
    if (placement instanceof Problem) continue;
    const { size, maxSharing, escalated } = placement;
    submit(world, someSteps(random), { memoryMib, size, maxSharing, escalated, catchesUnknown: random.chance(0.7) });
  }
}

function experiment(world: World) {
  const environment = environmentOf(world);
  const { active } = environment;
  if (!active || !fitsWithin(reservationFor(environment, active.size), roomToReserve(projectOf(world)))) return;
  note(world, 'experiment');
  submit(world, someSteps(world.random), { artifactId: active.artifactId, size: active.size, isExperiment: true });
}

function kill(world: World) {
  const verdict = world.random.pick(['crashed', 'lost', 'host_pressure'] as const);
  if (world.workers.length > 0) exit(world, world.random.pick(world.workers), verdict, 'it was struck from outside');
}

function leak(world: World) {
  const used = world.workers.filter(({ lastBusyAt }) => lastBusyAt !== null);
  if (used.length > 0) world.random.pick(used).leaks = true;
}

export const TIMED_OUT = runError('TIMED_OUT', 'The run did not end within its timeout.');

/** A cancel or a timeout, in any of the statuses that can meet one. */
function abortARun(world: World) {
  const unfinished = world.runs.filter((run) => !hasEnded(run));
  if (unfinished.length === 0) return;
  const status = world.random.pick([...new Set(unfinished.map((run) => run.status))]);
  const run = world.random.pick(unfinished.filter((one) => one.status === status));
  note(world, 'abort', run.id);
  abort(world, run, world.random.pick([null, TIMED_OUT]));
  // Some code never yields.
  if (run.open) run.open.ticksLeft = world.random.pick([1, Infinity]);
}

function setQuota(world: World) {
  const need = projectNeed(projectOf(world));
  const factor = world.random.pick([0.5, 1, 1.25, 2, 10]);
  const quota = {
    cpuMillis: Math.max(500, need.cpuMillis * factor),
    memoryMib: Math.max(512, need.memoryMib * factor),
  };
  note(world, 'quota', `${quota.cpuMillis}m ${quota.memoryMib} MiB`);
  world.project = { ...world.project, quota };
}

export function setEscalation(world: World) {
  const escalationSize = world.random.pick([null, 'medium-1x', 'medium-2x']);
  world.project = withEnvironment(world.project, { ...environmentOf(world), escalationSize });
}

/** A person answers for each held call. One that did not take effect may be made again. */
export function resolveHeldCalls(world: World) {
  for (const run of world.runs) {
    const step = run.status === 'held' && run.steps.find(({ status }) => status === 'held');
    if (!step) continue;
    note(world, 'resolve', run.id);
    const outcome = world.random.pick(['succeeded', 'not_applied'] as const);
    if (outcome === 'not_applied') step.calls = 0;
    resolve(world, run, step, outcome);
  }
}

/** Each event with its chance in one tick. */
const EVENTS: [number, (world: World) => unknown][] = [
  [0.2, submitRuns],
  [0.02, experiment],
  [0.05, kill],
  [0.02, leak],
  [0.05, abortARun],
  [0.04, setQuota],
  [0.03, setEscalation],
  [0.1, resolveHeldCalls],
  [0.07, (world) => request(world, setSize(ENVIRONMENT, world.random.pick(SIZES).name))],
  [0.05, (world) => request(world, deploy(ENVIRONMENT, `${world.random.pick(CODE)}_${world.random.between(1, 2)}`))],
  [0.04, (world) => request(world, scale(ENVIRONMENT, someScale(world.random)))],
  [0.01, (world) => request(world, { kind: 'stop', environment: ENVIRONMENT })],
  [0.05, (world) => environmentOf(world).stopped && request(world, { kind: 'start', environment: ENVIRONMENT })],
];

export function disturb(world: World) {
  for (const [chance, event] of EVENTS) if (world.random.chance(chance)) event(world);
}
