import type { Tick } from '@berthage/contracts';
import { type EnvironmentState, loadProjectState, type ProjectState } from '@berthage/deployments';
import { Database, HotPath, Log, Loops, Problem, type Queries, type Rows } from '@berthage/platform';
import { findProject } from '@berthage/projects';
import { findUnfinishedRunOfSchedule, QueueLimit, RunBatches } from '@berthage/runs';
import { Injectable } from '@nestjs/common';
import { nextTick } from './next-tick';
import { deleteSchedule, type DueSchedule, dueSchedules, lockIfDue, recordTick } from './schedules.store';

const LOOK_EVERY_MS = 500;
const TICKS_PER_LOOK = 200;

type Outcome = Omit<Tick, 'at'>;

const skipped = (reason: string, runId: string | null = null): Outcome => ({ outcome: 'skipped', runId, reason });

/**
 * Starts the runs of schedules that are due. A tick's run and the time of the next tick share a commit, so a tick starts
 * one run however many servers look. The next tick is the first after now, so the ticks that an outage missed become one.
 */
@Injectable()
export class Scheduler {
  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly batches: RunBatches,
    private readonly queueLimit: QueueLimit,
    private readonly loops: Loops,
    private readonly log: Log,
  ) {}

  start(): void {
    this.loops.poll(LOOK_EVERY_MS, 'Running schedules', async () => {
      for (const due of await dueSchedules(this.hotPath, TICKS_PER_LOOK))
        await this.tick(due).catch((error: unknown) =>
          this.log.failure('A tick failed', error, { scheduleId: due.id }),
        );
    });
  }

  private async tick({ id, projectId, environmentId, environment: name }: DueSchedule): Promise<void> {
    // The queue is counted outside the transaction, which may await only its own queries.
    const queueIsFull = await this.queueLimit.admit({ id: environmentId, name }, 1).then(() => undefined, asRefusal);

    await this.database.transaction(async (tx) => {
      const [due, project] = [await lockIfDue(tx, id), await findProject(tx, projectId)];
      if (due === undefined || project === undefined) return;
      const { schedule, now } = due;
      const state = await loadProjectState(tx, project);
      const environment = state.environments.find((one) => one.id === environmentId);
      if (environment === undefined) return deleteSchedule(tx, id);

      const outcome = project.isSuspended
        ? skipped('The organization is suspended.')
        : (queueIsFull ?? (await this.startRun(tx, state, environment, schedule).catch(asRefusal)));
      await recordTick(tx, id, { at: now.toISOString(), ...outcome }, nextTick(schedule, now));
    });
  }

  private async startRun(
    tx: Queries,
    state: ProjectState,
    environment: EnvironmentState,
    { id, name, workflow, input, overlap }: Rows.Schedule,
  ): Promise<Outcome> {
    if (environment.stopped !== null) return skipped(`${environment.name} is stopped.`);
    const earlier = overlap === 'skip' ? await findUnfinishedRunOfSchedule(tx, environment.id, name) : undefined;
    if (earlier !== undefined) return skipped(`The earlier run ${earlier} has not ended.`, earlier);
    const origin = { createdBy: id, schedule: name };
    const [runId = null] = await this.batches.insert(tx, state, environment, [{ workflow, input }], origin);
    return { outcome: 'started', runId, reason: null };
  }
}

/**
 * Turns an error that would have refused a submission into a refused tick. Any other error is thrown, which leaves the
 * tick due, so that it is tried again.
 */
function asRefusal(error: unknown): Outcome {
  if (!(error instanceof Problem) || error.code === 'UNAVAILABLE') throw error;
  return { outcome: 'refused', runId: null, reason: error.message };
}
