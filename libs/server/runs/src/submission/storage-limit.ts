import { formatBytes } from '@berthage/contracts';
import { Database, Log, Problem, Settings } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { sizeOfAllRuns, sumStoredRuns } from './stored-runs.store';

const MAX_REST_MS = 60_000;
const MIN_REST_MS = 250;
/**
 * This is faster than a project can store anything, so a project is measured again before it can have used up its room.
 */
const FILL_BYTES_PER_MS = 100_000;
/** A project is measured for at most this share of the time, however many runs it has. */
const MEASURING_SHARE = 0.02;

interface Measurement {
  bytes: number;
  dueAt: number;
}

/** Bounds what each project's runs store. They are measured in the background, so no submission waits for that. */
@Injectable()
export class StorageLimit {
  /** By project, and by each environment that has asked. */
  private readonly measurements = new LRUCache<string, Measurement>({ max: 100_000 });
  private isMeasuring = false;

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  admit(environmentId: string): void {
    const { bytes = 0, dueAt = 0 } = this.measurements.get(environmentId) ?? {};
    if (dueAt <= Date.now() && !this.isMeasuring) void this.refresh(environmentId);
    const limit = this.settings.maxStoredRunBytes;
    if (bytes < limit) return;
    throw new Problem(
      'LIMIT_REACHED',
      `This project's runs hold ${formatBytes(bytes)}, and the limit is ${formatBytes(limit)}. New runs are taken again once retention has removed old ones, or an operator has raised BERTHAGE_MAX_STORED_RUN_BYTES.`,
    );
  }

  private async refresh(environmentId: string): Promise<void> {
    this.isMeasuring = true;
    try {
      const found = await sizeOfAllRuns(this.database.queries, environmentId);
      if (found === undefined) return;
      const known = this.measurements.get(found.projectId);
      const measurement = known && known.dueAt > Date.now() ? known : await this.measure(found);
      this.measurements.set(found.projectId, measurement).set(environmentId, measurement);
    } catch (error) {
      this.log.failure('Measuring stored runs failed', error, { environmentId });
    } finally {
      this.isMeasuring = false;
    }
  }

  /** While all projects together take less than the limit on disk, no run has to be read. */
  private async measure({ projectId, diskBytes }: { projectId: string; diskBytes: number }): Promise<Measurement> {
    const limit = this.settings.maxStoredRunBytes;
    const startedAt = Date.now();
    const bytes = diskBytes < limit ? diskBytes : await sumStoredRuns(this.database.queries, projectId);
    const untilFullMs = bytes < limit ? (limit - bytes) / FILL_BYTES_PER_MS : 0;
    const restMs = Math.max(
      MIN_REST_MS,
      Math.min(MAX_REST_MS, untilFullMs),
      (Date.now() - startedAt) / MEASURING_SHARE,
    );
    return { bytes, dueAt: Date.now() + restMs };
  }
}
