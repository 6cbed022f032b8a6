import { reportExit } from '../exit-report';
import { OUTPUT_DROPPED, splitLines } from '../log-text';
import type { ExitReport, Interruption, LogSink, StoredUntil } from '../runtime';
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
  /** Why the runtime itself is stopping it. */
  interruption: Interruption | undefined;
  private lastLines: TimedLine[] | undefined;
  private logsReadAt = 0;
  private logsUntil: string | undefined;
  /** The lines that had no end yet at the last read, each with the newest of its progress updates that was stored. */
  private openLines: (Pick<TimedLine, 'stream' | 'time'> & { update: string | undefined })[] = [];

  constructor(
    readonly id: string,
    public memoryMib: number,
    private readonly engine: Engine,
  ) {}

  /** Sets `exit`. A node that is gone has no logs, and that must not hold the verdict up. */
  async conclude(ending: Extract<Progress, { phase: 'ended' }>['ending']): Promise<void> {
    this.progress = { phase: 'ended', ending };
    const lines = (this.lastLines = await this.engine.readLogs(this.id, undefined).catch(() => []));
    const tail = (stream: TimedLine['stream']): string[] =>
      lines.filter((line) => line.stream === stream).flatMap(({ text }) => splitLines(`${text}\n`));
    const report = reportExit(
      {
        ...ending,
        kernelKill: ending.kernelKill === 'unknown' && this.stopping ? 'none' : ending.kernelKill,
        interruption: this.interruption ?? ending.interruption,
        watchdogKill: false,
        sentSignals: this.stopping ? ['SIGTERM', 'SIGKILL'] : [],
      },
      { stdout: tail('stdout'), stderr: tail('stderr'), isStdoutLater: lines.at(-1)?.stream === 'stdout' },
      { ceilingMib: this.memoryMib, peakMib: 0 },
    );
    this.exit = { ...report, isKillInDoubt: report.kernelKill !== 'none' };
  }

  async collectLogs(sink: LogSink, storedUntil?: StoredUntil): Promise<void> {
    const { lastLines } = this;
    if (!lastLines && (this.progress.phase !== 'running' || Date.now() - this.logsReadAt < LOGS_EVERY_MS)) return;
    this.logsReadAt = Date.now();
    // The database keeps milliseconds.
    const until = (this.logsUntil ??= (await storedUntil?.())?.toISOString().replace('Z', '999999Z') ?? '');
    const since = [until, ...this.openLines.map(({ time }) => time)].sort()[0];
    // An engine that is away is reported by its watch, and the lines wait for it.
    const read = lastLines ?? (await this.engine.readLogs(this.id, since === '' ? undefined : since).catch(() => []));

    const stillOpen: typeof this.openLines = [];
    const lines = read.flatMap(({ time, stream, text, isOpen }) => {
      const known = this.openLines.find((line) => line.stream === stream && line.time === time);
      if (time <= until && known === undefined) return [];
      if (!isOpen || lastLines) return splitLines(`${text}\n`).map((part) => ({ time, stream, text: part }));
      // The engine cuts an open line anywhere, perhaps inside a secret, so only an update that has ended is shown.
      const update = splitLines(text.slice(0, text.lastIndexOf('\r') + 1)).at(-1);
      stillOpen.push({ stream, time, update });
      return update === undefined || update === known?.update ? [] : { time, stream, text: update };
    });

    const kept = lines.slice(-MAX_LINES_PER_READ);
    const [first] = kept;
    if (first !== undefined) {
      const dropped = kept.length === MAX_LINES_PER_READ ? [{ ...first, text: OUTPUT_DROPPED }] : [];
      await sink([...dropped, ...kept].map(({ time, stream, text }) => ({ at: new Date(time), stream, text })));
    }
    if (read.length > 0) this.openLines = stillOpen;
    this.logsUntil = read.reduce((latest, { time }) => (time > latest ? time : latest), until);
  }
}
