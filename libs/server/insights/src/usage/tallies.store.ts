import type { PeakGroup } from '@berthage/capacity';
import type { Size, UsageSummary } from '@berthage/contracts';
import { Prisma, type Queries } from '@berthage/platform';
import { ACTIVITY_FIGURES, type Figures, PEAK_FIGURES, TIME_FIGURES, uncounted } from './uncounted.store';
import type { Span } from './window';

export interface ActivityTally {
  environmentId: string;
  workflow?: string;
  hour?: string;
  cpuMillis: number;
  slots: number;
  runs: number;
  attempts: number;
  killedAttempts: number;
  firstAttempts: number;
  queueMs: number;
  maxQueueMs: number;
  backlogMs: number;
  runMs: number;
  toolMs: number;
  stepMs: number;
  cpuMeasuredMs: number;
  cpuMs: number;
  throttledMs: number;
  peakMemoryMib: number;
}

export interface PeakTally extends PeakGroup {
  environmentId: string;
  workflow: string;
  runsOnWorker: number;
  attempts: number;
  baseMib: number | null;
}

export interface TimeTally extends Omit<UsageSummary, 'workers' | 'activity'> {
  hour?: string;
  size: Size | null;
  workerMs: number;
  kills: number;
  emptyKills: number;
}

export interface Tallies {
  activity: ActivityTally[];
  peaks: PeakTally[];
  time: TimeTally[];
}

/** A field that is left out selects everything. */
export interface Selection {
  environmentIds?: readonly string[];
  /** What is in one of these organizations or is one of these projects. */
  within?: { orgIds: readonly string[]; projectIds: readonly string[] };
  projectId?: string;
  org?: string;
  project?: string;
  environment?: string;
}

const TIME_KEY = ['environment_id', 'project_id', 'org', 'project', 'environment', 'size'];

/** The rollups and all that is not yet in them, from one snapshot. Peaks come only `by` workflow. */
export async function readTallies(
  tx: Queries,
  selection: Selection,
  { from, to }: Span,
  by: 'environment' | 'workflow' | 'hour',
): Promise<Tallies> {
  const scope = scopeOf(selection);
  const inTime = Prisma.sql`environment_id IN (SELECT "environmentId" FROM timed)`;
  const total = (table: string, fresh: string, key: string[], figures: Figures, where: Prisma.Sql): Prisma.Sql => {
    const alias = (column: string): string => `"${column.replace(/_(.)/g, (_, next: string) => next.toUpperCase())}"`;
    const output = [
      ...key.map((column) => `${column === 'size' ? 'size::json' : column} AS ${alias(column)}`),
      ...Object.entries(figures).map(([column, how]) => `${how}(${column}) AS ${alias(column)}`),
    ];
    const rowsOf = (source: string): Prisma.Sql => Prisma.sql`
      SELECT ${Prisma.raw([...key, ...Object.keys(figures)].join())} FROM ${Prisma.raw(source)}
      WHERE hour >= ${from} AND hour < ${to} AND ${where}`;
    return Prisma.sql`
      SELECT ${Prisma.raw(output.join())} FROM (${rowsOf(table)} UNION ALL ${rowsOf(fresh)}) every
      GROUP BY ${Prisma.raw(key.map((column) => `every.${column}`).join())}`;
  };
  const asJson = (rows: Prisma.Sql): Prisma.Sql =>
    Prisma.sql`(SELECT coalesce(json_agg(one), '[]') FROM (${rows}) one)`;
  const activityKey = ['environment_id', 'cpu_millis', 'slots', ...(by === 'environment' ? [] : [by])];
  const peakKey = ['environment_id', 'workflow', 'runs_on_worker', 'killed', 'bucket_mib'];

  const [tallies] = await tx.$queryRaw<[Tallies]>`
    WITH ${uncounted(scope)},
    timed AS (${total('worker_rollups', 'new_time', by === 'hour' ? [...TIME_KEY, by] : TIME_KEY, TIME_FIGURES, scope)})
    SELECT ${asJson(Prisma.sql`TABLE timed`)} AS time,
      ${asJson(total('usage_rollups', 'new_activity', activityKey, ACTIVITY_FIGURES, inTime))} AS activity,
      ${asJson(total('peak_rollups', 'new_peaks', peakKey, PEAK_FIGURES, by === 'workflow' ? inTime : Prisma.sql`false`))} AS peaks`;
  return tallies;
}

function scopeOf({ environmentIds, within, projectId, org, project, environment }: Selection): Prisma.Sql {
  const conditions = [
    environmentIds && Prisma.sql`environment_id = ANY(${environmentIds}::text[])`,
    within && Prisma.sql`(org_id = ANY(${within.orgIds}::text[]) OR project_id = ANY(${within.projectIds}::text[]))`,
    projectId && Prisma.sql`project_id = ${projectId}`,
    org && Prisma.sql`org = ${org}`,
    project && Prisma.sql`project = ${project}`,
    environment && Prisma.sql`environment = ${environment}`,
  ];
  return Prisma.join([Prisma.sql`true`, ...conditions.filter(Boolean)], ' AND ');
}
