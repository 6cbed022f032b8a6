import type { MemoryLimit, MemoryReport } from '@berthage/contracts';
import { Database } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import { Leaks } from '@berthage/recovery';
import { memoryLimitOf, saveMemoryReport, workerIsGone, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { maskReport } from './mask-report';

/** Keeps each worker's latest account of its memory, which explains the kill if one follows. */
@Injectable()
export class MemoryReports {
  constructor(
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly leaks: Leaks,
  ) {}

  async receive(worker: WorkerRecord, report: MemoryReport): Promise<MemoryLimit> {
    const db = this.database.queries;
    const masked = maskReport(report, await this.secrets.maskFor(db, worker.environmentId));
    const isLatest = await saveMemoryReport(db, worker.id, masked);
    if (worker.exitedAt !== null) throw workerIsGone();
    if (isLatest) await this.leaks.review(worker, masked);
    return memoryLimitOf(worker);
  }
}
