import assert from 'node:assert/strict';
import { findSize, nextSizeUp } from '@berthage/catalogue';
import { fitsWithin, reservationFor, roomToReserve } from '@berthage/deployments';
import { settleRuns } from '../../libs/server/recovery/src/settle-runs';
import { projectOf } from './observe';
import { applySettlements, interruptedRuns } from './run-store';
import { ENVIRONMENT, environmentOf, type Exit, note, type Run, type World } from './world';

/** An estimate may be wrong in any way that `diagnose` allows, and nothing that must hold may depend on it. */
function estimate({ random }: World, held: Run[]) {
  const suspect = random.pick(held);
  const cause = random.pick([
    'unknown',
    'one_run',
    ...(held.length > 1 ? ['crowding'] : []),
    ...(suspect.maxOpenSteps === 1 ? [] : ['wide_run']),
    ...(suspect.maxSharing === 1 ? [] : ['leak']),
  ]);
  const hogs = cause === 'one_run' || cause === 'wide_run' ? [suspect.id] : [];
  return { cause, hogs, hadLeftovers: cause === 'leak', autopsy: null, ownMemoryMib: {} };
}

/** The `RecoverWorker` job for one exit. */
export function recover(world: World, exited: Exit) {
  const { held, limitMib, reservedSize, grownSize } = exited.worker;
  const size = reservedSize?.memoryMib === limitMib ? reservedSize : (grownSize ?? exited.worker.size);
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

  const { verdict } = exited.exit;
  const interrupted = interruptedRuns(exited.worker);
  const diagnosis = verdict === 'oom' ? estimate(world, held) : undefined;
  const settlements = settleRuns({ ...death, diagnosis }, interrupted);
  for (const [at, { id, escalated, error }] of settlements.entries()) {
    if (escalated && !interrupted[at].escalated) note(world, 'escalate', id);
    if (error) note(world, `run ${error.code}`, id);
  }
  const incidentId = verdict === 'planned' ? null : death.incidentId;
  applySettlements(world, exited.worker, { verdict, peakMemoryMib: null, incidentId }, settlements);
  for (const run of held) {
    Object.assign(run, { open: null, isLeaving: false });
    assert(run.oomKills + run.otherDeaths <= run.deathsAlone, `${run.id} was charged for a death that was not its own`);
  }
}
