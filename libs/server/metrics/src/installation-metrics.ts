import { GrowthRefusal, JobFlow, MemoryCause, runErrorCodes, Verdict } from '@berthage/contracts';
import type { JobHealth } from '@berthage/platform';
import { by, metric } from './exposition';
import type { Figures } from './figures.store';

const MIB = 1024 * 1024;

/** Of the whole installation, and the same from every process. */
export function installationMetrics(figures: Figures, jobs: JobHealth): string[] {
  const { events, runs, workers, rollouts, quota } = figures;
  const failed = Object.values(events.run_failed ?? {}).reduce((sum: number, count) => sum + (count ?? 0), 0);
  return [
    metric(
      'berthage_runs',
      'Unfinished runs.',
      by('status', ['queued', 'limited', 'running', 'waiting', 'held'], (status) => runs[status]),
    ),
    metric(
      'berthage_runs_ended_total',
      'Runs that have ended.',
      by('status', ['completed', 'failed', 'cancelled'], (status) =>
        status === 'failed' ? failed : events.run_ended?.[status],
      ),
    ),
    metric(
      'berthage_run_failures_total',
      'Failed runs, by their error.',
      by('code', runErrorCodes, (code) => events.run_failed?.[code]),
    ),
    metric(
      'berthage_oldest_queued_run_seconds',
      'The longest wait of a queued run in a running managed environment.',
      figures.oldestQueuedSeconds,
    ),
    metric(
      'berthage_workers',
      'Live and parked workers.',
      by('status', ['starting', 'ready', 'draining', 'parked'], (status) => workers[status]),
    ),
    metric(
      'berthage_worker_exits_total',
      'Workers that have exited or were killed.',
      by('verdict', Verdict.options, (verdict) => events.worker_exited?.[verdict]),
    ),
    metric(
      'berthage_memory_kills_total',
      'Workers that ran out of memory with a run or at start-up, by the cause.',
      by('cause', MemoryCause.options, (cause) => events.memory_kill?.[cause]),
    ),
    metric('berthage_leaking_workers_total', 'Workers on which a memory leak was found.', events.leak_found?.[''] ?? 0),
    metric(
      'berthage_worker_resizes_total',
      'Times that a running worker was given another size.',
      by('direction', ['grown', 'shrunk'], (direction) => events.worker_resized?.[direction]),
    ),
    metric(
      'berthage_growth_refusals_total',
      'Times that a worker could not grow to a size that its ceiling allows.',
      by('reason', GrowthRefusal.shape.reason.options, (reason) => events.growth_refused?.[reason]),
    ),
    metric('berthage_rollouts', 'Rollouts under way.', rollouts.count),
    metric('berthage_oldest_rollout_seconds', 'The age of the oldest rollout under way.', rollouts.oldestSeconds),
    metric(
      'berthage_rollouts_ended_total',
      'Rollouts that have ended, by what their deployment became.',
      by('status', ['active', 'failed', 'superseded', 'stopped'], (status) => events.rollout_ended?.[status]),
    ),
    metric('berthage_projects', 'Projects.', quota.projects),
    metric('berthage_projects_near_quota', 'Projects that use 90% or more of their CPU or memory quota.', quota.near),
    metric('berthage_quota_cpu_cores', 'The CPU quota of all projects.', quota.cpuMillis / 1000),
    metric('berthage_quota_used_cpu_cores', 'How much of it they use.', quota.usedCpuMillis / 1000),
    metric('berthage_quota_memory_bytes', 'The memory quota of all projects.', quota.memoryMib * MIB),
    metric('berthage_quota_used_memory_bytes', 'How much of it they use.', quota.usedMemoryMib * MIB),
    metric('berthage_job_lag_seconds', 'How long a job waits for a controller.', jobs.lagMs / 1000),
    metric(
      'berthage_job_flow',
      '1 for the way that jobs are being done.',
      by('state', JobFlow.options, (state) => Number(state === jobs.flow)),
    ),
    metric('berthage_database_size_bytes', 'The size of the database, without its WAL.', figures.databaseBytes),
  ];
}
