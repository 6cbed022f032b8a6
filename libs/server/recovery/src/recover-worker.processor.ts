import { findSize, nextSizeUp } from '@berthage/catalogue';
import type { WorkerExit } from '@berthage/contracts';
import {
  fitsWithin,
  loadProjectState,
  type ProjectState,
  reservationFor,
  roomToReserve,
  targetOf,
} from '@berthage/deployments';
import { afterCommit, Database, Jobs, Log, newId, type Queries, Wakeups } from '@berthage/platform';
import { lockProject, type ProjectRecord } from '@berthage/projects';
import {
  applySettlements,
  Endings,
  failRunsQueuedFor,
  type InterruptedRun,
  isUnsafe,
  lockInterruptedRuns,
} from '@berthage/runs';
import { findLatestWorkers, findWorker, laneOf, lockWorker, markRecovered, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { blame } from './blame';
import { cannotStartError, type Circumstances, fixesFor } from './death-errors';
import { recordDeath } from './incidents.store';
import { settleRuns } from './settle-runs';

const STARTS_TO_TRY = 3;

type DeadWorker = WorkerRecord & { exit: WorkerExit };

/** Settles the runs of a worker that has exited, in one transaction. Run twice, the second finds it done. */
@Injectable()
export class RecoverWorker {
  constructor(
    private readonly database: Database,
    private readonly endings: Endings,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly log: Log,
  ) {}

  async run(workerId: string): Promise<void> {
    const found = await findWorker(this.database.queries, { id: workerId });
    if (!found?.exit || found.runsAtExit !== null) return;

    await this.database.transaction(async (tx) => {
      const project = await lockProject(tx, found.projectId);
      const worker = (await lockWorker(tx, workerId)) as DeadWorker | undefined;
      if (project === undefined || worker?.runsAtExit !== null) return;
      const runs = await lockInterruptedRuns(tx, workerId);
      if (runs.length > 0) await this.settle(tx, project, worker, runs);
      else await this.failRunsIfCodeCannotStart(tx, project, worker);
      await markRecovered(tx, workerId, runs.length);
      this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', worker.environmentId);
    });
  }

  /** Old code and an experiment have no rollout to fail in their place, so their runs would wait for their timeout with nothing to say why. */
  private async failRunsIfCodeCannotStart(tx: Queries, project: ProjectRecord, worker: DeadWorker): Promise<void> {
    const { placement, environmentId, deploymentId, artifactId } = worker;
    if (!placement || !(placement.artifactId ?? placement.size) || worker.readyAt !== null) return;
    const recent = await findLatestWorkers(tx, { environmentId, deploymentId, artifactId }, 50);
    const failures = recent
      .filter((other) => other.placement && laneOf(other.placement) === laneOf(placement))
      .slice(0, STARTS_TO_TRY);
    const neverStarted = ({ readyAt, exit }: WorkerRecord): boolean =>
      readyAt === null && exit !== null && exit.verdict !== 'planned' && exit.verdict !== 'host_pressure';
    if (failures.length < STARTS_TO_TRY || !failures.every(neverStarted)) return;

    const error = cannotStartError(circumstancesOf(await loadProjectState(tx, project), worker, ''), STARTS_TO_TRY);
    const queue = { environmentId, placement: { ...placement, artifactId }, onlyExperiments: !placement.artifactId };
    this.endings.announce(tx, await failRunsQueuedFor(tx, queue, worker.createdAt, error));
  }

  private async settle(tx: Queries, project: ProjectRecord, worker: DeadWorker, runs: InterruptedRun[]): Promise<void> {
    const { verdict } = worker.exit;
    // The deaths that it takes to find a culprit, or to wait out a shortage, all belong to the incident that began them.
    const isCounted = verdict === 'host_pressure' || worker.size === null;
    const ongoing = runs.find((run) => (isCounted ? run.deathsWithoutProgress > 0 : run.suspect))?.incidentId;
    const death = circumstancesOf(await loadProjectState(tx, project), worker, ongoing ?? newId('inc'));
    const settlements = settleRuns(death, runs);

    const leavesDoubt = runs.some(({ openSteps }) => openSteps.some(isUnsafe));
    const incidentId = verdict !== 'planned' || leavesDoubt ? death.incidentId : null;
    await applySettlements(tx, { verdict, peakMemoryMib: worker.peakMemoryMib, incidentId }, settlements);
    if (incidentId !== null) {
      const culpritRunId = blame(verdict, runs.length).kind === 'culprit' ? runs[0]?.id : undefined;
      await recordDeath(tx, { incidentId, worker, runs, culpritRunId, fixes: fixesFor(death) });
    }

    afterCommit(tx, () => {
      this.log.debug('Recovered the runs of a worker', { workerId: worker.id, verdict, runs: runs.length, incidentId });
      this.wakeups.wake(`queue:${worker.environmentId}`);
      for (const { id, status } of settlements) if (status === 'failed') this.wakeups.wake(`run:${id}`);
    });
  }
}

function circumstancesOf(
  state: ProjectState,
  { exit, size, environmentId }: DeadWorker,
  incidentId: string,
): Circumstances {
  const environment = state.environments.find(({ id }) => id === environmentId);
  const largerSize = size ? nextSizeUp(state.catalogue, size) : undefined;
  const ceiling = findSize(state.catalogue, environment?.escalationSize ?? null);
  const mayEscalate =
    environment !== undefined &&
    largerSize !== undefined &&
    largerSize.memoryMib <= (ceiling?.memoryMib ?? 0) &&
    fitsWithin(reservationFor(environment, largerSize), roomToReserve(state));
  const present = environment && targetOf(environment)?.size;
  const outgrownBy = size && present && present.memoryMib > size.memoryMib ? present : undefined;
  return {
    exit,
    environment: environment?.name ?? environmentId,
    size,
    outgrownBy,
    largerSize,
    mayEscalate,
    incidentId,
  };
}
