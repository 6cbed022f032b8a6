import type { Caller } from '@berthage/access';
import {
  type Backlog,
  countOf,
  formatBytes,
  type Page,
  RawJson,
  type ResponseOf,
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
  SMALL_ANSWER_BYTES,
  toPage,
  Wakeups,
} from '@berthage/platform';
import { getEnvironment, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { MAX_WARNINGS } from '../execution/warnings.store';
import { findRunHandle, type RunHandle } from '../runs.store';
import { loadBacklog } from './backlog.store';
import {
  LOAD_RUNS,
  listSummaries,
  loadSummaries,
  type RunRow,
  type SizedRunRow,
  type SummaryRow,
} from './results.store';
import { listWorkflows } from './workflows.store';

const WARN_AT_SHARE = 0.8;

@Injectable()
export class Results {
  private readonly loads = new Batcher<string, SizedRunRow | undefined>(async (ids) => {
    const found = await this.hotPath.run(LOAD_RUNS, { ids, maxBytes: SMALL_ANSWER_BYTES });
    const rows = new Map(found.map((row) => [row.id, row]));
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
    const open = (row: SizedRunRow | undefined): Promise<SizedRunRow> =>
      this.projects.openOwnerOf(caller, `The run ${id}`, row);
    const row = await open(await this.peek(id));
    if (row.endedAt !== null || waitLimit.timeoutMs === 0) return this.complete(caller, row);
    // Again, since the caller may have lost their rights while they waited.
    return this.complete(caller, await open(await this.peekAtEnd(id, waitLimit)));
  }

  async list(caller: Caller, projectId: string, filter: RunFilter): Promise<Page<RunSummary>> {
    const db = this.database.queries;
    const project = await this.projects.open(caller, projectId);
    const environment =
      filter.environment === undefined ? undefined : await getEnvironment(db, project, filter.environment);
    const rows = await listSummaries(db, projectId, environment?.id, filter);
    const page = toPage(
      rows,
      filter,
      ({ id }) => id,
      (row) => this.toSummary(row),
    );
    return { ...page, nextCursor: page.nextCursor ?? rows.find(({ fillsPage }) => fillsPage)?.id ?? null };
  }

  async backlog(caller: Caller, projectId: string): Promise<Backlog> {
    await this.projects.open(caller, projectId);
    return { environments: await loadBacklog(this.database.queries, projectId) };
  }

  async workflows(caller: Caller, projectId: string): Promise<ResponseOf<'listWorkflows'>> {
    await this.projects.open(caller, projectId);
    return listWorkflows(this.database.queries, projectId);
  }

  async summaries(db: Queries, ids: readonly string[]): Promise<RunSummary[]> {
    return (await loadSummaries(db, ids)).map((row) => this.toSummary(row));
  }

  /** For callers that have already been let into the run's project. */
  async load(caller: Caller, id: string): Promise<Run> {
    return this.complete(caller, await this.peek(id));
  }

  async ifEnded(caller: Caller, id: string): Promise<Run | undefined> {
    const row = await this.peek(id);
    return row.endedAt === null ? undefined : this.complete(caller, row);
  }

  async waitForEnd(caller: Caller, run: Run, waitLimit: WaitLimit): Promise<Run> {
    if (run.endedAt !== null || waitLimit.timeoutMs === 0) return run;
    return this.complete(caller, await this.peekAtEnd(run.id, waitLimit));
  }

  toRun(row: RunRow): Run {
    return Object.assign(this.toSummary(row), {
      input: new RawJson(row.input ?? 'null'),
      output: new RawJson(row.output ?? 'null'),
      attempts: row.attempts,
    });
  }

  /** A large run comes without its payloads, so it holds up no batch, and whoever waits for its end holds no memory. */
  private async peek(id: string): Promise<SizedRunRow> {
    const row = await this.loads.add(id, SMALL_ANSWER_BYTES);
    if (row === undefined) throw Problem.notFound(`The run ${id}`);
    return row;
  }

  private async peekAtEnd(id: string, waitLimit: WaitLimit): Promise<SizedRunRow> {
    const ifEnded = async (): Promise<SizedRunRow | undefined> => {
      const row = await this.peek(id);
      return row.endedAt === null ? undefined : row;
    };
    return (await this.wakeups.waitFor(`run:${id}`, waitLimit, ifEnded)) ?? this.peek(id);
  }

  /** Reads what `peek` left out, once the caller's tenant has room for it. */
  private async complete({ share, operation }: Caller, row: SizedRunRow): Promise<Run> {
    if (row.bytes <= SMALL_ANSWER_BYTES) return this.toRun(row);
    await share.reserve(row.bytes).catch((refusal: unknown) => {
      // A 429 promises that nothing was done, and by now a change has been committed.
      throw operation === 'getRun' ? refusal : new Problem('UNAVAILABLE', (refusal as Problem).message);
    });
    const [whole] = await this.hotPath.run(LOAD_RUNS, { ids: [row.id], maxBytes: Number.MAX_SAFE_INTEGER });
    if (whole === undefined) throw Problem.notFound(`The run ${row.id}`);
    return this.toRun(whole);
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
      retriedBy: row.retriedBy,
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
