import { Access, type Caller } from '@berthage/access';
import { summarizePeaks } from '@berthage/capacity';
import type { ParamsOf, QueryOf, SampleQuery, Usage, UsagePage, Window, WorkerSamples } from '@berthage/contracts';
import { Database, toPage } from '@berthage/platform';
import { getEnvironment, Projects, readableIds } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { byEnvironment, groupBy, toActivity, toWorkerTime } from './add-up';
import { readSamples } from './samples.store';
import { readTallies, type Selection } from './tallies.store';
import { HOUR_MS, hoursOf, spanOf, toTimestamps } from './window';

@Injectable()
export class UsageService {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly projects: Projects,
  ) {}

  /** Deleted environments and projects are listed too, since they had a cost. */
  async list(caller: Caller, query: QueryOf<'listUsage'>): Promise<UsagePage> {
    const span = hoursOf(query);
    const { org, project, environment } = query;
    const named = project?.startsWith('prj_') ? { projectId: project } : { project };
    const selection = { ...(await this.visibleTo(caller)), ...named, org, environment };
    const tallies = await readTallies(this.database.queries, selection, span, 'environment');

    const talliesOf = byEnvironment(tallies);
    const rows = [...new Map(tallies.time.map((row) => [row.environmentId, row])).values()]
      .filter(({ environmentId }) => query.cursor === undefined || environmentId < query.cursor)
      .sort((a, b) => (a.environmentId < b.environmentId ? 1 : -1));
    const page = toPage(
      rows,
      query,
      ({ environmentId }) => environmentId,
      ({ hour, size, workerMs, kills, emptyKills, ...names }) => {
        const { time, activity } = talliesOf(names.environmentId);
        return { ...names, workers: toWorkerTime(time), activity: toActivity(activity) };
      },
    );
    const total = { workers: toWorkerTime(tallies.time), activity: toActivity(tallies.activity) };
    return { ...toTimestamps(span), total, ...page };
  }

  async get(caller: Caller, { projectId, environment }: ParamsOf<'getUsage'>, window: Window): Promise<Usage> {
    const project = await this.projects.open(caller, projectId);
    const { id: environmentId } = await getEnvironment(this.database.queries, project, environment);
    const [selection, span] = [{ environmentIds: [environmentId] }, hoursOf(window)];
    const [all, hourly] = await this.database.transaction(
      async (tx) =>
        [await readTallies(tx, selection, span, 'workflow'), await readTallies(tx, selection, span, 'hour')] as const,
    );

    const peaksOf = groupBy(all.peaks, ({ workflow }) => workflow);
    const activityIn = groupBy(hourly.activity, ({ hour }) => hour ?? '');
    return {
      environmentId,
      projectId,
      org: project.org,
      project: project.slug,
      environment,
      ...toTimestamps(span),
      workers: toWorkerTime(all.time),
      activity: toActivity(all.activity),
      peaks: summarizePeaks(all.peaks),
      workflows: [...groupBy(all.activity, ({ workflow }) => workflow ?? '')]
        .map(([workflow, rows]) => ({
          workflow,
          activity: toActivity(rows),
          peaks: summarizePeaks(peaksOf.get(workflow) ?? []),
        }))
        .sort((a, b) => b.peaks.maxMib - a.peaks.maxMib),
      hourly: [...groupBy(hourly.time, ({ hour }) => hour ?? '')]
        .map(([hour, rows]) => {
          const { workerHours, costMicros } = toWorkerTime(rows);
          const activity = toActivity(activityIn.get(hour) ?? []);
          return { hour: new Date(hour).toISOString(), workerHours, costMicros, activity };
        })
        .sort((a, b) => a.hour.localeCompare(b.hour)),
    };
  }

  async samples(caller: Caller, params: ParamsOf<'getWorkerSamples'>, query: SampleQuery): Promise<WorkerSamples> {
    const db = this.database.queries;
    const { id } = await getEnvironment(db, await this.projects.open(caller, params.projectId), params.environment);
    return readSamples(db, { environmentId: id, id: query.workerId }, spanOf(query, HOUR_MS));
  }

  /** An operator sees what every project uses. */
  private async visibleTo(caller: Caller): Promise<Selection> {
    const principal = await this.access.refreshed(caller);
    if (principal.user?.operator) return {};
    if (principal.token?.environmentId && principal.token.scopes.includes('read'))
      return { environmentIds: [principal.token.environmentId] };
    return { within: readableIds(principal) };
  }
}
