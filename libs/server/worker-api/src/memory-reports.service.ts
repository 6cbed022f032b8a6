import { GROW_ON_REPORT_SHARE, type MemoryLimit, type MemoryReport } from '@berthage/contracts';
import { Database, Jobs, type RequestShare, Settings } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import { Leaks } from '@berthage/recovery';
import { hasGrowFeature, memoryLimitOf, saveMemoryReport, workerIsGone, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { maskReport } from './mask-report';

/** Keeps each worker's latest account of its memory, which explains the kill if one follows. */
@Injectable()
export class MemoryReports {
  constructor(
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly leaks: Leaks,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
  ) {}

  async receive(cached: WorkerRecord, report: MemoryReport, share: RequestShare): Promise<MemoryLimit> {
    const db = this.database.queries;
    const mask = await this.secrets.maskFor(db, cached.environmentId);
    const masked = await share.paced(() => maskReport(report, mask));
    const { isLatest, ...present } = await saveMemoryReport(db, cached.id, masked);
    const worker = { ...cached, ...present };
    if (worker.exitedAt !== null) throw workerIsGone();
    this.askToGrow(worker, report);
    if (isLatest) await this.leaks.review(worker, masked);
    return memoryLimitOf(worker);
  }

  /** Nothing watches a container from outside, so there it is the report that asks for more memory. */
  private askToGrow(worker: WorkerRecord, { memoryMib }: MemoryReport): void {
    const isNearLimit = memoryMib >= GROW_ON_REPORT_SHARE * (memoryLimitOf(worker).limitMib ?? Infinity);
    if (isNearLimit && hasGrowFeature(worker) && this.settings.runtime !== 'process')
      this.jobs.enqueue('resize-worker', worker.id);
  }
}
