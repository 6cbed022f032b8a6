import type { Autopsy, MemoryCause } from '@berthage/contracts';
import type { ProjectState } from '@berthage/deployments';
import type { Queries } from '@berthage/platform';
import { currentSizeOf, type WorkerRecord } from '@berthage/workers';
import type { Diagnosis } from '../diagnose';
import type { IncidentRow } from '../incidents.store';
import { chooseRemedy, type Remedy, type Shortage } from './choose-remedy';
import { findHighestKill, findUsualNeed } from './shortage.store';

interface Kill {
  projectId: string;
  environmentId: string;
  cause: MemoryCause;
  autopsy: Autopsy | null;
  /** The run that died alone, or else the one that is thought to have held the memory. */
  heavyRunId: string | null;
  limitMib: number;
  canGrow: boolean;
}

async function remedyOfKill(db: Queries, state: ProjectState, kill: Kill): Promise<Remedy | undefined> {
  const { projectId, environmentId, cause, autopsy, heavyRunId, limitMib, canGrow } = kill;
  const environment = state.environments.find(({ id }) => id === environmentId);
  if (environment === undefined) return undefined;
  const heaviestMib = Math.max(limitMib + 1, Math.ceil(autopsy?.refusedRequest?.memoryMib ?? 0));
  const mayBeRare = canGrow && (cause === 'one_run' || cause === 'child_process');
  const usualMib = mayBeRare
    ? await findUsualNeed(db, { projectId, environmentId, heavyRunId, heavyMib: limitMib + 1 })
    : heaviestMib;
  const shortage: Shortage = { cause, autopsy, heaviestMib, usualMib, wasKilled: true, canGrow };
  return chooseRemedy(state, environment, shortage);
}

/** The remedy at the moment of a kill, which the run's error quotes. Undefined for a worker that Berthage does not run. */
export async function remedyOfDeath(
  db: Queries,
  state: ProjectState,
  worker: WorkerRecord,
  { cause, autopsy, hogs }: Diagnosis,
): Promise<Remedy | undefined> {
  const limitMib = currentSizeOf(worker)?.memoryMib;
  if (limitMib === undefined) return undefined;
  const { projectId, environmentId, features } = worker;
  const canGrow = features.includes('grow');
  return remedyOfKill(db, state, {
    projectId,
    environmentId,
    cause,
    autopsy,
    heavyRunId: hogs[0] ?? null,
    limitMib,
    canGrow,
  });
}

/** The remedy as things stand now. Undefined unless a managed worker was killed for memory. */
export async function remedyOfIncident(
  db: Queries,
  state: ProjectState,
  { id, projectId, environmentId, culpritRunId, ...row }: IncidentRow,
): Promise<Remedy | undefined> {
  const { limitMib, canGrow } = await findHighestKill(db, id);
  if (limitMib === null) return undefined;
  // An incident that 0.1.0 recorded has no cause.
  const [cause, autopsy] = [(row.cause ?? 'unknown') as MemoryCause, row.autopsy as Autopsy | null];
  const heavyRunId = culpritRunId ?? autopsy?.runs[0]?.runId ?? null;
  return remedyOfKill(db, state, { projectId, environmentId, cause, autopsy, heavyRunId, limitMib, canGrow });
}
