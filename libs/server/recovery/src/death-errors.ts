import { countOf, type Fix, formatResources, type RunError, type Size, type WorkerExit } from '@berthage/contracts';
import { type OpenStep, runError } from '@berthage/runs';
import type { Diagnosis } from './diagnose';
import { isOutOfMemory } from './judge-exit';
import type { Remedy } from './remedy/choose-remedy';

/** A worker's death, and what could be done about it. */
export interface DeathContext {
  exit: Pick<WorkerExit, 'verdict' | 'evidence'>;
  environment: string;
  /** Null for a customer-hosted or serverless worker. */
  size: Size | null;
  /** The next size on offer above `size`. */
  largerSize: Size | undefined;
  /** Whether a culprit may move to `largerSize`: escalation allows it, and the quota has room. */
  mayEscalate: boolean;
  incidentId: string;
  /**
   * `diagnosis` and `summary` are set if memory ran out. `summary` is the best explanation so far of a run that died
   * alone.
   */
  diagnosis?: Diagnosis;
  summary?: string;
  /** What would prevent the next kill. It is set only if a managed worker ran out of memory. */
  remedy?: Remedy | undefined;
}

/** Whether the worker died because its code asked for more memory at once than any size has. */
export function askedForMoreThanAnySize({ diagnosis }: Pick<DeathContext, 'diagnosis'>): boolean {
  return diagnosis?.autopsy?.refusedRequest?.fitsNoSize === true;
}

export function fixesFor({ exit, environment, size, remedy }: DeathContext): Fix[] {
  if (size !== null && exit.verdict === 'crashed')
    return [{ command: `berthage logs --env ${environment}`, description: 'shows what the worker printed' }];
  return remedy?.fixes ?? [];
}

/** The error of a run that was alone in `deaths` deaths, the last of them during `steps`. */
export function culpritError(death: DeathContext, deaths: number, steps: readonly OpenStep[], sequel = ''): RunError {
  const { exit, size, remedy, incidentId } = death;
  const fixes = fixesFor(death);
  const times = deaths === 1 ? '' : ` ${countOf(deaths, 'time')}`;
  const where =
    steps.length === 0
      ? 'outside any step'
      : `in ${[...new Set(steps.map(({ name }) => name))].slice(0, 5).join(', ')}`;
  const more = { incidentId, fixes, stepId: steps[0]?.index.toString() ?? null };
  if (!isOutOfMemory(exit.verdict)) {
    return runError('WORKER_TERMINATED', `The run's worker died${times} ${where}: ${exit.evidence}.${sequel}`, more);
  }
  const why = death.summary === undefined || death.diagnosis?.cause === 'unknown' ? '' : ` ${death.summary}`;
  if (size === null)
    return runError(
      'WORKER_OOM_KILLED',
      `The run ran out of memory${times} ${where}.${why}${sequel} Give its worker more, where you host it.`,
      more,
    );
  const what = exit.verdict === 'oom' ? 'ran out of memory' : 'was killed, probably for memory,';
  const advice = remedy ? quote(remedy, size) : '';
  return runError(
    'WORKER_OOM_KILLED',
    `The run ${what}${times} ${where}, on ${size.label} (${formatResources(size)}).${why}${sequel} ${advice}`,
    more,
  );
}

function quote({ setup, fixes, summary }: Remedy, killedOn: Size): string {
  if (fixes.length === 0) return summary;
  const isLarger = (setup?.size.memoryMib ?? 0) > killedOn.memoryMib;
  const lead = isLarger ? 'Give it a larger worker:' : summary.replace(/\.$/, ':');
  return `${lead} ${fixes.map(({ command }) => command).join(' && ')}`;
}

export function hostPressureError({ incidentId }: DeathContext, kills: number): RunError {
  const message = `The host ran short of memory ${countOf(kills, 'time')} before the run could finish a step. Its worker was within its own size, so a larger one will not help: the host needs more memory or fewer workers.`;
  return runError('HOST_MEMORY_LOW', message, { incidentId });
}

export function sharedDeathsError({ exit, incidentId }: DeathContext, deaths: number): RunError {
  const message = `The run's worker died ${countOf(deaths, 'time')} before the run could finish a step, and no worker was idle to try it alone. The last time, ${exit.evidence}.`;
  return runError('WORKER_TERMINATED', message, { incidentId });
}

/** The error of runs whose own code cannot start on the size that they would get. */
export function cannotStartError(death: DeathContext, times: number): RunError {
  const { exit, size } = death;
  const where = size ? ` on ${size.label} (${formatResources(size)})` : '';
  const message = `The code that the run needs failed at start-up ${countOf(times, 'time')}${where}: ${exit.evidence}.`;
  return runError(isOutOfMemory(exit.verdict) ? 'WORKER_OOM_KILLED' : 'WORKER_TERMINATED', message, {
    fixes: fixesFor(death),
    incidentId: death.diagnosis ? death.incidentId : null,
  });
}
