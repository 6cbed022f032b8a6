import { findSize, nextSizeUp } from '@berthage/catalogue';
import { fitsWithin, loadProjectState, type ProjectState, reservationFor, roomToReserve } from '@berthage/deployments';
import { afterCommit, Database, Jobs, Log, newId, type Queries, type Slot, Wakeups } from '@berthage/platform';
import { lockProject, type ProjectRecord } from '@berthage/projects';
import {
  applySettlements,
  Endings,
  failRunsQueuedFor,
  type InterruptedRun,
  isUnsafe,
  learnFromKill,
  lockInterruptedRuns,
} from '@berthage/runs';
import {
  currentSizeOf,
  findLatestWorkers,
  findWorker,
  laneOf,
  lockWorker,
  markRecovered,
  type WorkerRecord,
} from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { blame } from './blame';
import { cannotStartError, type DeathContext, fixesFor } from './death-errors';
import { diagnose } from './diagnose';
import { explain, explainsBetter } from './explain';
import { addRunsToIncident, findAccount, findStartupIncidentId, recordDeath } from './incidents.store';
import { isOutOfMemory } from './judge-exit';
import { type DeadWorker, loadKillEvidence, waitForLastReport } from './kill-evidence';
import { saveLeak } from './leaks.store';
import { remedyOfDeath } from './remedy/incident-remedy';
import { settleRuns } from './settle-runs';

const STARTS_TO_TRY = 3;

/**
 * The job `recover-worker`, which settles the runs of a worker that has exited, in one transaction. It is safe to run
 * twice, because the second time finds the work done.
 */
@Injectable()
export class RecoverWorker {
  constructor(
    private readonly database: Database,
    private readonly endings: Endings,
    private readonly jobs: Jobs,
    private readonly wakeups: Wakeups,
    private readonly log: Log,
  ) {}

  async run(workerId: string, slot: Slot): Promise<void> {
    const found = await findWorker(this.database.jobs.queries, { id: workerId });
    if (!found?.exit || found.runsAtExit !== null) return;
    await waitForLastReport(this.database.jobs.queries, found as DeadWorker);

    const recover = async (tx: Queries): Promise<void> => {
      const project = await lockProject(tx, found.projectId);
      const worker = (await lockWorker(tx, workerId)) as DeadWorker | undefined;
      if (project === undefined || worker?.runsAtExit !== null) return;
      const runs = await lockInterruptedRuns(tx, workerId);
      if (runs.length > 0) await this.settle(tx, project, worker, runs);
      else await this.failRunsIfCodeCannotStart(tx, project, worker, await this.recordStartupKill(tx, project, worker));
      await markRecovered(tx, workerId, runs.length);
      this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', worker.environmentId);
    };
    await this.database.jobs.transaction(recover, { owner: found.projectId, slot });
  }

  /** A worker that runs out of memory before its first run gets an incident, which its replacements share. */
  private async recordStartupKill(
    tx: Queries,
    project: ProjectRecord,
    worker: DeadWorker,
  ): Promise<DeathContext | undefined> {
    if (!isOutOfMemory(worker.exit.verdict) || worker.size === null) return undefined;
    const state = await loadProjectState(tx, project);
    const kill = await loadKillEvidence(tx, worker, [], state.catalogue);
    const diagnosis = diagnose(kill);
    if (diagnosis?.cause !== 'startup') return undefined;

    const earlier = (await findLatestWorkers(tx, worker, 10)).map(({ id }) => id);
    const incidentId = (await findStartupIncidentId(tx, earlier)) ?? newId('inc');
    const death = {
      ...contextOfDeath(state, worker, incidentId),
      diagnosis,
      remedy: await remedyOfDeath(tx, state, worker, diagnosis),
    };
    const explained = { explanation: explain(diagnosis, kill), explainsIncident: true };
    await recordDeath(tx, {
      incidentId,
      worker,
      runs: [],
      culpritRunId: undefined,
      fixes: fixesFor(death),
      ...explained,
    });
    return death;
  }

