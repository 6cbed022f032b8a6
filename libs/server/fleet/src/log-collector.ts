import { Database, isOutage, Log, Settings, Turns } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import type { LogSink, Runtime } from '@berthage/runtimes';
import { appendLogs, findWorker, lastLogTime, trimLogs, type WorkerRecord } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { RUNTIME } from './runtime.token';

/** Moves workers' output into the database with secrets masked, where each environment keeps its newest lines. */
@Injectable()
export class LogCollector {
  /** One writer, so that line ids are committed in order and a reader who follows them misses none. */
  private readonly turns = new Turns(1);
  private readonly linesSinceTrim = new Map<string, number>();
  /** The workers whose latest pass met an outage. */
  private readonly heldUp = new Set<string>();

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
  async collect(workerId: string): Promise<boolean> {
    await this.turns.take(workerId, () => this.collectNow(workerId));
    return !this.heldUp.has(workerId);
  }

  /** For a worker's output that is stored in some other place. */
  async mask(workerId: string, lines: readonly string[]): Promise<string[]> {
    const db = this.database.queries;
    const worker = lines.length === 0 ? undefined : await findWorker(db, { id: workerId });
    return worker === undefined ? [] : lines.map(await this.secrets.maskFor(db, worker.environmentId));
  }

  private async collectNow(workerId: string): Promise<void> {
    try {
      await this.runtime.collectLogs(
        workerId,
        (lines) => this.store(workerId, lines),
        () => lastLogTime(this.database.queries, workerId),
      );
      this.heldUp.delete(workerId);
    } catch (error) {
      if (isOutage(error)) this.heldUp.add(workerId);
      else this.heldUp.delete(workerId);
      this.log.failure('Collecting logs failed', error, { workerId });
    }
  }

  private async store(workerId: string, lines: Parameters<LogSink>[0]): Promise<void> {
    const db = this.database.queries;
    const worker = await findWorker(db, { id: workerId });
    if (worker === undefined) return;
    const mask = await this.secrets.maskFor(db, worker.environmentId);
    await appendLogs(
      db,
      worker,
      lines.map((line) => ({ ...line, text: mask(line.text) })),
    );
    await this.trimNowAndThen(worker, lines.length);
  }

  private async trimNowAndThen({ environmentId }: WorkerRecord, added: number): Promise<void> {
    const { maxLogLines } = this.settings;
    const lines = (this.linesSinceTrim.get(environmentId) ?? Infinity) + added;
    const isDue = lines > maxLogLines / 10;
    this.linesSinceTrim.set(environmentId, isDue ? 0 : lines);
    if (isDue) await trimLogs(this.database.queries, environmentId, maxLogLines);
  }
}
