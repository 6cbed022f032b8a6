import type { MemoryLimit, MemoryReport } from '@berthage/contracts';
import { Database } from '@berthage/platform';
import { memoryLimitOf, saveMemoryReport, type WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';

/** Keeps each worker's latest account of its memory, which explains the kill if one follows. */
@Injectable()
export class MemoryReports {
  constructor(private readonly database: Database) {}

  async receive(worker: WorkerRecord, report: MemoryReport): Promise<MemoryLimit> {
    await saveMemoryReport(this.database.queries, worker.id, report);
    return memoryLimitOf(worker);
  }
}
