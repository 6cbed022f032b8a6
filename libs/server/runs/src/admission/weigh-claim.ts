import type { MemoryReport } from '@berthage/contracts';
import { parseAttemptToken } from '../execution/attempt-token';
import type { ClaimView, ViewedRun } from './claim-view.store';
import type { NeedHistory } from './need-history';
import type { ClaimState } from './plan-claim';
import { type Weight, weighWorkflow } from './weigh-workflow';

const UNKNOWN: Weight = { needMib: 0, startsAlone: false, mayKill: false };

/** Puts a need on each run that the worker holds or might take. */
export function weighClaim(view: ClaimView & { sizeMib: number }): ClaimState {
  const { now, sizeMib, canGrow, passingOverSince, isFirstToPassOver } = view;
  const report = view.report === null ? null : (JSON.parse(view.report) as MemoryReport);
  const worker = { sizeMib, roomMib: sizeMib - view.baseMib, canGrow };

  const workflows = new Map(
    view.workflows.map(({ name, statedMib, history }) => {
      const learned = history === null ? UNKNOWN : weighWorkflow(JSON.parse(history) as NeedHistory, worker, now);
      return [name, { ...learned, needMib: Math.max(learned.needMib, statedMib ?? 0) }];
    }),
  );
  const weightOf = ({ workflow, memoryMib }: ViewedRun): Weight =>
    memoryMib === null ? (workflows.get(workflow) ?? UNKNOWN) : { ...UNKNOWN, needMib: memoryMib };
  // A run that holds more than its need is counted at what it holds, unless the worker can grow to make up the difference.
  const held = new Map(report?.runs.map(({ token, memoryMib }) => [parseAttemptToken(token).runId, memoryMib]));
  const heldBy = ({ id }: ViewedRun): number => (canGrow ? 0 : (held.get(id) ?? 0));

  return {
    now,
    slots: view.room,
    // Caches and late imports stay when their runs have ended.
    roomMib: sizeMib - Math.max(view.baseMib, report?.floors.at(-1)?.memoryMib ?? 0),
    open: view.open.map((run) => ({
      needMib: Math.max(weightOf(run).needMib, heldBy(run)),
      mayKill: weightOf(run).mayKill,
      isSentBack: run.isSentBack,
    })),
    queued: view.queued.map((run) => {
      const weight = weightOf(run);
      return { ...run, ...weight, startsAlone: weight.startsAlone && run.isNew && view.isMain };
    }),
    passingOverSince,
    isFirstToPassOver,
  };
}
