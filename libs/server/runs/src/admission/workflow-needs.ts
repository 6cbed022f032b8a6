import type { WorkflowNeed } from '@berthage/contracts';
import type { Queries } from '@berthage/platform';
import { figuresOf, withoutOld } from './need-history';
import { findHistories, findOrdinaryWorker } from './needs.store';
import { median } from './percentiles';
import { weighWorkflow } from './weigh-workflow';
import { findWorkflowOptions } from './workflow-options.store';

/** How the environment's own workers take the runs of each workflow that states its memory or has been measured, by name. */
export async function loadWorkflowNeeds(db: Queries, environmentId: string): Promise<WorkflowNeed[]> {
  const ordinary = await findOrdinaryWorker(db, environmentId);
  if (ordinary === undefined) return [];
  const options = await findWorkflowOptions(db, environmentId, ordinary.artifactId);
  const histories = await findHistories(db, environmentId);
  const roomMib = ordinary.sizeMib - ordinary.baseMib;
  const now = Date.now();

  return [...new Set([...options.keys(), ...histories.keys()])].sort().flatMap((workflow) => {
    const history = withoutOld(histories.get(workflow) ?? { samples: [] }, now);
    const { samples, kill, crowding } = history;
    const statedMib = options.get(workflow)?.memoryMib ?? null;
    if (statedMib === null && samples.length === 0 && !crowding) return [];

    const weight = weighWorkflow(history, { ...ordinary, roomMib }, now);
    const needMib = Math.max(weight.needMib, statedMib ?? 0);
    const measured = figuresOf(samples.filter(({ killed }) => !killed));
    const killedAt = Math.max(kill?.at ?? 0, crowding?.at ?? 0);
    return {
      workflow,
      needMib,
      runsPerWorker: Math.max(
        1,
        Math.min(ordinary.concurrency, needMib > 0 ? Math.floor(roomMib / needMib) : Infinity),
      ),
      startsAlone: weight.startsAlone,
      statedMib,
      measuredRuns: measured.length,
      medianMib: measured.length > 0 ? median(measured) : null,
      largestMib: measured.length > 0 ? Math.max(...measured) : null,
      killedRuns: samples.filter(({ killed }) => killed).length,
      lastKillAt: killedAt > 0 ? new Date(killedAt).toISOString() : null,
    };
  });
}
