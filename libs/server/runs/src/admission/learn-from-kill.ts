import type { Queries } from '@berthage/platform';
import { currentSizeOf, type WorkerRecord } from '@berthage/workers';
import { findRunsToLearnFrom, saveNews } from './needs.store';
import { type Kill, observeKill } from './observe-kill';
import { ASSUMED_BASE_MIB } from './weigh-workflow';

/** Experiments and runs on old code say nothing of what the environment's present code needs. */
export function isLearnedFrom({ size, placement }: Pick<WorkerRecord, 'size' | 'placement'>): boolean {
  return size !== null && !placement?.artifactId;
}

/** Call in the transaction that queues the worker's runs again, so that the next claim already goes by what was learned. */
export async function learnFromKill(tx: Queries, worker: WorkerRecord, { cause, runs }: Kill): Promise<void> {
  const { environmentId, artifactId, size, placement, baseMib } = worker;
  const limitMib = currentSizeOf(worker)?.memoryMib;
  if (!isLearnedFrom(worker) || size === null || limitMib === undefined) return;

  const ids = runs.map(({ id }) => id);
  const workflows = new Map((await findRunsToLearnFrom(tx, ids)).map(({ id, workflow }) => [id, workflow]));
  const named = runs.flatMap((run) => {
    const workflow = workflows.get(run.id);
    return workflow === undefined ? [] : { ...run, workflow };
  });
  const killed = {
    artifactId,
    limitMib,
    roomMib: limitMib - (baseMib ?? ASSUMED_BASE_MIB),
    ordinaryMib: placement?.size ? null : size.memoryMib,
  };
  const news = [...observeKill(killed, { cause, runs: named }, Date.now())].map(([workflow, observations]) => ({
    environmentId,
    workflow,
    observations,
  }));
  if (news.length > 0) await saveNews(tx, news);
}
