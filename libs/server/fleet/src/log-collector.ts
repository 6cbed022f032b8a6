import { Database, isOutage, Log, Settings } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import { findRunsAttemptedBy } from '@berthage/runs';
import { logKeyOf, type LogSink, type Runtime } from '@berthage/runtimes';
import { appendLogs, findWorker, lastLogTime, trimLogs, type WorkerRecord } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import fastq from 'fastq';
import { attributeLine } from './attribute-line';
import { shortLine, storableLines } from './log-text';
import { RUNTIME } from './runtime.token';

const READS_AT_ONCE = 8;
/** A read that its runtime has not answered by then goes on without its place among those. */
const SLOW_READ_MS = 250;

/** Moves workers' output into the database with secrets masked, where each environment keeps its newest lines. */
@Injectable()
export class LogCollector {
  /** One writer, so that line ids are committed in order and a reader who follows them misses none. */
  private readonly writer = fastq.promise((store: () => Promise<void>) => store(), 1);
  /** Bounds the lines that are held in memory while they wait for the writer. */
  private readonly readers = fastq.promise((workerId: string) => this.collectUnlessSlow(workerId), READS_AT_ONCE);
  private readonly underWay = new Map<string, Promise<boolean>>();
  /** The workers whose last read was slow. All those of a node that does not answer are here, and take no place. */
  private readonly slowWorkerIds = new Set<string>();
  private readonly linesSinceTrim = new Map<string, number>();

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  async collectAll(): Promise<void> {
    const workerIds = new Set(this.runtime.list());
    for (const id of this.slowWorkerIds) if (!workerIds.has(id)) this.slowWorkerIds.delete(id);
    await Promise.all([...workerIds].filter((id) => !this.underWay.has(id)).map((id) => this.readers.push(id)));
  }

  /** False if the database was away, so that lines are still waiting. */
  collect(workerId: string, onRead?: () => void): Promise<boolean> {
    // Two reads at once would each take the same lines.
    const done = (this.underWay.get(workerId) ?? Promise.resolve())
      .then(() => this.collectNow(workerId, onRead))
      .finally(() => {
        if (this.underWay.get(workerId) === done) this.underWay.delete(workerId);
      });
    this.underWay.set(workerId, done);
    return done;
  }

  /** Masks and shortens the lines that are kept with a worker's exit. */
  async lastLines(workerId: string, lines: readonly string[]): Promise<string[]> {
    const db = this.database.queries;
    const worker = lines.length === 0 ? undefined : await findWorker(db, { id: workerId });
    if (worker === undefined) return [];
    const mask = await this.secrets.maskFor(db, worker.environmentId);
    return lines
      .flatMap((line) => attributeLine(line, logKeyOf(workerId), mask))
      .map(({ text }) => shortLine(text, mask));
  }

  /** Resolves once the lines are stored, or as soon as the runtime turns out to be slow in giving them. */
  private collectUnlessSlow(workerId: string): Promise<void> {
    return new Promise((resolve) => {
      if (this.slowWorkerIds.delete(workerId)) resolve();
      const timer = setTimeout(() => {
        this.slowWorkerIds.add(workerId);
        resolve();
      }, SLOW_READ_MS);
      void this.collect(workerId, () => clearTimeout(timer)).then(() => {
        clearTimeout(timer);
        resolve();
      });
    });
  }

  private async collectNow(workerId: string, onRead?: () => void): Promise<boolean> {
    try {
      await this.runtime.collectLogs(
        workerId,
        (lines) => {
          onRead?.();
          return this.writer.push(() => this.store(workerId, lines));
        },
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
    const attributed = lines.flatMap((line) =>
      attributeLine(line.text, logKeyOf(workerId), mask).map((part) => ({ ...line, ...part })),
    );
    // A worker can write any mark, so one counts only if it names a run that this worker was given.
    const ownRuns = await findRunsAttemptedBy(
      db,
      workerId,
      attributed.flatMap(({ runId }) => runId ?? []),
    );
    const rows = attributed
      .map((line) => (line.runId !== null && ownRuns.has(line.runId) ? line : { ...line, runId: null, stepId: null }))
      .flatMap((line) => storableLines(line.text, mask).map((text) => ({ ...line, text })));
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
