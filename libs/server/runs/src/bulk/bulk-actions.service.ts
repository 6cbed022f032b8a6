import type { Caller } from '@berthage/access';
import type {
  BulkAction,
  BulkActionKind,
  BulkPreview,
  ParamsOf,
  RetryOptions,
  RunSelection,
} from '@berthage/contracts';
import { Database, newId, Problem } from '@berthage/platform';
import { getEnvironment, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { filterParameters } from '../results/run-filter';
import {
  type BulkActionRecord,
  databaseTime,
  endBulkAction,
  findBulkAction,
  findRunningBulkActions,
  insertBulkAction,
} from './bulk-actions.store';
import { countByWorkflow, findRetryTargets, type Selection, selectRuns } from './selection.store';

const MAX_COUNTED = 10_000;
const MAX_RUNNING_PER_PROJECT = 10;

export interface BulkRequest {
  projectId: string;
  action: BulkActionKind;
  filter: RunSelection;
  options: Partial<RetryOptions>;
}

/** Retrying or cancelling all the runs that match a filter. A request only stores the action, and `BulkProcessor` carries it out. */
@Injectable()
export class BulkActions {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
  ) {}

  async preview(caller: Caller, request: BulkRequest): Promise<BulkPreview> {
    const selection = await this.selectionOf(caller, request);
    const { runIds, matched, isCapped } = await this.count(selection);
    const workflows = await countByWorkflow(this.database.queries, runIds);
    const to = new Date(Math.min(selection.asOf.getTime() + 1, selection.to?.getTime() ?? Infinity)).toISOString();
    return { action: request.action, total: runIds.length, isCapped, matched, workflows, to };
  }

  async start(caller: Caller, request: BulkRequest): Promise<BulkAction> {
    const selection = await this.selectionOf(caller, request);
    // Counting may read many runs, so it is done before the project is locked.
    const { runIds, isCapped } = await this.count(selection);
    const total = runIds.length;
    return this.projects.change(caller, request.projectId, async (tx) => {
      const running = await findRunningBulkActions(tx, request.projectId);
      if (running.length >= MAX_RUNNING_PER_PROJECT) throw tooManyRunning(running);
      const record = await insertBulkAction(tx, {
        ...request,
        id: newId('blk'),
        environmentId: selection.environmentId,
        total,
        isCapped,
        createdBy: caller.principal.credentialId,
        createdAt: selection.asOf,
      });
      const after = { ...request.filter, ...request.options, total };
      return { result: toBulkAction(record), audit: { target: record.id, after } };
    });
  }

  async get(caller: Caller, params: ParamsOf<'getBulkAction'>): Promise<BulkAction> {
    return toBulkAction((await this.open(caller, params)).record);
  }

  /** Stops a bulk action. What it has done stays done, and stopping one that has ended is harmless. */
  async stop(caller: Caller, params: ParamsOf<'stopBulkAction'>): Promise<BulkAction> {
    const { bulkActionId: id } = params;
    await this.projects.change(caller, await this.open(caller, params), async (tx) => {
      await endBulkAction(tx, id, 'stopped', 'Somebody stopped it.');
      return { result: null, audit: { target: id } };
    });
    return this.get(caller, params);
  }

  private async open(
    caller: Caller,
    { projectId, bulkActionId }: ParamsOf<'getBulkAction'>,
  ): Promise<{ projectId: string; environmentId: string | undefined; record: BulkActionRecord }> {
    const record = await findBulkAction(this.database.queries, bulkActionId);
    const owned =
      record?.projectId === projectId ? { projectId, environmentId: record.environmentId ?? undefined, record } : null;
    return this.projects.openOwnerOf(caller, `The bulk action ${bulkActionId}`, owned);
  }

  private async selectionOf(caller: Caller, { projectId, action, filter }: BulkRequest): Promise<Selection> {
    const db = this.database.queries;
    const project = await this.projects.open(caller, projectId);
    const environment =
      filter.environment === undefined ? undefined : await getEnvironment(db, project, filter.environment);
    return { ...filterParameters(projectId, environment?.id ?? null, filter), action, asOf: await databaseTime(db) };
  }

  private async count(selection: Selection): Promise<{ runIds: string[]; matched: number; isCapped: boolean }> {
    const db = this.database.queries;
    const selected = await selectRuns(db, selection, '', MAX_COUNTED + 1);
    const matched = selected.slice(0, MAX_COUNTED).map(({ id }) => id);
    const runIds =
      selection.action === 'cancel' ? matched : (await findRetryTargets(db, matched)).flatMap(({ id }) => id ?? []);
    return { runIds: [...new Set(runIds)], matched: matched.length, isCapped: selected.length > MAX_COUNTED };
  }
}

function toBulkAction(record: BulkActionRecord): BulkAction {
  const { id, projectId, action, status, message, total, isCapped, done, skippedCount, skipped } = record;
  const times = { createdAt: record.createdAt.toISOString(), endedAt: record.endedAt?.toISOString() ?? null };
  return { id, projectId, action, status, message, total, isCapped, done, skippedCount, skipped, ...times };
}

function tooManyRunning([oldest]: readonly string[]): Problem {
  return new Problem(
    'LIMIT_REACHED',
    `The project is at the limit of ${MAX_RUNNING_PER_PROJECT} bulk actions at a time. Wait until one has ended.`,
    { fixes: [{ command: `berthage runs bulk show ${oldest ?? ''}`, description: 'shows how far the oldest is' }] },
  );
}
