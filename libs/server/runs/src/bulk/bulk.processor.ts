import { setTimeout as pause } from 'node:timers/promises';
import { RetryOptions } from '@berthage/contracts';
import { loadProjectState, ProjectStates } from '@berthage/deployments';
import { Database, HotPath, Log, Loops, Problem, type Queries } from '@berthage/platform';
import { lockProject } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { Retries } from '../control/retries.service';
import { Endings } from '../endings.service';
import { cancelRuns } from '../lifecycle/abort.store';
import { filterParameters } from '../results/run-filter';
import { QueueLimit } from '../submission/queue-limit';
import {
  type BulkActionRecord,
  type BulkProgress,
  endBulkAction,
  findBulkAction,
  saveBulkProgress,
  takeNextBulkAction,
} from './bulk-actions.store';
import { findRetryTargets, lockMatchingRuns, type SelectedRun, type Selection, selectRuns } from './selection.store';

const LOOK_EVERY_MS = 500;
/** The loop returns this often, which is when it notices that the server is stopping. */
const WORK_MS = 2000;
/** The rest between batches lets in the requests that wait for the project's lock, or for the embedded database. */
const REST_MS = 10;
const RUNS_PER_BATCH = { retry: 50, cancel: 500 };
/** A retry copies a journal of any size, so a batch of retries also ends by the clock. */
const RETRY_BATCH_MS = 100;
/** One loop serves every tenant's actions, so it must not stand behind a lock that one of them holds. */
const LOCK_WAIT_MS = 200;
const MAX_SKIPPED_LISTED = 100;

/**
 * Carries out bulk actions, a batch at a time. A batch and the note of how far it came share a commit, so a server can
 * die anywhere and the next goes on from there.
 */
@Injectable()
export class BulkProcessor {
  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly states: ProjectStates,
    private readonly retries: Retries,
    private readonly endings: Endings,
    private readonly queueLimit: QueueLimit,
    private readonly loops: Loops,
    private readonly log: Log,
  ) {}

  start(): void {
    this.loops.poll(LOOK_EVERY_MS, 'Looking for bulk actions', async () => {
      for (const stopAt = Date.now() + WORK_MS; Date.now() < stopAt; await pause(REST_MS)) {
        const bulk = await takeNextBulkAction(this.hotPath, this.database.queries);
        if (bulk === null) return;
        await this.runBatch(bulk).catch((error: unknown) =>
          this.log.failure('A batch of a bulk action failed', error, { bulkActionId: bulk.id }),
        );
      }
    });
  }

  private async runBatch(bulk: BulkActionRecord): Promise<void> {
    const { id, projectId, action } = bulk;
    const selection = { ...filterParameters(projectId, bulk.environmentId, bulk.filter), action, asOf: bulk.createdAt };
    // Finding the runs may read many that do not match, so it holds no lock.
    const selected = await selectRuns(this.database.queries, selection, bulk.lastRunId, RUNS_PER_BATCH[action]);
    const { runIds, refusal } =
      action === 'retry' ? await this.fitInQueue(projectId, selected) : { runIds: selected.map((run) => run.id) };

    const commitBatch = async (tx: Queries): Promise<void> => {
      // Every change to the action is made under its project's lock.
      const project = await lockProject(tx, projectId);
      const current = await findBulkAction(tx, id);
      if (current?.endedAt !== null || current.lastRunId !== bulk.lastRunId) return;
      if (project?.deletedAt !== null) return endBulkAction(tx, id, 'stopped', 'The project has been deleted.');
      if (project.isSuspended) return endBulkAction(tx, id, 'stopped', 'The organization is suspended.');

      const progress =
        action === 'retry' ? await this.retry(tx, current, runIds) : await this.cancel(tx, current, selection, runIds);
      await saveBulkProgress(tx, id, { ...progress, message: progress.message ?? refusal ?? null });
      const wasLastBatch = selected.length < RUNS_PER_BATCH[action];
      if (wasLastBatch && progress.lastRunId >= (selected.at(-1)?.id ?? '')) await endBulkAction(tx, id, 'completed');
    };
    await this.database.transaction(commitBatch, { owner: projectId, lockWaitMs: LOCK_WAIT_MS });
  }

  /** The runs up to the first whose environment has no room in its queue. The rest wait until it has. */
  private async fitInQueue(
    projectId: string,
    selected: readonly SelectedRun[],
  ): Promise<{ runIds: string[]; refusal?: string }> {
    const environments = (await this.states.find(projectId))?.environments ?? [];
    const runIds: string[] = [];
    for (const { id, environmentId } of selected) {
      const environment = environments.find((one) => one.id === environmentId);
      try {
        if (environment) await this.queueLimit.admit(environment, 1);
      } catch (error) {
        if (!isRefusal(error)) throw error;
        return { runIds, refusal: error.message };
      }
      runIds.push(id);
    }
    return { runIds };
  }

  private async cancel(
    tx: Queries,
    bulk: BulkActionRecord,
    selection: Selection,
    runIds: readonly string[],
  ): Promise<BulkProgress> {
    const cancelled = await cancelRuns(tx, await lockMatchingRuns(tx, selection, runIds));
    this.endings.announce(tx, cancelled);
    return { ...bulk, lastRunId: runIds.at(-1) ?? bulk.lastRunId, done: bulk.done + cancelled.length, message: null };
  }

  private async retry(tx: Queries, bulk: BulkActionRecord, runIds: readonly string[]): Promise<BulkProgress> {
    const state = await loadProjectState(tx, { id: bulk.projectId });
    const options = RetryOptions.parse(bulk.options);
    const targets = await findRetryTargets(tx, runIds);
    const progress: BulkProgress = { ...bulk, skipped: [...bulk.skipped], message: null };
    const tried = new Set(bulk.skipped.map(({ runId }) => runId));
    const stopAt = Date.now() + RETRY_BATCH_MS;

    for (const { selectedId, id: runId, isOnWorker } of targets) {
      if (runId !== null && !tried.has(runId)) {
        if (isOnWorker) return { ...progress, message: `A worker is still stopping ${runId}.` };
        tried.add(runId);
        try {
          await this.retries.startRetry(tx, state, bulk.createdBy, runId, options);
          progress.done++;
        } catch (error) {
          if (!isRefusal(error)) throw error;
          if (++progress.skippedCount <= MAX_SKIPPED_LISTED) progress.skipped.push({ runId, reason: error.message });
        }
      }
      progress.lastRunId = selectedId;
      if (Date.now() > stopAt) break;
    }
    return progress;
  }
}

/** Whether an error is the refusal of one run. Any other error leaves the batch to be tried again. */
function isRefusal(error: unknown): error is Problem {
  return error instanceof Problem && error.code !== 'UNAVAILABLE';
}