  /**
   * Fails the runs that wait for old code or an experiment whose workers cannot start. No rollout reports that failure
   * for them, so they would otherwise wait until their timeout with no explanation.
   */
  private async failRunsIfCodeCannotStart(
    tx: Queries,
    project: ProjectRecord,
    worker: DeadWorker,
    startupKill: DeathContext | undefined,
  ): Promise<void> {
    const { placement, environmentId, deploymentId, artifactId } = worker;
    if (!placement || !(placement.artifactId ?? placement.size) || worker.readyAt !== null) return;
    const recent = await findLatestWorkers(tx, { environmentId, deploymentId, artifactId }, 50);
    const failures = recent
      .filter((other) => other.placement && laneOf(other.placement) === laneOf(placement))
      .slice(0, STARTS_TO_TRY);
    const neverStarted = ({ readyAt, exit }: WorkerRecord): boolean =>
      readyAt === null && exit !== null && exit.verdict !== 'planned' && exit.verdict !== 'host_pressure';
    if (failures.length < STARTS_TO_TRY || !failures.every(neverStarted)) return;

    const death = startupKill ?? contextOfDeath(await loadProjectState(tx, project), worker, '');
    const queue = { environmentId, placement: { ...placement, artifactId }, onlyExperiments: !placement.artifactId };
    const failed = await failRunsQueuedFor(tx, queue, worker.createdAt, cannotStartError(death, STARTS_TO_TRY));
    if (startupKill) await addRunsToIncident(tx, startupKill.incidentId, failed);
    this.endings.announce(tx, failed);
  }

  private async settle(tx: Queries, project: ProjectRecord, worker: DeadWorker, runs: InterruptedRun[]): Promise<void> {
    const { verdict } = worker.exit;
    // The deaths that it takes to find a culprit, or to wait out a shortage, all belong to the incident that began them.
    const isCounted = verdict === 'host_pressure' || worker.size === null;
    const ongoing = runs.find((run) => (isCounted ? run.deathsWithoutProgress > 0 : run.suspect))?.incidentId;
    const state = await loadProjectState(tx, project);
    const kill = await loadKillEvidence(tx, worker, runs, state.catalogue);
    const diagnosis = diagnose(kill) ?? undefined;
    const culpritRunId =
      blame(verdict, runs.length, diagnosis?.hadLeftovers).kind === 'culprit' ? runs[0]?.id : undefined;

    const explanation = diagnosis && explain(diagnosis, kill);
    const known = explanation && ongoing ? await findAccount(tx, ongoing) : undefined;
    const explainsIncident =
      explanation !== undefined &&
      (!known || explainsBetter({ ...explanation, culpritRunId: culpritRunId ?? null }, known));
    const summary = (!explainsIncident && known?.culpritRunId === culpritRunId ? known : explanation)?.summary;
    const remedy = diagnosis && (await remedyOfDeath(tx, state, worker, diagnosis));
    const death = { ...contextOfDeath(state, worker, ongoing ?? newId('inc')), diagnosis, summary, remedy };
    const settlements = settleRuns(death, runs);

    const leavesDoubt = runs.some(({ openSteps }) => openSteps.some(isUnsafe));
    const incidentId = verdict !== 'planned' || leavesDoubt ? death.incidentId : null;
    await applySettlements(tx, { verdict, peakMemoryMib: worker.peakMemoryMib, incidentId }, settlements);
    if (incidentId !== null)
      await recordDeath(tx, {
        incidentId,
        worker,
        runs,
        culpritRunId,
        fixes: fixesFor(death),
        explanation,
        explainsIncident,
      });
    if (diagnosis) {
      const { cause, hogs, ownMemoryMib } = diagnosis;
      const killed = runs.map(({ id }) => ({ id, memoryMib: ownMemoryMib[id] ?? null, isHog: hogs.includes(id) }));
      await learnFromKill(tx, worker, { cause, runs: killed });
    }
    const { leakMibPerRun, sites = [] } = diagnosis?.autopsy ?? {};
    if (leakMibPerRun) await saveLeak(tx, { workerId: worker.id, mibPerRun: leakMibPerRun, sites });

    afterCommit(tx, () => {
      this.log.debug('Recovered the runs of a worker', { workerId: worker.id, verdict, runs: runs.length, incidentId });
      this.wakeups.wake(`queue:${worker.environmentId}`);
      for (const { id, status } of settlements) this.wakeups.wake(status === 'failed' ? `run:${id}` : `progress:${id}`);
    });
  }
}

function contextOfDeath(state: ProjectState, worker: DeadWorker, incidentId: string): DeathContext {
  const { exit, environmentId } = worker;
  const size = currentSizeOf(worker);
  const environment = state.environments.find(({ id }) => id === environmentId);
  const largerSize = size ? nextSizeUp(state.catalogue, size) : undefined;
  const ceiling = findSize(state.catalogue, environment?.escalationSize ?? null);
  const mayEscalate =
    environment !== undefined &&
    largerSize !== undefined &&
    largerSize.memoryMib <= (ceiling?.memoryMib ?? 0) &&
    fitsWithin(reservationFor(environment, largerSize), roomToReserve(state));
  return {
    exit,
    environment: environment?.name ?? environmentId,
    size,
    largerSize,
    mayEscalate,
    incidentId,
  };
}
