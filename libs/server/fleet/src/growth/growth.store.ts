import type { Size } from '@berthage/contracts';
import type { ProjectState } from '@berthage/deployments';
import { type Queries, Statement } from '@berthage/platform';
import {
  findLiveManagedWorkers,
  findMemoryReport,
  type Growth,
  hasGrowFeature,
  SAMPLE_STEP_MS,
  type WorkerRecord,
} from '@berthage/workers';
import { loadRoomToRun } from '../fleet.store';
import type { GrowthState } from './plan-growth';

/** An SDK needs a moment to collect its garbage, after which the worker may no longer be crowded. */
const CROWDED_FOR_MS = 1000;
/** A worker that is near a limit reports each second, so an older report says that it is no longer near one. */
const REPORT_HOLDS_MS = 5000;
const REPLACE_BUSY_WORKER_EVERY_MS = 5 * 60_000;

const LOAD_GROWTH_DEMAND = new Statement<
  { workerId: string; environmentId: string },
  { runs: number; experiments: number; hasQueue: boolean }
>(
  'load-growth-demand',
  `SELECT count(*)::int AS runs, count(experiment_on)::int AS experiments,
    EXISTS (SELECT FROM runs WHERE environment_id = @environmentId AND status = 'queued') AS "hasQueue"
  FROM runs WHERE worker_id = @workerId`,
);

/** `runsMib` is a generous guess at what ended runs held together: the most of one, times the runs that were beside it. */
const LOAD_RECENT_USE = new Statement<
  { workerId: string; since: Date },
  { peakMib: number; attempts: number; runsMib: number }
>(
  'load-recent-use',
  `SELECT count(*)::int AS attempts, coalesce(max(own_memory_mib::float8 * runs_on_worker), 0) AS "runsMib",
    (SELECT coalesce(max(peak_memory_mib), 0) FROM worker_samples
     WHERE worker_id = @workerId AND at > @since::timestamptz - interval '${SAMPLE_STEP_MS} ms') AS "peakMib"
  FROM (SELECT * FROM attempts WHERE worker_id = @workerId ORDER BY ordinal DESC LIMIT 1000) latest
  WHERE ended_at IS NULL OR ended_at > @since`,
);

const FIND_GROWN_EXITS = new Statement<{ environmentId: string; since: Date }, { id: string }>(
  'find-grown-exits',
  `SELECT id FROM workers
  WHERE environment_id = @environmentId AND exited_at > @since AND grown_size IS NOT NULL AND exit->>'verdict' = 'planned'
  LIMIT 1`,
);

export type StoredGrowthState = Omit<GrowthState, 'roomOnHostMib' | 'runtime' | 'worker'> & {
  worker: Omit<GrowthState['worker'], 'limitMib'>;
};

/**
 * `measuredMib` and `measuredPeakMib` are the runtime's own readings, of now and of the time from `since` on. Without
 * them, the worker's word is taken, which comes seconds late.
 */
export async function loadGrowthState(
  tx: Queries,
  project: ProjectState,
  worker: WorkerRecord,
  growths: readonly Growth[],
  { since, measuredMib, measuredPeakMib }: { since: Date; measuredMib: number | null; measuredPeakMib?: number },
): Promise<StoredGrowthState> {
  const { id: workerId, environmentId, crowdedSince, grownSize } = worker;
  const now = Date.now();
  const hasSettled = growths.length > 0 && growths.every(({ createdAt }) => createdAt <= since);

  const { runs, experiments, hasQueue } = await LOAD_GROWTH_DEMAND.one(tx, { workerId, environmentId });
  const found = measuredMib === null || hasSettled ? await findMemoryReport(tx, workerId) : null;
  const report = found && now - found.at.getTime() < REPORT_HOLDS_MS ? found : undefined;
  const recent = hasSettled ? await LOAD_RECENT_USE.one(tx, { workerId, since }) : undefined;
  const openRunsMib = report?.runs.reduce((total, { memoryMib }) => total + memoryMib, 0) ?? 0;
  const replacedSince = new Date(now - REPLACE_BUSY_WORKER_EVERY_MS);
  const roomToRun = await loadRoomToRun(tx, project, await findLiveManagedWorkers(tx, project.id));

  return {
    project,
    environment: project.environments.find(({ id }) => id === environmentId),
    roomToRunMib: roomToRun.memoryMib,
    worker: {
      status: worker.status as GrowthState['worker']['status'],
      canGrow: hasGrowFeature(worker) && experiments === 0,
      ownSize: worker.size as Size,
      hasReservation: Boolean(worker.placement?.size),
      grownSize,
      reservedSize: growths.find(({ status }) => status === 'reserved')?.size ?? null,
      usedMib: measuredMib ?? report?.memoryMib ?? worker.memoryMib ?? 0,
      runs,
      holdsUpQueue:
        hasQueue &&
        worker.status === 'ready' &&
        worker.placement === null &&
        now - (crowdedSince?.getTime() ?? now) >= CROWDED_FOR_MS,
    },
    lately: recent
      ? {
          peakMib: measuredPeakMib ?? recent.peakMib,
          neededMib: report ? report.baseMib + Math.max(openRunsMib, recent.runsMib) : null,
          wasIdle: runs === 0 && recent.attempts === 0,
        }
      : null,
    followsReplacement:
      hasSettled && (await FIND_GROWN_EXITS.first(tx, { environmentId, since: replacedSince })) !== undefined,
  };
}
