import { reportExit } from '../exit-report';
import { OUTPUT_DROPPED } from '../log-text';
import type { ExitReport, LogSink, StoredUntil } from '../runtime';
import type { Engine, Progress, TimedLine } from './engine';
import { MAX_LINES_PER_READ } from './log-lines';

const LOGS_EVERY_MS = 1000;

/** What is known of one worker's container, whether this server started it or adopted it. */
export class Container {
  progress: Progress = { phase: 'pending' };
  exit: ExitReport | undefined;
  /** Infinity while the engine is still being asked for it. */
  createdAt = Infinity;
  stopping: { graceMs: number; since: number; isSent: boolean } | undefined;
  private lastLines: TimedLine[] | undefined;
  private logsReadAt = 0;
  private logsUntil: string | undefined;

  constructor(
    readonly id: string,
    private readonly memoryMib: number,
    private readonly engine: Engine,
  ) {}

  /** Sets `exit`. A node that is gone has no logs, and that must not hold the verdict up. */
  async conclude(ending: Extract<Progress, { phase: 'ended' }>['ending']): Promise<void> {
    this.progress = { phase: 'ended', ending };
    this.lastLines = await this.engine.readLogs(this.id, undefined).catch(() => []);
    const errors = this.lastLines.filter(({ stream }) => stream === 'stderr');
    const output = (errors.length > 0 ? errors : this.lastLines).map(({ text }) => text);
    this.exit = reportExit({ ...ending, watchdogKill: false }, output, { ceilingMib: this.memoryMib, peakMib: 0 });
  }

  async collectLogs(sink: LogSink, storedUntil?: StoredUntil): Promise<void> {
    const { lastLines } = this;
    if (!lastLines && (this.progress.phase !== 'running' || Date.now() - this.logsReadAt < LOGS_EVERY_MS)) return;
    this.logsReadAt = Date.now();
    // The database keeps milliseconds.
    const until = (this.logsUntil ??= (await storedUntil?.())?.toISOString().replace('Z', '999999Z') ?? '');
    // An engine that is away is reported by its watch, and the lines wait for it.
    const read = lastLines ?? (await this.engine.readLogs(this.id, until || undefined).catch(() => []));
    const lines = read.filter(({ time }) => time > until);
    const [first] = lines;
    if (first === undefined) return;

    const dropped = lines.length >= MAX_LINES_PER_READ ? [{ ...first, text: OUTPUT_DROPPED }] : [];
    await sink([...dropped, ...lines].map(({ time, stream, text }) => ({ at: new Date(time), stream, text })));
    this.logsUntil = lines.reduce((latest, { time }) => (time > latest ? time : latest), until);
  }
}
