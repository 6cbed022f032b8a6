import assert from 'node:assert/strict';
import type { EnvironmentSettings } from '@berthage/contracts';
import { beyond, fitsWithin, roomToReserve, targetOf } from '@berthage/deployments';
import { after, deploy, environment, project, setSize, SIZES } from '../../libs/server/deployments/src/project.fixture';
import { disturb, request, resolveHeldCalls, setEscalation, someScale, submitRuns, TIMED_OUT } from './events';
import { RUNTIMES } from './grow';
import { Random } from '../support/random';
import { reconcile } from './reconcile';
import { recover } from './recover';
import { abort, submit, wakeDueRuns } from './run-store';
import { work } from './work';
import { ENVIRONMENT, environmentOf, hasEnded, isSettled, newStep, note, type Run, TICK_MS, type World } from './world';

const MAX_TICKS_TO_ROLL_OUT = 300;
const MAX_TICKS_TO_CONVERGE = 3000;
/** Longer than every wait in the planner but the back-off, which holds back only a worker that is missing. */
const QUIET_TICKS = 8;

export function newWorld(random: Random, size: string, settings: Partial<EnvironmentSettings>): World {
  const empty = project(environment(ENVIRONMENT, settings));
  const deployed = after(empty, setSize(ENVIRONMENT, size), deploy(ENVIRONMENT, 'good_1'));
  return { random, now: 0, project: deployed, workers: [], exits: [], runs: [], nextId: 1, counts: {} };
}

/** Jobs are late with the chance `lateness`, so the planner also meets states that it would have prevented. */
function tick(world: World, lateness: number) {
  world.now += TICK_MS;
  wakeDueRuns(world);
  for (const worker of [...world.workers]) work(world, worker);
  for (const exited of world.exits)
    if (exited.runsAtExit === null && !world.random.chance(lateness)) recover(world, exited);
  return !world.random.chance(lateness) && reconcile(world);
}

/** Lets the world run undisturbed until every run has ended and the planner has nothing more to do. */
export function converge(world: World) {
  for (let ticks = 0, quiet = 0; quiet < QUIET_TICKS; ticks++) {
    assert(ticks < MAX_TICKS_TO_CONVERGE, `It never settled: ${unrestOf(world)}`);
    resolveHeldCalls(world);
    timeOutHopelessRuns(world);
    quiet = tick(world, 0) || unrestOf(world) ? 0 : quiet + 1;
  }
}

function unrestOf(world: World) {
  const { rollingOut, active, settings } = environmentOf(world);
  if (rollingOut) return `${rollingOut.id} is still rolling out`;
  const unfinished = world.runs.find((run) => !hasEnded(run));
  if (unfinished) return `${unfinished.id} is ${unfinished.status}`;
  const stray = world.workers.find(
    ({ status, placement, deploymentId, leaks, grownSize, reservedSize }) =>
      status !== 'ready' || placement || deploymentId !== active?.id || leaks || grownSize || reservedSize,
  );
  if (stray) return `${stray.id} is still there`;
  const wanted = active ? settings.minReplicas : 0;
  return world.workers.length === wanted ? undefined : `${world.workers.length} workers live, and ${wanted} are wanted`;
}

/** Only a timeout ends a run whose code cannot load at its size, or an experiment for which the quota has no room. */
function timeOutHopelessRuns(world: World) {
  const { rollingOut, active } = environmentOf(world);
  if (rollingOut || !active) return;
  const room = roomToReserve({ ...world.project, environments: [{ ...environmentOf(world), sideSizes: [] }] });
  const isHopeless = ({ artifactId, size, isExperiment }: Run) =>
    (artifactId?.startsWith('heavy') && (size ?? active.size).name === 'micro') ||
    (isExperiment && size && !fitsWithin(beyond(size, active.size), room));
  for (const run of world.runs) {
    if (run.status !== 'queued' || !isHopeless(run)) continue;
    note(world, 'time out', run.id);
    abort(world, run, TIMED_OUT);
  }
}

/** Ends on good code. The quota is raised only if that deploy needs it, so that a tight one is tested too. */
function heal(world: World) {
  note(world, 'heal');
  const deployment = targetOf(environmentOf(world));
  const finalCode = deploy(ENVIRONMENT, `good_${world.random.between(1, 3)}`);
  const isSound = deployment?.artifactId.startsWith('good') && environmentOf(world).rollingOut === null;
  if ((isSound && world.random.chance(0.5)) || request(world, finalCode)) return;
  world.project = { ...world.project, quota: project().quota };
  assert(request(world, finalCode));
}

/** Runs of every kind keep coming, and must not hold a rollout up for ever. */
function rollOutUnderLoad(world: World) {
  for (let ticks = 0; environmentOf(world).rollingOut; ticks++) {
    assert(ticks < MAX_TICKS_TO_ROLL_OUT, 'The rollout was starved');
    const queued = world.runs.filter(({ status }) => status === 'queued');
    if (queued.length < 3) submitRuns(world);
    // A side worker that never runs dry leaves only when it is made to.
    if (queued.filter(({ maxSharing }) => maxSharing === 2).length < 3)
      submit(world, [newStep({ ticks: 3 })], { maxSharing: 2 });
    tick(world, 0);
  }
}

/** Plays one history, and throws at the first thing that is wrong in it. */
export function playHistory(seed: number, records: Pick<World, 'trace' | 'transcript'> = {}) {
  const random = new Random(seed);
  const graces = { drainGraceMs: random.pick([0, 2000, 5000]), unsafeDrainGraceMs: random.pick([5000, 20_000]) };
  const world = {
    ...newWorld(random, random.pick(SIZES).name, { ...someScale(random), ...graces }),
    takesByMemory: seed % 2 === 1,
    runtime: RUNTIMES[seed % 3],
    ...records,
  };

  if (world.runtime) setEscalation(world);
  const lateness = random.pick([0, 0.2, 0.5]);
  for (let ticks = random.between(10, 50); ticks > 0; ticks--) {
    disturb(world);
    tick(world, lateness);
  }
  heal(world);
  const final = targetOf(environmentOf(world));
  if (random.chance(0.3)) rollOutUnderLoad(world);
  converge(world);

  assert.equal(environmentOf(world).active?.id, final?.id, 'The last deployment did not become active');
  for (const { id, status, steps, oomKills } of world.runs) {
    assert(status !== 'completed' || steps.every(isSettled), `${id} completed with a step undone`);
    assert(
      oomKills === 0 || steps.some(({ memoryMib }) => memoryMib > 256),
      `${id} fits every size, and was charged for memory`,
    );
  }
  return world;
}
