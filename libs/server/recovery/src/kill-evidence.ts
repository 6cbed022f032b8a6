import { setTimeout as pause } from 'node:timers/promises';
import { availableSizes, type Catalogue } from '@berthage/catalogue';
import type { WorkerExit } from '@berthage/contracts';
import type { Queries } from '@berthage/platform';
import { countAttemptsGiven, type InterruptedRun } from '@berthage/runs';
import { currentSizeOf, findMemoryReport, type WorkerRecord } from '@berthage/workers';
import type { KillEvidence } from './diagnose';
import { isOutOfMemory } from './judge-exit';

const LAST_REPORT_WAIT_MS = 200;

export type DeadWorker = WorkerRecord & { exit: WorkerExit };

/**
 * Gives the worker's last memory report time to arrive, since the news of its exit can come first. There is no wait if
 * the stored report already shows a full worker.
 */
export async function waitForLastReport(db: Queries, worker: DeadWorker): Promise<void> {
  if (!isOutOfMemory(worker.exit.verdict) || !worker.features.includes('memory')) return;
  const report = await findMemoryReport(db, worker.id);
  if (report && report.memoryMib >= 0.9 * (currentSizeOf(worker)?.memoryMib ?? 0)) return;
  const leftMs = LAST_REPORT_WAIT_MS - (Date.now() - (worker.exitedAt?.getTime() ?? 0));
  if (leftMs > 0) await pause(Math.min(leftMs, LAST_REPORT_WAIT_MS));
}

export async function loadKillEvidence(
  tx: Queries,
  worker: DeadWorker,
  runs: readonly InterruptedRun[],
  catalogue: Catalogue,
): Promise<KillEvidence> {
  return {
    exit: worker.exit,
    exitedAt: worker.exitedAt ?? new Date(),
    limitMib: currentSizeOf(worker)?.memoryMib ?? null,
    largestSizeMib: availableSizes(catalogue).at(-1)?.memoryMib ?? 0,
    isMeasured: worker.features.includes('memory'),
    hadEarlierRuns: (await countAttemptsGiven(tx, worker.id)) > runs.length,
    runs,
    report: await findMemoryReport(tx, worker.id),
  };
}
