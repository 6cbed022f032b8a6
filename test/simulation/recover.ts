import assert from 'node:assert/strict';
import { findSize, nextSizeUp } from '@berthage/catalogue';
import { fitsWithin, reservationFor, roomToReserve } from '@berthage/deployments';
import type { InterruptedRun, Settlement } from '@berthage/runs';
import { settleRuns } from '../../libs/server/recovery/src/settle-runs';
import { projectOf } from './observe';
import { ENVIRONMENT, environmentOf, type Exit, hasEnded, note, type Run, type Step, type World } from './world';

/** The `RecoverWorker` job for one exit. */
export function recover(world: World, exited: Exit) {
  const { held, size } = exited.worker;
  exited.runsAtExit = held.length;
  if (held.length === 0) return;

  const project = projectOf(world);
  const environment = environmentOf(world);
  const largerSize = nextSizeUp(project.catalogue, size);
  const mayEscalate =
    largerSize !== undefined &&
    largerSize.memoryMib <= (findSize(project.catalogue, environment.escalationSize)?.memoryMib ?? 0) &&
    fitsWithin(reservationFor(environment, largerSize), roomToReserve(project));
  const death = { exit: exited.exit, environment: ENVIRONMENT, size, largerSize, mayEscalate, incidentId: 'inc_1' };

  for (const settlement of settleRuns(death, held.map(interrupted))) {
    const run = held.find(({ id }) => id === settlement.id) as Run;
    if (exited.exit.verdict !== 'planned') run.incidentId = death.incidentId;
    if (settlement.escalated && !run.escalated) note(world, 'escalate', run.id);
    if (settlement.status === 'failed') note(world, `run ${settlement.error?.code}`, run.id);
    applySettlement(world, run, settlement);
    assert(run.oomKills + run.otherDeaths <= run.deathsAlone, `${run.id} was charged for a death that was not its own`);
  }
}

function interrupted(run: Run): InterruptedRun {
  const { steps, open, status, ...standing } = run;
  return {
    ...standing,
    hasEnded: hasEnded(run),
    hasHeldCall: steps.some((step) => step.status === 'held'),
    openSteps: steps.flatMap(({ name, policy, hasCheck, status }, index) =>
      status === 'running' ? { index, name, policy, hasCheck } : [],
    ),
  };
}

function applySettlement(world: World, run: Run, { steps, status, error, charged, ...standing }: Settlement) {
  Object.assign(run, standing, { open: null, isLeaving: false, waitingSince: world.now });
  if (status !== 'unchanged') Object.assign(run, { status, errorCode: error?.code });
  for (const fate of steps) {
    const step = run.steps[fate.index] as Step;
    step.status = fate.status as Step['status'];
    step.interruptions++;
  }
}
