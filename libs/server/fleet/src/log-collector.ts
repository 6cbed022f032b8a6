import { Database, isOutage, Log, Settings } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import type { LogSink, Runtime } from '@berthage/runtimes';
import { appendLogs, findWorker, lastLogTime, trimLogs, type WorkerRecord } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import fastq from 'fastq';
import { shortLine, storableLines } from './log-text';
import { RUNTIME } from './runtime.token';

/** Moves workers' output into the database with secrets masked, where each environment keeps its newest lines. */
@Injectable()
export class LogCollector {
  /** One writer, so that line ids are committed in order and a reader who follows them misses none. */
  private readonly writer = fastq.promise((workerId: string) => this.collectNow(workerId), 1);
  private readonly linesSinceTrim = new Map<string, number>();

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  async collectAll(): Promise<void> {
    await Promise.all(this.runtime.list().map((id) => this.collect(id)));
  }

  /** False if the database was away, so that lines are still waiting. */
  collect(workerId: string): Promise<boolean> {
    return this.writer.push(workerId);
  }

  /** Masks and shortens the lines that are kept with a worker's exit. */
  async lastLines(workerId: string, lines: readonly string[]): Promise<string[]> {
    const db = this.database.queries;
    const worker = lines.length === 0 ? undefined : await findWorker(db, { id: workerId });
    if (worker === undefined) return [];
    const mask = await this.secrets.maskFor(db, worker.environmentId);
    return lines.map((line) => shortLine(line, mask));
  }

  private async collectNow(workerId: string): Promise<boolean> {
    try {
      await this.runtime.collectLogs(
        workerId,
        (lines) => this.store(workerId, lines),
        () => lastLogTime(this.database.queries, workerId),
      );
      return true;
    } catch (error) {
      this.log.failure('Collecting logs failed', error, { workerId });
      return !isOutage(error);
    }
  }

  private async store(workerId: string, lines: Parameters<LogSink>[0]): Promise<void> {
    const db = this.database.queries;
    const worker = await findWorker(db, { id: workerId });
    if (worker === undefined) return;
    const mask = await this.secrets.maskFor(db, worker.environmentId);
    const rows = lines.flatMap((line) => storableLines(line.text, mask).map((text) => ({ ...line, text })));
    await appendLogs(db, worker, rows);
    await this.trimIfDue(worker, rows.length);
  }

  private async trimIfDue({ environmentId }: WorkerRecord, added: number): Promise<void> {
    const { maxLogLines } = this.settings;
    const lines = (this.linesSinceTrim.get(environmentId) ?? Infinity) + added;
    const isDue = lines > maxLogLines / 10;
    this.linesSinceTrim.set(environmentId, isDue ? 0 : lines);
    if (isDue) await trimLogs(this.database.queries, environmentId, maxLogLines);
  }
}
