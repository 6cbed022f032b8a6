import type { Caller } from '@berthage/access';
import {
  type Backlog,
  countOf,
  formatBytes,
  type Page,
  RawJson,
  type Run,
  type RunError,
  type RunFilter,
  type RunSummary,
} from '@berthage/contracts';
import {
  Batcher,
  Database,
  HotPath,
  type WaitLimit,
  Problem,
  type Queries,
  Settings,
  toPage,
  Wakeups,
} from '@berthage/platform';
import { getEnvironment, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { MAX_WARNINGS } from '../execution/warnings.store';
import { findRunHandle, type RunHandle } from '../runs.store';
import { loadBacklog } from './backlog.store';
import { LOAD_RUNS, listSummaries, loadSummaries, type RunRow, type SummaryRow } from './results.store';

const WARN_AT_SHARE = 0.8;
/** A run's payloads are of unknown size until they are read, so each counts as this much toward a batch. */
const ASSUMED_BYTES = 64 * 1024;

@Injectable()
export class Results {
  private readonly loads = new Batcher<string, RunRow | undefined>(async (ids) => {
    const rows = new Map((await this.hotPath.run(LOAD_RUNS, { ids })).map((row) => [row.id, row]));
    return ids.map((id) => rows.get(id));
  });

  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly projects: Projects,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  async open(caller: Caller, id: string): Promise<RunHandle> {
    return this.projects.openOwnerOf(caller, `The run ${id}`, await findRunHandle(this.database.queries, id));
  }

  async get(caller: Caller, id: string, waitLimit: WaitLimit): Promise<Run> {
    const row = await this.projects.openOwnerOf(caller, `The run ${id}`, await this.loads.add(id, ASSUMED_BYTES));
    if (row.endedAt !== null || waitLimit.timeoutMs === 0) return this.toRun(row);
    // Again, since the caller may have lost their rights while they waited.
    return this.projects.openOwnerOf(caller, `The run ${id}`, await this.waitForEnd(this.toRun(row), waitLimit));
  }

  async list(caller: Caller, projectId: string, filter: RunFilter): Promise<Page<RunSummary>> {
    const db = this.database.queries;
    const project = await this.projects.open(caller, projectId);
    const environment =
      filter.environment === undefined ? undefined : await getEnvironment(db, project, filter.environment);
    return toPage(
      await listSummaries(db, projectId, environment?.id, filter),
      filter,
      ({ id }) => id,
      (row) => this.toSummary(row),
    );
  }

  async backlog(caller: Caller, projectId: string): Promise<Backlog> {
    await this.projects.open(caller, projectId);
    return { environments: await loadBacklog(this.database.queries, projectId) };
  }

  async summaries(db: Queries, ids: readonly string[]): Promise<RunSummary[]> {
    return (await loadSummaries(db, ids)).map((row) => this.toSummary(row));
  }

  /** For callers that have already been let into the run's project. */
  async load(id: string): Promise<Run> {
    const row = await this.loads.add(id, ASSUMED_BYTES);
    if (row === undefined) throw Problem.notFound(`The run ${id}`);
    return this.toRun(row);
  }

  async ifEnded(id: string): Promise<Run | undefined> {
    const run = await this.load(id);
    return run.endedAt === null ? undefined : run;
  }

  async waitForEnd(run: Run, waitLimit: WaitLimit): Promise<Run> {
    if (run.endedAt !== null || waitLimit.timeoutMs === 0) return run;
    return (await this.wakeups.waitFor(`run:${run.id}`, waitLimit, () => this.ifEnded(run.id))) ?? this.load(run.id);
  }

  toRun(row: RunRow): Run {
    return Object.assign(this.toSummary(row), {
      input: new RawJson(row.input ?? 'null'),
      output: new RawJson(row.output ?? 'null'),
      attempts: row.attempts,
    });
  }

  toSummary(row: SummaryRow): RunSummary {
    return {
      id: row.id,
      projectId: row.projectId,
      environment: row.environment,
      workflow: row.workflow,
      status: row.status,
      waitingFor: row.waitingFor,
      wakeAt: row.wakeAt?.toISOString() ?? null,
      parentId: row.parentId,
      childCount: row.childCount,
      retryOf: row.retryOf,
      experimentOn: row.experimentOn,
      schedule: row.schedule,
      tags: row.tags,
      concurrencyKey: row.concurrencyKey,
      error: row.error === null ? null : (JSON.parse(row.error) as RunError),
      warnings: this.warningsOf(row),
      stepCount: row.stepCount,
      createdAt: row.createdAt.toISOString(),
      endedAt: row.endedAt?.toISOString() ?? null,
    };
  }

  private warningsOf({ warnings: sent, journalBytes, stepCount }: SummaryRow): string[] {
    const { maxJournalBytes, maxJournalSteps } = this.settings;
    const warnings = sent.slice(0, MAX_WARNINGS);
    if (sent.length > MAX_WARNINGS)
      warnings.push(`Only the first ${MAX_WARNINGS} warnings are kept. The worker's log has the others.`);
    if (journalBytes >= WARN_AT_SHARE * maxJournalBytes) {
      warnings.push(
        `The journal holds ${formatBytes(journalBytes)}. The run fails past ${formatBytes(maxJournalBytes)}.`,
      );
    }
    if (stepCount >= WARN_AT_SHARE * maxJournalSteps) {
      warnings.push(
        `The journal holds ${countOf(stepCount, 'step')}. The run fails past ${countOf(maxJournalSteps, 'step')}.`,
      );
    }
    return warnings;
  }
}
