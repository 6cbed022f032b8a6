import { hash } from 'node:crypto';
import { type Caller, requireAsExpected } from '@berthage/access';
import {
  type Page,
  type PageQuery,
  type ParamsOf,
  RawJson,
  type Schedule,
  type ScheduleRequest,
  type ScheduleSummary,
  type Tick,
} from '@berthage/contracts';
import { environmentIn, isNeverDeployed, loadProjectState } from '@berthage/deployments';
import { Database, pageOfList, Problem, type Queries, type Rows } from '@berthage/platform';
import { getEnvironment, type ProjectRecord, Projects } from '@berthage/projects';
import { checkEnvironmentRuns } from '@berthage/runs';
import { Injectable } from '@nestjs/common';
import { checkTiming, nextTick, type Timing } from './next-tick';
import {
  countSchedules,
  deleteSchedule,
  listSchedules,
  lockSchedule,
  findSchedule,
  saveSchedule,
} from './schedules.store';

const MAX_SCHEDULES = 1000;

type Target = ParamsOf<'getSchedule'>;
type Request = Omit<ScheduleRequest, 'input'> & { input: string | null };

@Injectable()
export class Schedules {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
  ) {}

  async list(caller: Caller, target: ParamsOf<'listSchedules'>, query: PageQuery): Promise<Page<ScheduleSummary>> {
    const db = this.database.queries;
    const { id } = await getEnvironment(db, await this.projects.open(caller, target.projectId), target.environment);
    const rows = await listSchedules(db, id);
    return pageOfList(
      rows,
      query,
      ({ name }) => name,
      (row) => toSummary(row, target),
    );
  }

  async get(caller: Caller, target: Target): Promise<Schedule> {
    const project = await this.projects.open(caller, target.projectId);
    return toSchedule(await existing(this.database.queries, project, target, findSchedule), target);
  }

  set(caller: Caller, target: Target, request: Request): Promise<Schedule> {
    return this.save(caller, target, () => request);
  }

  /** Changes only the settings that are given. */
  edit(caller: Caller, target: Target, changes: Partial<Request>): Promise<Schedule> {
    return this.save(caller, target, (before) => {
      if (before === null) throw Problem.notFound(`The schedule ${target.name} of ${target.environment}`);
      const { cron, timezone, workflow, overlap, input, nextAt } = before;
      return { cron, timezone, workflow, overlap, input, paused: nextAt === null, ...changes };
    });
  }

  private async save(
    caller: Caller,
    target: Target,
    settingsOf: (before: Rows.Schedule | null) => Request,
  ): Promise<Schedule> {
    const { input, ...saved } = await this.projects.change(caller, target.projectId, async (tx, project) => {
      const environment = environmentIn(await loadProjectState(tx, project), target.environment);
      const before = await lockSchedule(tx, environment.id, target.name);
      requireScheduleAsExpected(caller, target, before);
      const { paused, ...settings } = settingsOf(before);
      const wanted = { ...settings, cron: settings.cron.trim().replace(/\s+/g, ' ') };

      // An edit is checked only for what it changes, so a schedule whose workflow has gone can still be paused.
      const isWhole = caller.operation === 'setSchedule';
      if (isWhole || wanted.cron !== before?.cron || wanted.timezone !== before.timezone) checkTiming(wanted);
      // A schedule may be set before the first deploy. Its ticks are refused until then.
      if ((isWhole || wanted.workflow !== before?.workflow) && !isNeverDeployed(environment))
        checkEnvironmentRuns(environment, wanted.workflow);
      if (before === null && (await countSchedules(tx, environment.id)) >= MAX_SCHEDULES)
        throw new Problem('LIMIT_REACHED', `${environment.name} is at the limit of ${MAX_SCHEDULES} schedules.`);

      const nextAt = paused ? null : nextTickAfterChange(before, wanted);
      const after = await saveSchedule(tx, { ...wanted, environmentId: environment.id, name: target.name, nextAt });
      return {
        // The input stays text here, so that it is unchanged in the answer that is kept for an idempotency key.
        result: { ...toSchedule(after, target), input: after.input },
        audit: { target: auditTarget(target), before: before && audited(before), after: audited(after) },
      };
    });
    return { ...saved, input: new RawJson(input ?? 'null') };
  }

  async remove(caller: Caller, target: Target): Promise<void> {
    await this.projects.change(caller, target.projectId, async (tx, project) => {
      const before = await existing(tx, project, target, lockSchedule);
      requireScheduleAsExpected(caller, target, before);
      await deleteSchedule(tx, before.id);
      return { result: null, audit: { target: auditTarget(target), before: audited(before) } };
    });
  }
}

async function existing(
  db: Queries,
  project: ProjectRecord,
  { environment, name }: Target,
  read: typeof findSchedule,
): Promise<Rows.Schedule> {
  const schedule = await read(db, (await getEnvironment(db, project, environment)).id, name);
  if (schedule === null) throw Problem.notFound(`The schedule ${name} of ${environment}`);
  return schedule;
}

/** CI may set the same schedule at every deploy, and that must not lose a tick that is due at that moment. */
function nextTickAfterChange(before: Rows.Schedule | null, timing: Timing): Date {
  const isSame = before?.cron === timing.cron && before.timezone === timing.timezone;
  return (isSame ? before.nextAt : null) ?? nextTick(timing, new Date());
}

function auditTarget({ environment, name }: Target): string {
  return `${environment}/${name}`;
}

/** The input is left out, as it is for a run. */
function audited({ cron, timezone, workflow, overlap, nextAt }: Rows.Schedule): object {
  return { cron, timezone, workflow, overlap, paused: nextAt === null };
}

function toSummary(row: Omit<Rows.Schedule, 'input'>, { environment }: Pick<Target, 'environment'>): ScheduleSummary {
  const { name, cron, timezone, workflow, overlap, nextAt, lastTick, createdAt } = row;
  return {
    name,
    environment,
    cron,
    timezone,
    workflow,
    overlap,
    paused: nextAt === null,
    nextAt: nextAt?.toISOString() ?? null,
    lastTick: lastTick as Tick | null,
    createdAt: createdAt.toISOString(),
  };
}

function toSchedule(row: Rows.Schedule, target: Target): Schedule {
  const input = row.input ?? 'null';
  return {
    ...toSummary(row, target),
    input: new RawJson(input),
    inputDigest: hash('sha256', input, 'hex').slice(0, 16),
  };
}

function requireScheduleAsExpected(caller: Caller, target: Target, row: Rows.Schedule | null): void {
  const { input, ...present }: Partial<Schedule> = row ? toSchedule(row, target) : {};
  requireAsExpected(caller, `the schedule ${target.name} of ${target.environment}`, row && present);
}
