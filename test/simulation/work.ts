import assert from 'node:assert/strict';
import type { AttemptEnd } from '@berthage/contracts';
import { isUnsafe } from '@berthage/runs';
import { resize } from './grow';
import { claim, nextPosition, record } from './run-store';
import { exit, hasEnded, isSettled, note } from './world';
import type { Run, Step, Worker, World } from './world';

const HEAVY_CODE_MIB = 300;
/** A worker hears of a drain or a cancel with its next heartbeat, which may come after its next write. */
const CHANCE_OF_HEARING_IN_TIME = 0.7;

/** One tick in the life of a worker, doing what an SDK does. */
export function work(world: World, worker: Worker) {
  if (worker.exitsAt !== null) {
    if (world.now >= worker.exitsAt) exit(world, worker, 'planned', 'it was stopped');
    return;
  }
  if (worker.status === 'starting' && !boot(world, worker)) return;
  claim(world, worker);
  for (const run of worker.held) advance(world, worker, run);

  const open = worker.held.flatMap((run) => run.open?.step ?? []);
  const usedMib = open.reduce((total, { memoryMib }) => total + memoryMib, 0);
  if (world.runtime) resize(world, worker, usedMib);
  if (usedMib > worker.limitMib) return exit(world, worker, 'oom', 'it passed its ceiling');
  if (open.some(({ crashes }) => crashes)) return exit(world, worker, 'crashed', 'a step aborted it');
  // The start of a safe step is sent without waiting, so it is lost if the worker dies at once.
  for (const run of worker.held)
    if (run.open && run.open.step.status !== 'running') report(world, worker, run, run.open.step, 'running');
  const isCrowded = worker.leaks || usedMib > 0.8 * worker.limitMib;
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

function advance(world: World, worker: Worker, run: Run) {
  if (run.open) {
    if (--run.open.ticksLeft > 0) return;
    const { step } = run.open;
    run.open = null;
    report(world, worker, run, step, 'completed');
    assert.equal((run.begunOn ??= worker.artifactId), worker.artifactId, `${run.id} went on with other code`);
  }
  const unknown = run.steps.find(({ status }) => status === 'unknown_outcome');
  if (unknown && !run.catchesUnknown) {
    const failure = { code: 'WORKFLOW_ERROR', message: 'UnknownOutcomeError', stepIndex: unknown.index } as const;
    return endAttempt(world, worker, run, { outcome: 'failed', ...failure });
  }
  const step = run.steps.find((candidate) => !isSettled(candidate));
  if (step === undefined) return endAttempt(world, worker, run, { outcome: 'completed' });
  const mustLeave = hasEnded(run) || worker.status === 'draining';
  if (run.isLeaving || (mustLeave && world.random.chance(CHANCE_OF_HEARING_IN_TIME)))
    return endAttempt(world, worker, run, { outcome: 'released' });
  // The workflow's own code can take a while before it calls a step.
  if (world.random.chance(0.8)) call(world, worker, run, step);
}

function call(world: World, worker: Worker, run: Run, step: Step) {
  if (step.sleepMs !== undefined) return sleep(world, worker, run, step);
  if (step.status === 'awaiting_check') {
    if (world.random.chance(0.5)) return report(world, worker, run, step, 'completed');
    if (step.policy === 'unknown_outcome') return report(world, worker, run, step, 'unknown_outcome');
    if (step.policy === 'hold') {
      report(world, worker, run, step, 'held');
      return endAttempt(world, worker, run, { outcome: 'released' });
    }
  }
  if (isUnsafe(step) || step.hasCheck || run.incidentId !== null) {
    const { declined, suspicion } = report(world, worker, run, step, 'running');
    if (declined.length > 0) {
      note(world, suspicion ? 'isolate' : 'decline', run.id);
      return endAttempt(world, worker, run, { outcome: 'released' });
    }
  }

  step.calls++;
  if (isUnsafe(step)) {
    assert(step.calls === 1, `${run.id} repeated an unsafe call to ${step.name}`);
    assert(!hasEnded(run) && worker.status === 'ready', `${run.id} began an unsafe call that was about to be cut off`);
    const mayHaveKilled = run.suspect || run.soloTools.includes(step.name);
    assert(!mayHaveKilled || worker.held.length === 1, `${run.id} called ${step.name} beside other runs`);
  }
  run.open = { step, ticksLeft: step.ticks };
}

function sleep(world: World, worker: Worker, run: Run, { index, name, sleepMs: waitMs }: Step) {
  const header = {
    index,
    kind: 'sleep',
    name,
    inputHash: null,
    key: `${run.id}:${index}`,
    policy: null,
    hasCheck: false,
  };
  const steps = [{ ...header, calledAfter: index, status: 'waiting', waitMs }];
  if (record(world, worker, run, { steps, end: { outcome: 'waiting' } }).status === 'waiting')
    assert.equal((run.begunOn ??= worker.artifactId), worker.artifactId, `${run.id} went on with other code`);
}

function report(world: World, worker: Worker, run: Run, step: Step, status: Step['status']) {
  const { index, name, policy, hasCheck } = step;
  const position = status === 'running' || status === 'held' ? undefined : nextPosition(run);
  const key = `${run.id}:${index}`;
  const steps = [
    { index, kind: 'tool', name, inputHash: null, key, policy, hasCheck, calledAfter: index, status, position },
  ];
  const plan = record(world, worker, run, { steps });
  run.isLeaving ||= plan.notice !== undefined;
  return plan;
}

function endAttempt(world: World, worker: Worker, run: Run, end: AttemptEnd) {
  run.isLeaving = false;
  record(world, worker, run, { steps: [], end });
}
